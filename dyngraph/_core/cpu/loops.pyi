AVAILABLE_ISAS: tuple[str, ...]
CHOSEN_ISA: str
