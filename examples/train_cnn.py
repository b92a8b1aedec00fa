"""Train a small convolutional network on scikit-learn's digits, or on images in MNIST's IDX format.

python examples/train_cnn.py
python examples/train_cnn.py --data /usr/share/datasets/fashion-mnist --epochs 3 --checkpoint run.ckpt
"""

import argparse
import gzip
import math
import pickle
import struct
import sys
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

import dyngraph as dg
from dyngraph import nn

BATCH = 64
PEAK_RATE = 3e-3
SAVE_EVERY = 200  # steps; the end of an epoch is saved too


class BadFile(Exception):
    """A data file or a checkpoint cannot be used. The message names it."""


class Split(NamedTuple):
    images: np.ndarray  # (N, H, W), kept as uint8: a quarter of the memory of float32
    labels: np.ndarray

    def batch(self, rows: np.ndarray | slice, device: str) -> tuple[dg.Tensor, dg.Tensor]:
        images, labels = (dg.tensor(part[rows], device=device) for part in self)
        return images.unsqueeze(1) / 255, labels.long()


def load_digits() -> tuple[Split, Split]:
    """1,797 images of 8x8 pixels, of which every fifth is held out."""
    from sklearn import datasets

    digits = datasets.load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    held_out = np.arange(len(images)) % 5 == 0
    return Split(images[~held_out], digits.target[~held_out]), Split(images[held_out], digits.target[held_out])


def read_idx(folder: Path, kind: str, rank: int) -> tuple[Path, np.ndarray]:
    """Find and read an IDX file of bytes, gzipped or not."""
    paths = [folder / f"{kind}{joint}idx{rank}-ubyte{ending}" for joint in "-." for ending in ("", ".gz")]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise BadFile(f"{paths[0]} is missing, and so is {paths[1].name}")
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
    except EOFError:
        raise BadFile(f"{path} is truncated: its gzip stream ends early") from None
    except (OSError, zlib.error) as error:
        raise BadFile(f"{path} cannot be read: {error}") from None

    start = 4 + 4 * rank
    if len(content) < start:
        raise BadFile(f"{path} is truncated: {len(content)} bytes are less than a header")
    magic, *shape = struct.unpack_from(f">{1 + rank}I", content)
    if magic != 0x800 + rank:
        raise BadFile(f"{path} is not an IDX file of {rank}-d bytes: it starts with {magic:#010x}")
    found, promised = len(content) - start, math.prod(shape)
    if found != promised:
        fault = "truncated" if found < promised else "too long"
        raise BadFile(f"{path} is {fault}: its header promises {promised} bytes of data, and it has {found}")
    if not promised:
        raise BadFile(f"{path} is empty")
    return path, np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def load_idx(folder: Path) -> tuple[Split, Split]:
    splits: list[Split] = []
    for part in ("train", "t10k"):
        images_path, images = read_idx(folder, f"{part}-images", 3)
        labels_path, labels = read_idx(folder, f"{part}-labels", 1)
        size = images.shape[1:]
        if len(images) != len(labels):
            raise BadFile(f"{images_path} has {len(images)} images, but {labels_path} has {len(labels)} labels")
        if min(size) < 4:
            raise BadFile(f"{images_path} has images of {size}, and the network needs at least (4, 4)")
        if splits and size != splits[0].images.shape[1:]:
            raise BadFile(
                f"{images_path} has images of {size}, but those for training are {splits[0].images.shape[1:]}"
            )
        splits.append(Split(images, labels))
    return splits[0], splits[1]


