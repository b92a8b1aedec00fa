"""The operations that autocast runs in low precision, and those that it runs in float32, for each type of device.

The lists are PyTorch's. An operation asks for its inputs by its name here; any other keeps its dtype.
"""

_CONVOLUTIONS = {f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)}
_LOW = {
    *_CONVOLUTIONS, "addbmm", "addmm", "baddbmm",
    "bmm", "einsum", "linear", "matmul", "mm", "prelu", "rnn",
    "scaled_dot_product_attention", "vecdot",
}  # fmt: skip
_FULL = {
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "cdist", "cosine_embedding_loss", "cross_entropy", "ctc_loss", "grid_sample",
    "hinge_embedding_loss", "huber_loss", "kl_div", "l1_loss", "margin_ranking_loss", "mse_loss", "multi_margin_loss",
    "multilabel_margin_loss", "nll_loss", "poisson_nll_loss", "prod", "smooth_l1_loss", "soft_margin_loss",
    "triplet_margin_loss", "triplet_margin_with_distance_loss",
}  # fmt: skip
_FULL_ON_CPU = {
    "adaptive_avg_pool3d", "adaptive_max_pool3d", "avg_pool3d", "cholesky", "cholesky_inverse", "cholesky_solve",
    "cond", "eigh", "eigvalsh", "inv", "lstsq", "matrix_rank", "max_pool3d",
    "max_unpool1d", "max_unpool2d", "max_unpool3d", "nanquantile",
    "pad_reflect", "pad_replicate", "pinv", "qr", "quantile", "solve", "svd", "svdvals", "trace",
}  # fmt: skip
_FULL_ON_CUDA = {
    "acos", "asin", "cosh", "cosine_similarity", "cumprod", "cumsum", "dist", "erfinv", "exp", "expm1",
    "gaussian_nll_loss", "group_norm", "interpolate", "layer_norm", "log", "log10", "log1p", "log2", "log_softmax",
    "logsumexp", "matrix_norm", "multilabel_soft_margin_loss", "norm", "normalize", "pairwise_distance", "pdist", "pow",
    "reciprocal", "renorm", "rms_norm", "rsqrt", "sinh", "softmax", "softplus", "square", "sum", "tan", "vector_norm",
}  # fmt: skip

LOW_PRECISION = {"cpu": _LOW, "cuda": _LOW | {"addmv", "addr", "mv", "rnn_cell"}}
FULL_PRECISION = {"cpu": _FULL | _FULL_ON_CPU, "cuda": _FULL | _FULL_ON_CUDA}
