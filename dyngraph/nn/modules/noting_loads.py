"""Modules that keep more of a loaded state than the values of their tensors."""

from typing import Any

from .module import Module
from .state import CHECK_ONLY


class NotingLoads(Module):
    """Unlike an override of `_load_from_state_dict`, `_note_load` lets a state be tried out before anything changes."""

    def _note_load(self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any]) -> None:
        """Runs after this module's own entries are loaded, and before its children's."""
        raise NotImplementedError

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any, **named: Any
    ) -> None:
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)
        if not local_metadata.get(CHECK_ONLY):
            self._note_load(state_dict, prefix, local_metadata)

    def _overrides(self, method: str) -> bool:
        inherited = method not in vars(self) and getattr(type(self), method) is NotingLoads._load_from_state_dict
        return not inherited and super()._overrides(method)