def make_model(height: int, width: int, classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.MaxPool2d(2), nn.ReLU(),
        nn.Conv2d(32, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64), nn.MaxPool2d(2), nn.ReLU(),
        nn.Flatten(), nn.Linear(64 * (height // 4) * (width // 4), 128), nn.ReLU(), nn.Dropout(0.1),
        nn.Linear(128, classes),
    )  # fmt: skip


class Training:
    """A run, and all that a checkpoint needs to continue it."""

    def __init__(self, data: Split, epochs: int, seed: int, device: str) -> None:
        self.data, self.device = data, device
        checksum = zlib.crc32(data.labels, zlib.crc32(data.images))
        self.settings = {"epochs": epochs, "seed": seed, "device": device, "data": f"{checksum:08x}"}
        # Batches of nearly equal size leave no image out, and batch norm never sees a lone one.
        self.batches = math.ceil(len(data.labels) / BATCH)
        self.steps = epochs * self.batches

        dg.manual_seed(seed)
        self.model = make_model(*data.images.shape[1:], classes=int(data.labels.max()) + 1).to(device)
        self.optimizer = dg.optim.AdamW(self.model.parameters())
        self.order = dg.arange(len(data.labels))
        self.losses: list[float] = []  # one for each step taken

    def step(self) -> None:
        done = len(self.losses)
        position = done % self.batches
        if position == 0:
            self.order = dg.randperm(len(self.order))
        images, labels = self.data.batch(self.order.numpy()[position :: self.batches], self.device)
        # The rate rises for a fifth of the run and then falls to zero.
        progress = (done + 0.5) / self.steps
        self.optimizer.param_groups[0]["lr"] = PEAK_RATE * min(progress / 0.2, (1 - progress) / 0.8)

        self.optimizer.zero_grad()
        loss = nn.functional.cross_entropy(self.model(images), labels)
        loss.backward()
        self.optimizer.step()
        self.losses.append(loss.item())

    def save(self, path: Path) -> None:
        state = {
            "settings": self.settings,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "order": self.order,
            "losses": dg.tensor(self.losses),
            "rng": dg.get_rng_state(),
            "cuda_rng": [] if self.device == "cpu" else dg.get_cuda_rng_state(),
        }
        dg.save(state, path)  # all or nothing, so a kill leaves the previous checkpoint

    def resume(self, path: Path) -> None:
        try:
            state: Any = dg.load(path, map_location="cpu")
        except (OSError, RuntimeError, pickle.UnpicklingError) as error:
            raise BadFile(f"cannot resume from {path}: {error}") from None
        if not isinstance(state, dict) or not isinstance(state.get("settings"), dict):
            raise BadFile(f"{path} is not a checkpoint of this program")
        changes = [
            f"{name} was {state['settings'].get(name)} and is now {value}"
            for name, value in self.settings.items()
            if state["settings"].get(name) != value
        ]
        if changes:
            raise BadFile(f"{path} was made with other settings: {'; '.join(changes)}")
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.order, self.losses = state["order"], state["losses"].tolist()
        dg.set_rng_state(state["rng"])
        if self.device != "cpu":
            dg.set_cuda_rng_state(state["cuda_rng"])

    def run(self, checkpoint: Path | None) -> None:
        if checkpoint and checkpoint.exists():
            self.resume(checkpoint)
            print(f"resuming after step {len(self.losses)} of {self.steps}")
        done = len(self.losses)
        with tqdm(range(done + 1, self.steps + 1), initial=done, total=self.steps, unit="step") as bar:
            for step in bar:
                self.step()
                epoch = math.ceil(step / self.batches)
                bar.set_postfix_str(f"epoch {epoch}, loss {np.mean(self.losses[-20:]):.4f}", refresh=False)
                if checkpoint and (step % SAVE_EVERY == 0 or step % self.batches == 0):
                    self.save(checkpoint)


@dg.no_grad()
def accuracy(model: nn.Module, data: Split, device: str) -> float:
    model.eval()
    correct = 0
    for start in range(0, len(data.labels), BATCH):
        images, labels = data.batch(slice(start, start + BATCH), device)
        correct += int((model(images).argmax(1) == labels).sum())
    return correct / len(data.labels)


def plot(losses: list[float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="tight")
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, linewidth=0.6)
    axes.set(xlabel="step", ylabel="training loss", yscale="log")
    figure.savefig(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder of IDX files (default: the digits)")
    parser.add_argument("--epochs", type=int, help="default: 15 for the digits, 3 with --data")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    parser.add_argument("--plot", type=Path, default="loss.png", metavar="FILE", help="default: loss.png")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="save here as it goes; resume if it exists")
    args = parser.parse_args()
    if args.epochs is None:
        args.epochs = 3 if args.data else 15
    if args.epochs < 1:
        parser.error(f"--epochs must be at least 1, got {args.epochs}")
    if not 0 <= args.seed < 2**64:
        parser.error(f"--seed must be from 0 to 2**64 - 1, got {args.seed}")
    for path in (args.plot, args.checkpoint):
        if path and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"cannot write {path}: it must be a file in a folder that exists")
    if args.plot.suffix.lower() not in (".png", ".jpg", ".svg", ".pdf"):
        parser.error(f"--plot must end in .png, .jpg, .svg or .pdf, got {args.plot}")
    try:
        dg.empty(0, device=args.device)
    except RuntimeError as error:
        parser.error(f"--device: {error}")
    return args


def main() -> None:
    args = parse_arguments()
    try:
        train, test = load_idx(args.data) if args.data else load_digits()
        training = Training(train, args.epochs, args.seed, args.device)
        training.run(args.checkpoint)
        plot(training.losses, args.plot)
    except (BadFile, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"loss plotted in {args.plot}")
    print(f"test accuracy {accuracy(training.model, test, args.device):.4f}")


if __name__ == "__main__":
    main()
