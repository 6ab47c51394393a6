"""The engine starts this to run Python kernels, PyTorch and JAX, or with `trace` to translate a spec's functions."""

import sys

if sys.argv[1:] == ["trace"]:
    from kernspec._trace.server import serve
else:
    from kernspec._worker.server import serve

serve()
