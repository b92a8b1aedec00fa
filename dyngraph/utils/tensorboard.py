"""Numbers, text, histograms, images and hyperparameters for TensorBoard, written by tensorboardX.

Its summaries and its event file are used, but not its `SummaryWriter`, whose `flush` leaves events in a queue and whose
files overwrite each other within a second.
"""

import functools
import itertools
import os
import sys
import time
import weakref
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Self, SupportsFloat, SupportsIndex

import numpy as np

from .._core import Tensor, is_complex

_serials = itertools.count()


@functools.cache
def _tensorboardx() -> Any:
    # For one annotation it would import PyTorch, if that is installed.
    hidden = "torch" not in sys.modules
    if hidden:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        import_module("tensorboardX.proto.plugin_hparams_pb2")
        return import_module("tensorboardX")
    except ModuleNotFoundError as error:
        message = "SummaryWriter needs tensorboardX: pip install 'dyngraph[tensorboard]'"
        raise ModuleNotFoundError(message, name=error.name) from error
    finally:
        if hidden:
            del sys.modules["torch"]


def _as_array(values: Any) -> np.ndarray:
    if is_complex(values):
        raise TypeError("SummaryWriter: complex values cannot be shown; log their abs(), real or imag")
    if isinstance(values, Tensor):
        return (values.float() if values.dtype.name == "bfloat16" else values).numpy(force=True)
    if isinstance(values, list | tuple) and any(isinstance(each, Tensor) for each in values):
        return np.stack([_as_array(each) for each in values])
    return np.asarray(values)


def _hyperparameter(name: str, value: Any) -> Any:
    plain = _as_array(value).item() if isinstance(value, Tensor | np.ndarray | np.generic) else value
    if not isinstance(plain, bool | int | float | str | None):
        raise ValueError(f"add_hparams: {name!r} must be a number, a string, a tensor or None, got {value!r}")
    return plain


def _hparams(
    hparam_dict: Mapping[str, Any],
    metric_dict: Mapping[str, SupportsFloat],
    hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
) -> Any:
    """The summaries of an experiment, of its start and of its end."""
    library = _tensorboardx()
    settings = {name: _hyperparameter(name, value) for name, value in hparam_dict.items()}
    summaries = library.summary.hparams(settings, metric_dict)
    experiment = summaries[0].value[0].metadata.plugin_data
    content = library.proto.plugin_hparams_pb2.HParamsPluginData.FromString(experiment.content)
    for setting in content.experiment.hparam_infos:
        for value in (hparam_domain_discrete or {}).get(setting.name, ()):
            setting.domain_discrete.append(_hyperparameter(setting.name, value))
    experiment.content = content.SerializeToString()
    return summaries


def _default_edges() -> np.ndarray:
    """Buckets that grow by a tenth, from 1e-12 to 1e20 on both sides of zero."""
    positive = 1e-12 * 1.1 ** np.arange(774)
    return np.concatenate([-positive[::-1], [0], positive])


