"""Tools that work on models and their inputs."""

from . import rnn as rnn
from .clip_grad import *
from .convert_parameters import *
from .reparametrization import *
