"""Layers."""

from . import functional, init, initializer, utils
