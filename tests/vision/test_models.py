import hashlib

import pytest
from PIL import Image

import dyngraph as dg
from dyngraph.vision import models
from dyngraph.vision.models import weights


@pytest.mark.parametrize(
    ("name", "count"),
    [("resnet18", 11689512), ("resnet50", 25557032), ("resnext50_32x4d", 25028904), ("wide_resnet50_2", 68883240)],
)
def test_a_model_has_the_published_size(name, count):
    with dg.device("meta"):
        model = getattr(models, name)()
        assert sum(each.numel() for each in model.parameters()) == count
        assert model(dg.empty(2, 3, 64, 64)).shape == (2, 1000) and "layer2.0.downsample.1.bias" in model.state_dict()


def test_dilation_keeps_the_resolution():
    with dg.device("meta"):
        model = models.ResNet(models.Bottleneck, [1, 1, 2, 1], replace_stride_with_dilation=[False, True, True])
        assert model.layer4(model.layer3(dg.empty(1, 512, 8, 8))).shape == (1, 2048, 8, 8)
    assert [block.conv2.dilation[0] for block in (*model.layer3, *model.layer4)] == [1, 2, 2]


@pytest.mark.slow
def test_weights_are_fetched_by_name_and_checked(tmp_path, monkeypatch):
    source, chosen = models.resnet18(), models.ResNet18_Weights.DEFAULT
    dg.save(source.state_dict(), file := tmp_path / "resnet18-f37072fd.pth", format="pytorch")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(weights, "URL", f"{tmp_path.as_uri()}/{{}}.pth")
    with pytest.raises(RuntimeError, match=hashlib.sha256(file.read_bytes()).hexdigest()):
        models.resnet18(weights=chosen)
    file.rename(tmp_path / "hub/checkpoints" / file.name)
    assert models.resnet18(weights="IMAGENET1K_V1").fc.weight.equal(source.fc.weight)
    assert chosen.transforms()(Image.new("RGB", (300, 280))).shape == (3, 224, 224)
