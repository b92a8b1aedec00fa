"""Automatic differentiation: gradients on request, and the modes that switch recording."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from .._core import is_grad_enabled
from .._lazy import import_on_first_use as _import_on_first_use
from .anomaly_mode import detect_anomaly, is_anomaly_check_nan_enabled, is_anomaly_enabled, set_detect_anomaly
from .function import Function
from .grad_mode import enable_grad, inference_mode, is_inference_mode_enabled, no_grad, set_grad_enabled
from .gradcheck import gradcheck, gradgradcheck
from .gradients import backward, grad
from .variable import Variable

if _TYPE_CHECKING:
    from . import forward_ad, functional, graph, profiler

_import_on_first_use(__name__, "forward_ad functional graph profiler")

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "is_anomaly_check_nan_enabled",
    "is_anomaly_enabled",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "no_grad",
    "profiler",
    "set_detect_anomaly",
    "set_grad_enabled",
]
