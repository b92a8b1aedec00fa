"""Counts the multiplications and additions of matrix products, convolutions and attention."""

import math
from collections import Counter, defaultdict
from contextlib import ExitStack
from typing import Any, Self

from .._core import Tensor
from .._diagnostics import watchers
from .._diagnostics.profiler import count_flops
from ..nn.modules.module import Module, register_module_forward_hook, register_module_forward_pre_hook

__all__ = ["FlopCounterMode"]


class _Watcher:
    """Adds each kernel's count to "Global" and to every module whose `forward` is running."""

    def __init__(self) -> None:
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.paths: dict[Module, str] = {}
        self.running = ["Global"]

    def enter(self, module: Module, args: object) -> None:
        if module not in self.paths:
            self.paths = {each: path for path, each in module.named_modules(prefix=type(module).__name__)} | self.paths
        self.running.append(self.paths[module])

    def leave(self, *details: object) -> None:
        del self.running[max(len(self.running) - 1, 1) :]

    def kernel(self, name: str, run: watchers.Run, result: Tensor, inputs: list[Tensor]) -> None:
        if flops := count_flops(name, result, inputs):
            for path in set(self.running):
                self.counts[path][name] += flops
        run()

    def rule(self, node: object, run: watchers.Run) -> None:
        run()

    def call(self, call: watchers.Call, run: watchers.Run) -> object:
        return run()


class FlopCounterMode:
    """Counts within a `with` block, on any device, the meta device too. With `display` it prints a table at the end.

    Counts go by kernel, such as "matmul". Those of a backward pass are only in "Global". `mods` is a hint.
    """

    def __init__(self, mods: object = None, depth: int = 2, display: bool = True, custom_mapping: Any = None) -> None:
        if custom_mapping:
            raise NotImplementedError("FlopCounterMode: kernels are counted, so an operator cannot have a formula")
        self.depth, self.display, self._watcher = depth, display, _Watcher()

    def __enter__(self) -> Self:
        self._watcher, self._exits = _Watcher(), ExitStack()
        self._exits.enter_context(register_module_forward_pre_hook(self._watcher.enter))
        self._exits.enter_context(register_module_forward_hook(self._watcher.leave, always_call=True))
        self._exits.callback(watchers.remove, self._watcher)
        watchers.add(self._watcher, meta=True)
        return self

    def __exit__(self, *details: object) -> None:
        self._exits.close()
        self._watcher.paths.clear()
        if self.display:
            print(self.get_table())

    def get_total_flops(self) -> int:
        """The sum of all counts."""
        return sum(self._watcher.counts.get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        """The counts by kernel, for "Global" and for each module by its path, such as "Net.encoder.0"."""
        return {path: dict(counts) for path, counts in self._watcher.counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """Each module's count and share, down to a depth."""
        depth = self.depth if depth is None else depth
        totals = {path: sum(counts.values()) for path, counts in self._watcher.counts.items()}
        paths = sorted(
            (path for path in totals if path.count(".") < (depth or math.inf)), key=lambda p: (p != "Global", p)
        )
        width = max(map(len, ["Module", *paths]))
        rows = [f"{path:{width}} {totals[path]:20,} {totals[path] / totals['Global']:8.2%}" for path in paths]
        return "\n".join([f"{'Module':{width}} {'FLOP':>20} {'% Total':>8}", *rows])