class SummaryWriter:
    """Logs to a new event file in `log_dir`, by default `runs/<time><comment>`. It needs the extra `tensorboard`.

    Each event is written at once, so `max_queue` and `flush_secs` are hints. With `purge_step`, TensorBoard hides what
    an earlier run logged from that step on.
    """

    _file: Any = None
    _suffix = ""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = os.fspath(log_dir or os.path.join("runs", time.strftime("%b%d_%H-%M-%S") + comment))
        self._path, self._suffix = os.path.abspath(os.path.join(self.log_dir, "events")), filename_suffix
        self._curves: dict[str, SummaryWriter] = {}
        self._open()
        if purge_step is not None:
            self._write(purge_step, None, session_log={"status": "START"})

    def get_logdir(self) -> str:
        """The folder of the event file."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: SupportsFloat,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a number or a tensor of one element, as float32, or as float64 with both of the last two options."""
        number = float(_as_array(scalar_value).item() if isinstance(scalar_value, np.ndarray) else scalar_value)
        value: dict[str, Any] = {"simple_value": number}
        if new_style:
            kind = "double" if double_precision else "float"
            tensor = {"dtype": f"DT_{kind.upper()}", f"{kind}_val": [number]}
            value = {"tensor": tensor, "metadata": {"plugin_data": {"plugin_name": "scalars"}}}
        self._write(global_step, walltime, summary={"value": [{"tag": tag, **value}]})

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, SupportsFloat],
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log several numbers for one chart, each as a run in a folder of its own."""
        for tag, value in tag_scalar_dict.items():
            name = f"{main_tag.replace('/', '_')}_{tag}"
            if name not in self._curves:
                self._curves[name] = self._run(name)
            self._curves[name].add_scalar(main_tag, value, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: SupportsIndex | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log the distribution of a tensor's or an array's values. Other `bins` are as for `numpy.histogram`."""
        data = _as_array(values)
        edges = _default_edges() if str(bins) == "tensorflow" else bins if np.isscalar(bins) else _as_array(bins)
        summary = _tensorboardx().summary.histogram(tag, data, edges, max_bins)
        if not any(summary.value[0].histo.bucket):
            raise ValueError(f"add_histogram: none of the {data.size} values of {tag!r} falls into a bucket")
        self._add(tag, summary, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image of bytes, or of values in [0, 1], whose axes `dataformats` names."""
        pixels, axes = _as_array(img_tensor), dataformats.upper()
        if len(axes) != pixels.ndim or sorted(axes.replace("N", "", 1).replace("C", "", 1)) != ["H", "W"]:
            raise AssertionError(f"add_image: dataformats={dataformats!r} does not describe the shape {pixels.shape}")
        if "C" not in axes:
            pixels, axes = pixels[..., None], f"{axes}C"
        if pixels.dtype != np.uint8:  # tensorboardX would let values outside [0, 1] wrap round.
            pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
        self._add(tag, _tensorboardx().summary.image(tag, pixels, dataformats=axes), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: SupportsIndex | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of images as one, eight to a row."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: SupportsIndex | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Log a Matplotlib figure, or a list of them, as an image."""
        pixels = _tensorboardx().utils.figure_to_image(figure, close)
        self.add_image(tag, pixels, global_step, walltime, "NCHW"[-pixels.ndim :])

    def add_text(
        self, tag: str, text_string: str, global_step: SupportsIndex | None = None, walltime: float | None = None
    ) -> None:
        """Log Markdown."""
        self._write(global_step, walltime, summary=_tensorboardx().summary.text(tag, text_string))

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, SupportsFloat],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: SupportsIndex | None = None,
    ) -> None:
        """Log settings and the metrics that they gave, as a run in the folder `run_name`, by default the time.

        `hparam_domain_discrete` lists the values that a setting can have.
        """
        summaries = _hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with self._run(run_name or str(time.time())) as run:
            for summary in summaries:
                run._write(global_step, None, summary=summary)
            for name, metric in metric_dict.items():
                run.add_scalar(name, metric, global_step)

    def add_summary(
        self, summary: Any, global_step: SupportsIndex | None = None, walltime: float | None = None
    ) -> None:
        """Log a `Summary` protocol buffer, of TensorBoard's or of tensorboardX's."""
        own = _tensorboardx().proto.summary_pb2.Summary.FromString(summary.SerializeToString())
        self._write(global_step, walltime, summary=own)

    def _get_file_writer(self) -> Self:
        return self

    file_writer = property(_get_file_writer)

    def _run(self, name: str) -> "SummaryWriter":
        return SummaryWriter(os.path.join(os.path.dirname(self._path), name), filename_suffix=self._suffix)

    def _open(self) -> None:
        events_writer = _tensorboardx().event_file_writer.EventsWriter
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        self._file = events_writer(self._path, f".{os.getpid()}.{next(_serials):06}{self._suffix}")
        self._file.flush()
        self._close_file = weakref.finalize(self, self._file.close)
        self._close_file.atexit = False  # A program may log from an `atexit` handler.

    def _add(self, tag: str, summary: Any, step: SupportsIndex | None, walltime: float | None) -> None:
        summary.value[0].tag = tag  # tensorboardX has replaced its spaces and punctuation.
        self._write(step, walltime, summary=summary)

    def _write(self, step: SupportsIndex | None, walltime: float | None, **fields: Any) -> None:
        when = time.time() if walltime is None else float(walltime)
        event = _tensorboardx().proto.event_pb2.Event(wall_time=when, step=0 if step is None else int(step), **fields)
        if self._file is None:
            self._open()
        self._file.write_event(event)
        self._file.flush()

    def flush(self) -> None:
        """Nothing is held back."""

    def close(self) -> None:
        """Close the files. Logging again starts new ones."""
        for curve in self._curves.values():
            curve.close()
        if self._file is not None:
            self._file = None
            self._close_file()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_file", "_close_file")}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
