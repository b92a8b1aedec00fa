"""The short-time Fourier transform and its inverse."""

import operator
import warnings

from .._core import Tensor, as_inexact_operand, cat, count_up, op, require, scatter_sum, take_slices, view_as_real
from .transforms import as_signal, resized, transform

LEAST_OVERLAP = 1e-11


def _between_zeros(x: Tensor, extra: int) -> Tensor:
    """With `extra` zeros, shared between the two ends of the last dimension."""
    before, after = (x.new_zeros(*x.shape[:-1], width) for width in (extra // 2, extra - extra // 2))
    return cat([before, x, after], -1) if extra else x


def _padded(x: Tensor, width: int, mode: str) -> Tensor:
    if mode == "constant":
        return _between_zeros(x, 2 * width)
    length = x.size(-1)
    longest = {"reflect": length - 1, "circular": length, "replicate": width if length else 0}.get(mode)
    if longest is None:
        raise NotImplementedError(
            f"stft: pad_mode must be 'constant', 'reflect', 'replicate' or 'circular', got {mode!r}"
        )
    if width > longest:
        raise RuntimeError(f"stft: a signal of length {length} is too short for {mode!r} padding of {width}")

    def border(start: int) -> Tensor:
        places = count_up("stft", width, x.device) + start
        if mode == "reflect":
            places = length - 1 - (length - 1 - places.abs()).abs()
        return take_slices("stft", x, -1, places % length if mode == "circular" else places.clamp(0, length - 1))

    return cat([border(-width), x, border(length)], -1)


def _framing(
    op: str, x: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """The hop and the window, checked and with their defaults."""
    hop = operator.index(n_fft) // 4 if hop_length is None else operator.index(hop_length)
    width = operator.index(n_fft if win_length is None else win_length)
    if hop <= 0 or not 0 < width <= n_fft:
        raise RuntimeError(
            f"{op}: expected hop_length > 0 and 0 < win_length <= n_fft, "
            f"got hop_length={hop}, win_length={width} and n_fft={n_fft}"
        )
    if window is None:
        return hop, x.new_ones(width, dtype=x.dtype.to_real())
    if as_signal(op, window).shape != (width,):
        raise RuntimeError(f"{op}: expected a window of shape ({width},), got {tuple(window.shape)}")
    if window.device != x.device:
        raise RuntimeError(f"{op}: the input is on {x.device} and the window on {window.device}")
    return hop, window


@op(autocast="float32", complex=True)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra of windowed frames of `n_fft` samples, `hop_length` apart, as (batch, frequency, frame).

    With `center` the signal is padded so that frame t is centred on sample t * hop_length. A real signal needs
    `return_complex=True`, and gives only the frequencies from zero up unless `onesided` is false.
    """
    x = as_signal("stft", as_inexact_operand("stft", input))
    if x.ndim not in (1, 2):
        raise RuntimeError(f"stft: expected a signal or a batch of them, got shape {tuple(x.shape)}")
    hop, window = _framing("stft", x, n_fft, hop_length, win_length, window)
    is_complex = x.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real input needs return_complex: True, or False for pairs of reals")
    if onesided and is_complex:
        raise RuntimeError("stft: the result cannot be onesided if the input or the window is complex")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window needs center=False")
    margin = n_fft - len(window)
    if center:
        x = _padded(x, n_fft // 2, pad_mode)
    if x.size(-1) < n_fft:
        raise RuntimeError(f"stft: expected n_fft <= the signal's length, got {n_fft} and {x.size(-1)}")
    if align_to_window:
        x = _between_zeros(x, margin)
    frames = x.unfold(-1, n_fft, hop) * _between_zeros(window, margin)
    kind = "rfft" if onesided or (onesided is None and not is_complex) else "fft"
    spectra = transform("stft", kind, frames, None, -1, "ortho" if normalized else None).transpose(-1, -2)
    return spectra if return_complex or return_complex is None else view_as_real(spectra)


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    count, width = frames.shape[-2:]
    starts, within = (count_up("istft", size, frames.device) for size in (count, width))
    places = (starts.unsqueeze(1) * hop + within).view(-1)
    return scatter_sum("istft", frames.flatten(-2), -1, places, (count - 1) * hop + width)


@op(autocast="float32", complex=True)
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to the input, cut or padded to `length`. The windows must cover all of it."""
    if not as_signal("istft", input).is_complex() or input.ndim not in (2, 3) or not input.size(-1):
        raise RuntimeError(
            "istft: expected complex spectra as (frequency, frame) or a batch of them, "
            f"got {input.dtype.name} of shape {tuple(input.shape)}"
        )
    hop, window = _framing("istft", input, n_fft, hop_length, win_length, window)
    if hop > len(window):
        raise RuntimeError(f"istft: windows of length {len(window)} do not overlap at hop_length={hop}")
    onesided = input.size(-2) != n_fft if onesided is None else onesided
    if input.size(-2) != (bins := n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(f"istft: expected {bins} frequencies for n_fft={n_fft}, got shape {tuple(input.shape)}")
    if onesided if return_complex else window.is_complex():
        raise RuntimeError("istft: a onesided input needs return_complex=False, and a complex window needs True")
    window = _between_zeros(window, n_fft - len(window))
    kind = "ifft" if return_complex else "irfft"
    frames = transform("istft", kind, input.transpose(-1, -2), n_fft, -1, "ortho" if normalized else None)
    signal = _overlap_add(frames * window, hop)
    start = n_fft // 2 if center else 0
    length = signal.size(-1) - 2 * start if length is None else operator.index(length)
    if length < 1:
        raise RuntimeError(f"istft: the signal's length must be at least 1, got {length}")
    envelope = _overlap_add((window * window).expand(input.size(-1), -1), hop)[start : start + length]
    require(~(envelope.abs() < LEAST_OVERLAP), RuntimeError, "istft: the windows' overlap is zero at some samples")
    if len(envelope) < length:
        warnings.warn(f"istft: the frames hold {len(envelope)} samples, so zeros fill length={length}", stacklevel=2)
    return resized(signal[..., start : start + length] / envelope, -1, length)
