"""What the layers compute, as functions."""

from ..._core import conv1d as conv1d
from ..._core import conv2d as conv2d
from ..._core import conv3d as conv3d
from ..._core import conv_transpose1d as conv_transpose1d
from ..._core import conv_transpose2d as conv_transpose2d
from ..._core import conv_transpose3d as conv_transpose3d
from ..._core import linear as linear
from .activation import *
from .alignment_loss import *
from .attention import *
from .bilinear_form import *
from .distance import *
from .dropout import *
from .grid import *
from .loss import *
from .margin_loss import *
from .normalization import *
from .padding import *
from .patches import *
from .pointwise_loss import *
from .pooling import *
from .resampling import *
from .sparse import *
