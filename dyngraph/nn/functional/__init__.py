"""Functions."""

from .activation import *
from .dropout import *
