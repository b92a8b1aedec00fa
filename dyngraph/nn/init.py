"""PyTorch's initialisation functions."""

__all__: list[str] = []
