"""The operations that autocast runs in low precision, and those that it runs in float32, for each type of device."""

_CONVOLUTIONS = {f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)}
_PRODUCTS = {"matmul", "mm", "bmm", "linear", "scaled_dot_product_attention", "rnn", *_CONVOLUTIONS}

LOW_PRECISION = {"cpu": _PRODUCTS, "cuda": {"mv", *_PRODUCTS}}
FULL_PRECISION = {
    "cpu": {"cross_entropy"},
    "cuda": {"cross_entropy", "softmax", "log_softmax", "layer_norm", "sum", "exp", "log", "pow"},
}
