"""For the state of one of our generators, a state that PyTorch's take, so that a checkpoint resumes there too.

The two draw different numbers. What carries over is that the same state gives the same run, and another state another.
"""

import hashlib
import struct

import numpy as np

from .._core import Tensor, from_numpy

OURS, MARKER = struct.Struct("<6sHQQ"), b"DGRAND"  # a marker, a version, the seed and the counter
WORDS = 624
# The seed, the words left, whether it is seeded, the next word, the Mersenne Twister's words, and no spare draws.
TWISTER = struct.Struct(f"<QiiQ{WORDS}Q40x")
PHILOX = struct.Struct("<QQ")  # on CUDA: the seed, and an offset that is a multiple of 4


def pytorch_state(tensor: Tensor) -> Tensor | None:
    """None if the tensor is no generator's state."""
    if tensor.shape != (OURS.size,) or tensor.dtype.name != "uint8" or not tensor.is_cpu:
        return None
    marker, _, seed, _ = OURS.unpack(state := tensor.numpy().tobytes())
    if marker != MARKER:
        return None
    words = struct.unpack(f"<{WORDS}I", hashlib.shake_128(state).digest(4 * WORDS))
    if getattr(tensor, "generator_device", "cpu") == "cuda":
        theirs = PHILOX.pack(seed, words[0] << 30)
    else:
        theirs = TWISTER.pack(seed, 1, 1, 0, *words)
    return from_numpy(np.frombuffer(theirs, np.uint8))
