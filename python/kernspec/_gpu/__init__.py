"""The virtual GPU as PyTorch and Triton see it. Tensors stay in the host's memory, and each launch runs on `cuda-sim`."""
