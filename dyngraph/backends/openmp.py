"""OpenMP, which dyngraph does not use."""


def is_available() -> bool:
    """No."""
    return False
