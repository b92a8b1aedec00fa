"""Classify photographs with a pretrained ResNet-18, or teach it new classes by training a new head.

python examples/resnet18.py photo.jpg
python examples/resnet18.py --train pets --save tuned     # pets/cat/*.jpg, pets/dog/*.jpg, ...
python examples/resnet18.py --model tuned photo.jpg
"""

import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from models.resnet import ResNet18
from PIL import Image, ImageOps
from shared import hub
from shared.command import BadInput, Parser, bounded, new_folder, reported
from tqdm import tqdm, trange

import dyngraph as dg
from dyngraph import Tensor, nn
from dyngraph.utils.data import DataLoader
from dyngraph.vision import datasets, transforms

# timm's models come without the names of ImageNet's classes. This model's config.json has them, in the same order.
IMAGENET_NAMES = "microsoft/resnet-50"

Preparation = Callable[[Image.Image], Tensor]


def load_model(source: str, config: dict[str, Any]) -> ResNet18:
    kind, classes = config.get("architecture"), config.get("num_classes")
    if kind != "resnet18" or not isinstance(classes, int) or classes < 1:
        raise BadInput(f"{source} is not a ResNet-18 of timm's: it has architecture {kind!r} and {classes} classes")
    model = ResNet18(classes)
    hub.fill(model, hub.read_weights(source), source)
    return model.eval()


def preparation(source: str, config: dict[str, Any]) -> Preparation:
    """Scale, crop and normalize as the model's makers did."""
    try:
        recipe = config["pretrained_cfg"]
        size = recipe["input_size"][-1]
        steps = [
            transforms.Resize(int(size / recipe["crop_pct"]), transforms.InterpolationMode(recipe["interpolation"])),
            transforms.CenterCrop(size),
            transforms.ToTensor(),
            transforms.Normalize(recipe["mean"], recipe["std"]),
        ]
    except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
        raise BadInput(f"the config.json of {source} has no usable pretrained_cfg: {error!r}") from None
    return transforms.Compose(steps)


def class_names(config: dict[str, Any]) -> list[str]:
    count = config["num_classes"]
    if len(names := config.get("label_names") or []) == count:
        return names
    if count == 1000:
        try:
            names = hub.read_config(IMAGENET_NAMES)["id2label"]
            return [names[str(index)].split(",")[0] for index in range(count)]
        except BadInput as error:
            print(f"warning: classes are shown by number, because {error}", file=sys.stderr)
    return [f"class {index}" for index in range(count)]


def read_photo(path: str | Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            # A camera held sideways stores its picture so, with a note of the turn.
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise BadInput(f"cannot read {path} as an image: {error}") from None


def train_head(model: ResNet18, folder: Path, prepare: Preparation, steps: int, device: str) -> list[str]:
    """Replace the last layer with one for the classes in `folder`, and return their names."""
    images = datasets.ImageFolder(folder, prepare, loader=read_photo)
    if len(images.classes) < 2 or len(images) < 5:
        found = f"{len(images.classes)} and {len(images)}"
        raise BadInput(f"{folder} needs at least 2 classes and 5 images, and has {found}")
    # The body is frozen, so each image goes through it only once.
    with dg.no_grad():
        batches = tqdm(DataLoader(images, batch_size=16), "features", unit="batch")
        features = dg.cat([model.features(batch.to(device)) for batch, _ in batches])
    labels = dg.tensor(images.targets, device=device)
    held_out = dg.arange(len(labels), device=device) % 5 == 4
    inputs, targets = features[~held_out], labels[~held_out]

    model.fc = nn.Linear(model.fc.in_features, len(images.classes), device=device)
    optimizer = dg.optim.Adam(model.fc.parameters(), lr=1e-2, weight_decay=1e-3)
    for _ in (bar := trange(steps, desc="training", unit="step")):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model.fc(inputs), targets)
        loss.backward()
        optimizer.step()
        bar.set_postfix_str(f"loss {loss.item():.3f}", refresh=False)
    correct = model.fc(features[held_out]).argmax(1) == labels[held_out]
    print(f"held-out accuracy {correct.float().mean().item():.3f} on {len(correct)} images")
    return images.classes


@reported()
def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("photos", nargs="*", type=Path, help="default: a photograph of scikit-learn's, unless training")
    parser.option("--model", "timm/resnet18.a1_in1k", "a name on Hugging Face, or a folder")
    parser.add_argument("--train", type=Path, metavar="DIR", help="a folder with a folder of images for each class")
    parser.option("--steps", 300, "of training", type=bounded(1))
    parser.add_argument("--save", type=new_folder, metavar="DIR", help="write the model here, for --model")
    args = parser.start()
    if not args.photos and not args.train:
        args.photos = [files("sklearn.datasets.images") / "china.jpg"]

    config = hub.read_config(args.model)
    model, prepare = load_model(args.model, config).to(args.device), preparation(args.model, config)
    photos = [(path, prepare(read_photo(path))) for path in args.photos]
    names = train_head(model, args.train, prepare, args.steps, args.device) if args.train else class_names(config)
    if args.save:
        hub.write(args.save, config | {"num_classes": len(names), "label_names": names}, model.state_dict())
    with dg.no_grad():
        for path, photo in photos:
            chances, best = model(photo[None].to(args.device))[0].softmax(0).topk(min(3, len(names)))
            guesses = zip(chances.tolist(), best.tolist(), strict=True)
            print(f"{path.name}: " + ", ".join(f"{names[index]} {chance:.1%}" for chance, index in guesses))


if __name__ == "__main__":
    main()
