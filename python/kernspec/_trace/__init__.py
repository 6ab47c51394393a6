"""Translates a PyTorch function to formulas, by running it once on tensors with symbolic shapes and no elements."""
