AVAILABLE: tuple[str, ...]
CHOSEN: str
