"""What the engine starts, to run Python kernels and the frameworks that live in Python."""

from kernspec_worker.server import serve

serve()
