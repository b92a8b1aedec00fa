"""Dropouts."""

__all__: list[str] = []
