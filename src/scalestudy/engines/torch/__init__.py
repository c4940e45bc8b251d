"""The PyTorch engine: the only code that imports torch."""
