"""CUDA devices. This build has no CUDA back end, so there are none."""


def is_available() -> bool:
    """Whether tensors can be put on a CUDA device."""
    return device_count() > 0


def device_count() -> int:
    """How many CUDA devices can be used."""
    return len(device_ids())


def device_ids() -> list[int]:
    """The indices of the CUDA devices that can be used."""
    return []
