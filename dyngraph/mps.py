"""Apple's GPUs, which dyngraph does not use. Programs ask, and seed them, whether or not there is one."""


def is_available() -> bool:
    """No."""
    return False


def device_count() -> int:
    """Zero."""
    return 0


def manual_seed(seed: int) -> None:
    """There is no generator to seed."""


def empty_cache() -> None:
    """There is no memory to give back."""
