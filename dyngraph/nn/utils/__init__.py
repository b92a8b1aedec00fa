"""Tools that work on models and their inputs."""

from .clip_grad import *
