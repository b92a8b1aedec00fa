from .tensor import Node, Tensor

def push_along_tape(
    sources: list[Node], tangents: list[Tensor], roots: list[Node | None], start: int
) -> list[Tensor | None]: ...
