"""Published weights, and how images were prepared for them."""

from enum import Enum
from typing import Any, NamedTuple

from ... import hub
from ..._core import Tensor
from ..transforms import functional as F
from ..transforms.functional.image import AnyImage
from ..transforms.transform import Transform

URL = "https://download.pytorch.org/models/{}.pth"


class ImageClassification(Transform):
    """Resize, take the middle, and normalise by ImageNet's statistics."""

    def __init__(self, *, crop_size: int, resize_size: int = 256) -> None:
        super().__init__(crop_size=[crop_size], resize_size=[resize_size], interpolation=F.InterpolationMode.BILINEAR)
        self.mean, self.std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

    def forward(self, img: AnyImage) -> Tensor:
        img = F.center_crop(F.resize(img, self.resize_size, self.interpolation), self.crop_size)
        pixels = img if isinstance(img, Tensor) else F.pil_to_tensor(img)
        return F.normalize(F.convert_image_dtype(pixels), self.mean, self.std)


class Weights(NamedTuple):
    file: str  # ends in the start of its hash
    resize_size: int = 256


class WeightsEnum(Enum):
    """The sets of weights of one model."""

    @property
    def url(self) -> str:
        return URL.format(self.value.file)

    def transforms(self) -> ImageClassification:
        """What turns a picture into the model's input."""
        return ImageClassification(crop_size=224, resize_size=self.value.resize_size)

    def get_state_dict(self, **options: Any) -> Any:
        """The tensors, by `hub.load_state_dict_from_url`."""
        return hub.load_state_dict_from_url(self.url, **options)

    @classmethod
    def verify(cls, obj: Any) -> Any:
        """The member that is given, or named. None stays None."""
        if isinstance(obj, str):
            return cls[obj.removeprefix(f"{cls.__name__}.")]
        if obj is not None and not isinstance(obj, cls):
            raise TypeError(f"expected one of {cls.__name__}, got {obj!r}")
        return obj
