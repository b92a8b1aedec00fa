"""Apple's GPUs, which dyngraph does not use."""


def is_available() -> bool:
    """No."""
    return False


is_built = is_available
