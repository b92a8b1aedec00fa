"""Hints for oneDNN, which dyngraph does not use."""

from .cudnn import flags as flags
from .cudnn import is_available as is_available

allow_tf32 = False
deterministic = True
enabled = False
