"""What a model asks for the sake of PyTorch's ONNX exporter. There is no such exporter here."""

from ._missing import missing_function

export = missing_function("torch.onnx.export", 'save the weights with format="pytorch", and export them from PyTorch')


def is_in_onnx_export() -> bool:
    """No."""
    return False
