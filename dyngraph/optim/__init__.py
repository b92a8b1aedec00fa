"""Optimizers, learning-rate schedulers, regularizers and constraints."""

import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from .._lazy import import_on_first_use as _import_on_first_use
from .adam import Adam, Adamax, AdamW, NAdam, RAdam
from .adaptive import Adadelta, AdaGrad, Adagrad, RMSProp, RMSprop
from .optimizer import Optimizer
from .regularizers import Constraint, L1Regularizer, L2Constraint, L2Regularizer, Regularizer
from .sgd import SGD, Nesterov

if _TYPE_CHECKING:
    from . import lr_scheduler, swa_utils
    from .lbfgs import LBFGS
    from .muon import Muon
    from .unfused import ASGD, Adafactor, Rprop, SparseAdam

_import_on_first_use(__name__, "lr_scheduler swa_utils")
_import_on_first_use(__name__, "lbfgs", names="LBFGS")
_import_on_first_use(__name__, "muon", names="Muon")
_import_on_first_use(__name__, "unfused", names="ASGD Adafactor Rprop SparseAdam")

__all__ = [
    "ASGD", "LBFGS", "SGD", "AdaGrad", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "Constraint",
    "L1Regularizer", "L2Constraint", "L2Regularizer", "Muon", "NAdam", "Nesterov", "Optimizer", "RAdam", "RMSProp",
    "RMSprop", "Regularizer", "Rprop", "SparseAdam", "create", "lr_scheduler", "swa_utils",
]  # fmt: skip


def create(name: str, *args: _Any, **options: _Any) -> _Any:
    """The optimizer of that exact name, made with the other arguments: `create("Adam", params, lr=0.1)`."""
    classes = {each: getattr(_sys.modules[__name__], each) for each in __all__ if each[0].isupper()}
    optimizers = {each: kind for each, kind in classes.items() if Optimizer in kind.__mro__[1:]}
    if name not in optimizers:
        raise ValueError(f"create: no optimizer is named {name!r}; the names are {', '.join(optimizers)}")
    return optimizers[name](*args, **options)
