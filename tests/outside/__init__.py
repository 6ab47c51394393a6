"""Checks the catalogue's formulas against sources that share no code with the oracle: PyTorch, ONNX and loops."""
