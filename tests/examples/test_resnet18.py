import json
import re
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

import dyngraph as dg

RECIPE = {"input_size": [3, 8, 8], "crop_pct": 0.9, "interpolation": "bicubic", "mean": [0.5] * 3, "std": [0.2] * 3}
CONFIG = {"architecture": "resnet18", "num_classes": 4, "pretrained_cfg": RECIPE}
# From timm's names for the weights to those of transformers, in order.
RENAMINGS = [
    (r"^conv1", "resnet.embedder.embedder.convolution"),
    (r"^bn1", "resnet.embedder.embedder.normalization"),
    (r"^layer(\d)", lambda match: f"resnet.encoder.stages.{int(match[1]) - 1}.layers"),
    (r"conv(\d)", lambda match: f"layer.{int(match[1]) - 1}.convolution"),
    (r"bn(\d)", lambda match: f"layer.{int(match[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"^fc", "classifier.1"),
]


@pytest.fixture
def resnet18(pretrained):
    return pretrained("timm/resnet18.a1_in1k", "config.json", "model.safetensors")


@pytest.fixture
def portrait():
    from matplotlib import cbook

    return cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


@pytest.fixture
def untrained(load, folder, no_hub):
    dg.manual_seed(0)
    load("shared.hub").write(folder / "model", CONFIG, load("models.resnet").ResNet18(4).state_dict())
    return folder / "model"


@pytest.mark.slow
def test_the_logits_match_those_of_pytorch(load, resnet18, portrait):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    transformers = pytest.importorskip("transformers", reason="transformers is the oracle for this test")
    from safetensors.torch import load_file

    weights = load_file(load("shared.hub").fetch(resnet18, "model.safetensors"))
    for old, new in RENAMINGS:
        weights = {re.sub(old, new, name): weight for name, weight in weights.items()}
    shape = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    oracle = transformers.ResNetForImageClassification(transformers.ResNetConfig(**shape)).eval()
    oracle.load_state_dict(weights)

    example, config = load("resnet18"), load("shared.hub").read_config(resnet18)
    photos = [portrait, files("sklearn.datasets.images") / "china.jpg"]
    images = dg.stack([example.preparation(resnet18, config)(example.read_photo(path)) for path in photos])
    assert images.shape == (2, 3, 224, 224)
    with dg.no_grad(), torch.no_grad():
        found, expected = example.load_model(resnet18, config)(images), oracle(torch.tensor(images.numpy())).logits
    np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=0, atol=1e-3)


@pytest.mark.slow
def test_photographs_are_classified_sensibly(load, launch, pretrained, resnet18, portrait):
    pretrained(load("resnet18").IMAGENET_NAMES, "config.json")
    assert re.match(r"china.jpg: .*(palace|castle)", launch("resnet18"))
    assert re.match(r"grace_hopper.jpg: .*military uniform", launch("resnet18", portrait))


@pytest.mark.slow
def test_a_new_head_learns_an_image_folder_and_is_saved(launch, resnet18, folder):
    from sklearn.datasets import load_digits

    digits = load_digits()
    for digit, name in [(0, "zéro"), (1, "un"), (4, "quatre")]:
        (folder / "digits" / name).mkdir(parents=True)
        for index, image in enumerate(digits.images[digits.target == digit][:10]):
            Image.fromarray((15 * image).astype("uint8")).save(folder / "digits" / name / f"{index}.png")
    score, guess = launch("resnet18", "--train", "digits", "--save", "tuned", "digits/zéro/4.png").splitlines()
    assert float(re.fullmatch(r"held-out accuracy (\S+) on 6 images", score)[1]) > 0.8
    assert guess.startswith("4.png: zéro")
    assert launch("resnet18", "--model", "tuned", "digits/zéro/4.png") == guess + "\n"


@pytest.mark.slow
def test_a_local_model_needs_no_network(launch, untrained, device):
    for name in ("red", "blue"):
        (untrained.parent / "colours" / name).mkdir(parents=True)
        for index in range(3):
            Image.new("RGBA", (9, 12), name).save(f"colours/{name}/{index}.png")
    printed = launch("resnet18", "--model", untrained, "--train", "colours", "colours/red/0.png", "--device", device)
    assert printed.startswith("held-out accuracy 1.000 on 1 images\n0.png: red")


@pytest.mark.slow
def test_unusable_input_is_explained(refusal, untrained, folder):
    (folder / "pets" / "cat").mkdir(parents=True)
    (folder / "pets" / "cat" / "a.jpg").write_text("no picture")
    command = ("resnet18", "--model", untrained)
    assert "cannot read pets/cat/a.jpg as an image" in refusal(*command, "pets/cat/a.jpg")
    assert "needs at least 2 classes and 5 images, and has 1 and 1" in refusal(*command, "--train", "pets")
    assert "absent" in refusal(*command, "--train", "absent")
    (untrained / "config.json").write_text(json.dumps(CONFIG | {"pretrained_cfg": {}}))
    assert "no usable pretrained_cfg" in refusal(*command)
    (untrained / "config.json").write_text(json.dumps(CONFIG | {"architecture": "resnet50"}))
    assert "architecture 'resnet50'" in refusal(*command)


def test_without_their_names_the_classes_are_numbered(load, no_hub, folder, capsys):
    assert load("resnet18").class_names({"num_classes": 1000})[7] == "class 7"
    assert "warning: classes are shown by number" in capsys.readouterr().err


def test_a_photograph_is_turned_as_its_camera_noted(load, folder):
    note = Image.Exif()
    note[0x0112] = 6  # orientation: a quarter turn
    Image.new("L", (4, 2)).save("a.jpg", exif=note)
    photo = load("resnet18").read_photo("a.jpg")
    assert (photo.size, photo.mode) == ((2, 4), "RGB")
