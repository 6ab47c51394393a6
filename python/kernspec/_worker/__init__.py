"""The kernspec worker for Python kernels, PyTorch and JAX. `docs/workers.md` has the protocol."""
