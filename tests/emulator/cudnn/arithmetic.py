"""What the graphs compute. Each function takes the shape of its first result, and returns all its results."""

import numpy


def patches(image, taps, pre_padding, post_padding, stride, dilation):
    """(batch, channels, *output, *taps)"""
    padded = numpy.pad(image, [(0, 0), (0, 0), *zip(pre_padding, post_padding, strict=True)])
    reaches = [(size - 1) * gap + 1 for size, gap in zip(taps, dilation, strict=True)]
    windows = numpy.lib.stride_tricks.sliding_window_view(padded, reaches, tuple(range(2, image.ndim)))
    return windows[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]


def by_group(image, weight_shape, window):
    """(batch, groups, inputs, pixels, taps), and the output's axes."""
    found = patches(image, weight_shape[2:], **window)
    axes = found.shape[2 : image.ndim]
    return found.reshape(len(image), -1, weight_shape[1], numpy.prod(axes), numpy.prod(weight_shape[2:])), axes


def convolve(shape, image, weight, **window):
    x, axes = by_group(image, weight.shape, window)
    filters = weight.reshape(x.shape[1], -1, x.shape[2], x.shape[4])
    return [numpy.einsum("ngipt,goit->ngop", x, filters).reshape(len(image), -1, *axes)]


def correlate(shape, image, loss, **window):
    x, axes = by_group(image, shape, window)
    assert axes == loss.shape[2:]
    return [numpy.einsum("ngipt,ngop->goit", x, loss.reshape(*x.shape[:2], -1, x.shape[3])).reshape(shape)]


def scores(q, k, scale, causal):
    found = scale * q @ k.swapaxes(2, 3)
    return numpy.where(numpy.tri(*found.shape[2:], dtype=bool), found, -numpy.inf) if causal else found


def attend(shape, q, k, v, **options):
    found = scores(q, k, **options)
    stats = numpy.logaddexp.reduce(found, 3, keepdims=True)
    return numpy.exp(found - stats) @ v, stats


def attend_gradient(shape, q, k, v, o, g, stats, **options):
    weights = numpy.exp(scores(q, k, **options) - stats)
    d_scores = options["scale"] * weights * (g @ v.swapaxes(2, 3) - (g * o).sum(3, keepdims=True))
    return d_scores @ k, d_scores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ g
