"""Residual networks (He et al., 2015), and their grouped and wide forms."""

from collections.abc import Callable, Sequence
from typing import Any

from ... import nn
from ..._core import Tensor
from .weights import Weights, WeightsEnum

__all__ = [
    "BasicBlock",
    "Bottleneck",
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]  # fmt: skip

Norm = Callable[[int], nn.Module] | None


def conv3x3(in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class _Block(nn.Module):
    """The input, through `downsample` if its shape changes, plus a chain of normalised convolutions of it."""

    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Norm = None,
    ) -> None:
        super().__init__()
        chain = self._chain(inplanes, planes, int(planes * base_width / 64) * groups, stride, groups, dilation)
        for count, convolution in enumerate(chain, 1):
            self.add_module(f"conv{count}", convolution)
            self.add_module(f"bn{count}", (norm_layer or nn.BatchNorm2d)(convolution.out_channels))
        self.relu, self.downsample, self.stride = nn.ReLU(inplace=True), downsample, stride

    def _chain(self, inputs: int, planes: int, width: int, stride: int, groups: int, dilation: int) -> list[nn.Conv2d]:
        raise NotImplementedError

    def _residual(self, x: Tensor) -> Any:
        return self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))

    def forward(self, x: Tensor) -> Any:
        return self.relu(self._residual(x) + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """A residual block of two 3x3 convolutions."""

    expansion = 1

    def _chain(self, inputs: int, planes: int, width: int, stride: int, groups: int, dilation: int) -> list[nn.Conv2d]:
        if (width, groups, dilation) != (planes, 1, 1):
            raise ValueError(f"BasicBlock: cannot have {groups} groups, the width {width} or the dilation {dilation}")
        return [conv3x3(inputs, planes, stride), conv3x3(planes, planes)]


class Bottleneck(_Block):
    """A residual block of a 3x3 convolution, which has the stride, between two 1x1 ones."""

    expansion = 4

    def _chain(self, inputs: int, planes: int, width: int, stride: int, groups: int, dilation: int) -> list[nn.Conv2d]:
        middle = conv3x3(width, width, stride, groups, dilation)
        return [conv1x1(inputs, width), middle, conv1x1(width, planes * self.expansion)]

    def _residual(self, x: Tensor) -> Any:
        return self.bn3(self.conv3(self.relu(super()._residual(x))))


class ResNet(nn.Module):
    """Four stages of `layers` blocks. `zero_init_residual` starts each block as the identity."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: Norm = None,
    ) -> None:
        super().__init__()
        dilated = [False, *(replace_stride_with_dilation or [False] * 3)]
        if len(layers) != 4 or len(dilated) != 4:
            raise ValueError(f"ResNet: expected 4 stages and 3 choices of dilation, got {layers} and {dilated[1:]}")
        self._norm_layer, self.groups, self.base_width = norm_layer or nn.BatchNorm2d, groups, width_per_group
        self.inplanes, self.dilation = 64, 1
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        for stage, blocks in enumerate(layers):
            made = self._make_layer(block, 64 << stage, blocks, 2 if stage else 1, dilated[stage])
            self.add_module(f"layer{stage + 1}", made)
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(self.inplanes, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            last = getattr(module, "bn3", module.bn2).weight if isinstance(module, _Block) else None
            if zero_init_residual and last is not None:
                nn.init.zeros_(last)

    def _make_layer(self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False) -> nn.Sequential:
        outputs, dilation, shortcut, stage = planes * block.expansion, self.dilation, None, nn.Sequential()
        if dilate:
            self.dilation, stride = dilation * stride, 1
        if (stride, self.inplanes) != (1, outputs):
            shortcut = nn.Sequential(conv1x1(self.inplanes, outputs, stride), self._norm_layer(outputs))
        for _ in range(blocks):
            settings = self.groups, self.base_width, dilation, self._norm_layer
            stage.append(block(self.inplanes, planes, stride, shortcut, *settings))
            self.inplanes, stride, shortcut, dilation = outputs, 1, None, self.dilation
        return stage

    def _forward_impl(self, x: Tensor) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return self.fc(self.avgpool(self.layer4(self.layer3(self.layer2(self.layer1(x))))).flatten(1))

    def forward(self, x: Tensor) -> Any:
        return self._forward_impl(x)


def _variant(name: str, hashes: str, block: type, layers: Sequence[int], **settings: Any) -> tuple[Any, Any]:
    """A function that builds the model, and its sets of weights: the first recipe's, and perhaps a better one's."""
    files = [f"{name.lower()}-{each}" for each in hashes.split()]
    sets = dict(zip(["IMAGENET1K_V1", "IMAGENET1K_V2"], map(Weights, files, [256, 232]), strict=False))
    published: Any = WeightsEnum(f"{name}_Weights", {**sets, "DEFAULT": [*sets.values()][-1]}, module=__name__)  # type: ignore[call-arg]
    published.__doc__ = f"The published weights of `{name.lower()}`: {', '.join(sets)}. DEFAULT is the last."

    def build(pretrained: bool = False, progress: bool = True, *, weights: Any = None, **options: Any) -> ResNet:
        """The model with new weights, or with published ones, which are downloaded once. `options` go to `ResNet`."""
        chosen = published.verify(weights or ("IMAGENET1K_V1" if pretrained is True else pretrained or None))
        if chosen and options.get("num_classes", 1000) != 1000:
            raise ValueError(f"{build.__name__}: {chosen} has 1000 classes, got num_classes={options['num_classes']}")
        model = ResNet(block, layers, **settings, **options)
        if chosen:
            model.load_state_dict(chosen.get_state_dict(progress=progress, check_hash=True))
        return model

    build.__name__ = build.__qualname__ = name.lower()
    return build, published


resnet18, ResNet18_Weights = _variant("ResNet18", "f37072fd", BasicBlock, (2, 2, 2, 2))
resnet34, ResNet34_Weights = _variant("ResNet34", "b627a593", BasicBlock, (3, 4, 6, 3))
resnet50, ResNet50_Weights = _variant("ResNet50", "0676ba61 11ad3fa6", Bottleneck, (3, 4, 6, 3))
resnet101, ResNet101_Weights = _variant("ResNet101", "63fe2227 cd907fc2", Bottleneck, (3, 4, 23, 3))
resnet152, ResNet152_Weights = _variant("ResNet152", "394f9c45 f82ba261", Bottleneck, (3, 8, 36, 3))
resnext50_32x4d, ResNeXt50_32X4D_Weights = _variant(
    "ResNeXt50_32X4D", "7cdf4587 1a0047aa", Bottleneck, (3, 4, 6, 3), groups=32, width_per_group=4
)
resnext101_32x8d, ResNeXt101_32X8D_Weights = _variant(
    "ResNeXt101_32X8D", "8ba56ff5 110c445d", Bottleneck, (3, 4, 23, 3), groups=32, width_per_group=8
)
wide_resnet50_2, Wide_ResNet50_2_Weights = _variant(
    "Wide_ResNet50_2", "95faca4d 9ba9bcbe", Bottleneck, (3, 4, 6, 3), width_per_group=128
)
wide_resnet101_2, Wide_ResNet101_2_Weights = _variant(
    "Wide_ResNet101_2", "32ee1156 d733dc28", Bottleneck, (3, 4, 23, 3), width_per_group=128
)
