"""Running programs that were written for PyTorch: `python -m dyngraph run` and `check`."""
