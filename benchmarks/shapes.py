#!/usr/bin/env python3
"""Shapes and layouts that the sweep lacks: lines of a few elements, pictures of bytes, and transposed operands.

Takes `compare.py`'s arguments. `back(f, x)` times `f(x)` with its gradient.
"""

import sys

import compare
import numpy as np
from workloads import WORKLOADS, forward_backward, workload

# points: (80000, 3), with a class for each. picture: (300, 300, 3) bytes. planes: (3, 300, 300). x: (512, 512).
EXPRESSIONS = {
    "short_lines": {
        "points_max": "back(lambda v: v.max(1)[0], points)",
        "points_sort": "points.sort(1)[0]",
        "points_gather": "back(lambda v: v.gather(1, classes[:, None]), points)",
        "points_norm": "back(lambda v: v.norm(dim=1), points)",
        "points_cross_entropy": "back(lambda v: F.cross_entropy(v, classes), points)",
        "softmax_of_16": "x.view(-1, 16).softmax(1)",
        "outer_of_32": "x[:, :32, None] * x[:, None, :32]",
    },
    "pictures": {
        "crop": "picture[10:200, 10:200].contiguous()",
        "mirror": "picture.flip(1)",
        "to_planes": "picture.permute(2, 0, 1).float().div(255)",
        "grey": "planes.mean(0)",
        "shift_bytes": "picture >> 2",
        "sort_bytes": "picture.flatten().sort()[0]",
        "max_pool": "back(lambda v: F.max_pool2d(v, 3, 2, 1), planes)",
    },
    "transposed": {
        "clone_transposed": "x.t().clone()",
        "cast_transposed": "x.t().double()",
        "multiply_transposed": "x.t() * x.t()",
        "add_to_transposed": "x.t() + x",
        "scale_channels_last": "planes.permute(1, 2, 0) * 2",
    },
}


def register(group, name, expression):
    def build(dg, device):
        rng = np.random.RandomState(0)
        arrays = {
            "points": rng.standard_normal((80000, 3)).astype("float32"),
            "classes": rng.randint(3, size=80000),
            "picture": rng.randint(256, size=(300, 300, 3)).astype("uint8"),
            "planes": rng.uniform(size=(3, 300, 300)).astype("float32"),
            "x": rng.standard_normal((512, 512)).astype("float32"),
        }
        names = {key: dg.from_numpy(array).to(device) for key, array in arrays.items()}
        names |= {"F": dg.nn.functional, "back": lambda f, x: forward_backward(dg, device, f, x.requires_grad_())}
        return eval(expression if expression.startswith("back(") else f"lambda: {expression}", names)

    build.__name__ = name
    workload(group)(build)


if __name__ == "__main__":
    WORKLOADS.clear()
    for group, expressions in EXPRESSIONS.items():
        for name, expression in expressions.items():
            register(group, name, expression)
    sys.exit(compare.main())
