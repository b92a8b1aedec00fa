"""Generators and random draws."""

__all__: list[str] = []
