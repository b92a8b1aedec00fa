"""Initializers."""

__all__: list[str] = []
