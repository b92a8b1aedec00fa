"""Two tensors change places, so that whatever refers to one gets the other."""

from .._core import Tensor, as_tensor_operand, attributes_of, set_attributes

__all__ = ["swap_tensors"]


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Exchange the memory, `requires_grad`, gradients, classes and attributes of two leaves. Hooks stay."""
    pair = as_tensor_operand("swap_tensors", t1), as_tensor_operand("swap_tensors", t2)
    if not (t1.is_leaf and t2.is_leaf) or t1.layout is not t2.layout or t1.is_sparse:
        raise RuntimeError("swap_tensors: expected two dense leaves")
    if type(t1) is not type(t2):
        try:
            t1.__class__, t2.__class__ = type(t2), type(t1)
        except TypeError:
            names = f"a {type(t1).__name__} and a {type(t2).__name__}"
            raise RuntimeError(f"swap_tensors: {names} cannot exchange their classes; assign to .data") from None
    contents = [(each.detach(), each.requires_grad, each.grad, dict(attributes_of(each))) for each in pair]
    for tensor, (values, requires_grad, grad, attributes) in zip(pair, reversed(contents), strict=True):
        tensor.requires_grad_(False)._share(values)
        tensor.requires_grad_(requires_grad).grad = grad
        for name in list(attributes_of(tensor)):
            object.__delattr__(tensor, name)
        set_attributes(tensor, attributes)
