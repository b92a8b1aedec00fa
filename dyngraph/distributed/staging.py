"""Tensors of any strides and device, as the flat ones that a channel sends and receives."""

from .._core import Tensor
from .channel import Channel


def form(*tensors: Tensor) -> str:
    """What the ranks' tensors must have in common. Dimensions of size 1 do not count."""
    shapes = [tuple(size for size in tensor.shape if size != 1) for tensor in tensors]
    shown = shapes[0] if len(set(shapes)) == 1 else shapes
    return f"{tensors[0].dtype.name} of shape {shown} on {tensors[0].device.type}"


def flat_source(channel: Channel, tensor: Tensor) -> Tensor:
    """The values in one contiguous dimension, where the channel can send them from."""
    return tensor.detach().to(channel.carrier(tensor.device)).contiguous().view(-1)


class Target:
    """A tensor to be written through `flat`, which is its own memory if that is fit to receive into."""

    def __init__(self, tensor: Tensor, channel: Channel, on_host: bool = False) -> None:
        self._tensor = tensor.detach()
        device = "cpu" if on_host else channel.carrier(tensor.device)
        self._is_direct = tensor.is_contiguous() and str(device) == str(tensor.device)
        self.flat = self._tensor.view(-1) if self._is_direct else self._tensor.new_empty(tensor.numel(), device=device)
        # The network's writes are not seen by autograd, nor refused for read-only memory. This one is.
        self.flat[:0].zero_()

    def commit(self) -> None:
        if not self._is_direct:
            self._tensor.copy_(self.flat.view(self._tensor.shape))
