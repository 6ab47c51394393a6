"""The Python worker's entry point. The engine starts it to run Python kernels, PyTorch and JAX."""

from kernspec_worker.server import serve

serve()
