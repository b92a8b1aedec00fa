"""Which of the passes over a loader is the training loop's, when a program also peeks at batches or evaluates."""

import inspect
import opcode
from collections.abc import Callable
from types import FrameType

from .position import Position

_LOOP_OPCODES = (opcode.opmap["FOR_ITER"], opcode.opmap["SEND"])


def _callers(frame: FrameType | None) -> list[FrameType]:
    """The generators that hand a batch on, as tqdm's does, and last the frame that they hand it to."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back if frame.f_code.co_flags & inspect.CO_GENERATOR else None
    return frames


def _instruction(frame: FrameType | None) -> tuple[int, int] | None:
    last = _callers(frame)[-1:]
    return (id(last[0].f_code), last[0].f_lasti) if last else None


class Passes:
    """A loader's passes, the one used last at the end, and the position that the loader was given, if any."""

    def __init__(self, stored: Position | None = None, resumes: bool = False) -> None:
        self.stored, self.resumes = stored, resumes
        self.recent: list[Pass] = []

    def current(self) -> Position | None:
        """The training loop's position. A pass that is under way outranks any later one that is not."""
        recent = self.recent[::-1]
        if under_way := [each for each in recent if each.under_way]:
            return under_way[0].position
        if len(recent) > 1 and recent[0].open and not recent[0].taken and recent[1].open:
            return recent[1].position
        return recent[0].position if recent else self.stored

    def to_resume(self, length: Callable[[], int | None]) -> Position | None:
        """The stored position, until a pass has got further than a peek would, or to the epoch's `length`."""
        if self.resumes and any(
            each.under_way or (each.taken and each.position.batches == length()) for each in self.recent
        ):
            self.resumes = False
        return self.stored if self.resumes else None


class Pass:
    """What one iterator has handed out. It outlives the iterator, since a state may be taken after a `break`."""

    def __init__(self, passes: Passes, position: Position) -> None:
        self.passes, self.position = passes, position
        self.taken, self.open, self.in_loop = 0, True, False
        self.first_taker: tuple[int, int] | None = None
        passes.recent.append(self)

    @property
    def under_way(self) -> bool:
        return self.open and (self.in_loop or self.taken > 1)

    def _others(self) -> list["Pass"]:
        return [each for each in self.passes.recent if each is not self]

    def count_batch(self, taker: FrameType | None) -> None:
        if self.taken:
            self.passes.resumes = False
        elif taker is not None:
            # Only the caller's instruction tells a loop's first batch from that of `next(iter(loader))`.
            self.first_taker = _instruction(taker)
            self.in_loop = all(frame.f_code.co_code[frame.f_lasti] in _LOOP_OPCODES for frame in _callers(taker))
        self.taken += 1
        self.position.batches += 1
        if self not in self.passes.recent[-1:]:
            self.passes.recent = [*self._others(), self]

    def end(self, dropper: FrameType | None) -> None:
        """It has finished, or its iterator is dropped.

        A single batch was a peek if the iterator dies in the call that took it, or while another is in use.
        """
        if not self.open:
            return
        passes, others = self.passes, self._others()
        aside = self.first_taker == _instruction(dropper) or any(each.open and each.taken for each in others)
        peeked = self.taken == 1 and not self.in_loop and aside
        later = passes.recent[passes.recent.index(self) + 1 :] if self in passes.recent else others
        superseded = any(each.open and not each.taken for each in later) or (later and not self.under_way)
        self.open = False
        if self.position.finished:
            passes.resumes = False
        elif peeked or superseded or not self.taken:
            passes.recent = others
            return
        # An iterator that has lain idle through two later passes was left behind, unless a loop holds it.
        ended = [place for place, each in enumerate(others) if not each.open and min(each.taken, self.taken) > 1]
        first = max(ended, default=0)
        kept = [each for place, each in enumerate(others) if each.open and (each.in_loop or place >= first)]
        passes.recent = [*kept, self]
