"""Pretrained models, from a folder or by their name on Hugging Face."""

import json
import pickle
from pathlib import Path
from typing import Any

import dyngraph as dg
from dyngraph import Tensor, nn

from .command import BadInput
from .text import read_text


def fetch(source: str, name: str) -> Path:
    """The path of one of a model's files. Hugging Face's client downloads it once, and keeps it."""
    if Path(source).is_dir():
        if not (path := Path(source, name)).is_file():
            raise BadInput(f"{path} is missing")
        return path
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(source, name))
    except Exception as error:  # the client lets through the errors of its HTTP library, which varies by version
        reason = " ".join(str(error).split())
        raise BadInput(f"{source} is not a folder, and Hugging Face did not give its {name}: {reason}") from None


def read_config(source: str) -> dict[str, Any]:
    path = fetch(source, "config.json")
    try:
        config = json.loads(read_text(path))
    except ValueError as error:
        raise BadInput(f"{path} is not JSON: {error}") from None
    if not isinstance(config, dict):
        raise BadInput(f"{path} does not hold a JSON object")
    return config


def read_weights(source: str) -> dict[str, Tensor]:
    try:
        return dg.load(fetch(source, "model.safetensors"), map_location="cpu")
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise BadInput(str(error)) from None


def fill(model: nn.Module, weights: dict[str, Tensor], source: str) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise BadInput(f"the weights of {source} do not fit its config.json: {error}") from None


def write(folder: Path, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
    """Save a model in the layout that it came in."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    dg.save({name: weight.cpu().contiguous() for name, weight in weights.items()}, folder / "model.safetensors")
