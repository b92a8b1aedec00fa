"""The ResNet family, with torchvision's names for its members and its published weights."""

from .resnet import *
