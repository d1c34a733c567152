"""Arrays and data frames as the API's tables."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from klplan._messages import CLASSES, add_doubles

Floats = NDArray[np.float64]

_NUMBERS_PER_MESSAGE = 8192
_TEXTS_PER_MESSAGE = 4096
_SAMPLE_ROW_COUNT = 2000  # The server checks this many rows of the columns that it does not use.
_MAX_MAGNITUDE = 1e100
_TIME_SCALES = {"time": 1, "time_s": 1, "time_(s)": 1, "time_[s]": 1, "__time": 1, "%time": 1e-9}
_FINITE_NAMES = ("from", "to", "state", "action", "next_state", "observation")
_FINITE_NUMBERS = ("weight", "probability", "cost", "step", "behavior_probability")
_TIME_LIKE = re.compile(r"time.*|t|stamp|secs?|seconds|elapsed")


@dataclass
class Table:
    """NaN stands for no reading, as it does in pandas."""

    columns: dict[str, Floats]
    texts: list[str] = field(default_factory=list)
    textual: set[str] = field(default_factory=set)  # The columns that hold places in `texts`.
    unused: dict[str, Floats] = field(default_factory=dict)  # The first rows of other columns.

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def pieces(self, source: str) -> Iterator[Any]:
        """Messages that are small enough for gRPC."""
        begin = text_begin = 0
        while begin == 0 or begin < len(self) or text_begin < len(self.texts):
            has_unused = bool(self.unused) and begin < _SAMPLE_ROW_COUNT
            columns = self.columns | self.unused if has_unused else self.columns
            end = begin + max(_NUMBERS_PER_MESSAGE // max(len(columns), 1), 1)
            end = min(end, _SAMPLE_ROW_COUNT) if has_unused else end
            texts = self.texts[text_begin : text_begin + _TEXTS_PER_MESSAGE]
            piece = CLASSES["klplan.v1.Table"](source=source, continues=begin > 0, texts=texts)
            for name, values in columns.items():
                part = values[begin:end]
                empty = np.isnan(part)
                column = piece.columns.add(
                    name=name, empty_rows=np.flatnonzero(empty).tolist(), text=name in self.textual
                )
                add_doubles(column, "values", np.where(empty, 0, part))
            yield piece
            begin, text_begin = end, text_begin + _TEXTS_PER_MESSAGE


class Frame(Protocol):
    """A pandas DataFrame, or a dictionary of arrays."""

    def keys(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


def _folded(header: object) -> str:
    return re.sub("[ -]", "_", unicodedata.normalize("NFC", str(header)).strip("# ").lower())


def _scale(spec: Any, default: float = 1) -> float:
    return float(spec.scale) if spec.HasField("scale") else default


class _Columns:
    """A frame's columns, found as the command line finds those of a CSV file."""

    def __init__(self, frame: Frame) -> None:
        self._columns = {key: frame[key] for key in frame.keys()}  # noqa: SIM118
        index = getattr(frame, "index", None)
        if index is not None and index.dtype.kind in "Mm":
            self._columns.setdefault("time", index)
        elif index is not None:
            for name in filter(None, index.names):
                self._columns.setdefault(name, index.get_level_values(name))

    def find(self, header: str) -> Any:
        alike = [key for key in self._columns if _folded(key) == _folded(header)]
        if header not in alike and len(alike) > 1:
            raise ValueError(f'The column "{header}" appears twice.')
        return header if header in alike else next(iter(alike), None)

    def has(self, header: str) -> bool:
        return self.find(header) is not None

    def take(self, header: str) -> Any:
        if not self.has(header):
            raise ValueError(
                f'There is no column "{header}" among {list(self._columns)}. If it is spelled '
                "otherwise, say so with `column` in the model."
            )
        return self._columns.pop(self.find(header))

    def numbers(self, header: str, scale: float) -> Floats:
        column = self.take(header)
        if getattr(column, "dtype", np.dtype(float)).kind in "Mm":
            moments = np.asarray(getattr(column, "values", column))
            return np.asarray((moments - moments[0]) / np.timedelta64(1, "s"))
        try:
            return np.asarray(column, dtype=float) * scale
        except (TypeError, ValueError) as error:
            raise ValueError(f'The column "{header}" is not all numbers: {error}') from None

    def time(self, spec: Any) -> dict[str, Floats]:
        if spec.column == "none":
            return {}
        for header, scale in ({spec.column: 1} if spec.column else _TIME_SCALES).items():
            if spec.column or self.has(header):
                return {"time": self.numbers(header, _scale(spec, scale))}
        # Taking the rows as dt apart, when they have times of their own, fits the wrong dynamics.
        for key in self._columns:
            if _TIME_LIKE.fullmatch(_folded(key)):
                raise ValueError(
                    f'There is no column "time", but "{key}" may be one. Rename it, or give '
                    "`time: {column: ..., scale: SECONDS_PER_UNIT}` in the model. If the rows "
                    "are dt apart, give `time: {column: none}`."
                )
        return {}

    def episode(self) -> dict[str, Floats]:
        if not self.has("episode"):
            return {}
        names = np.asarray(self.take("episode")).astype(str)
        numbers = np.unique(names, return_inverse=True)[1].astype(float)
        return {"episode": np.where(names == "nan", np.nan, numbers)}

    def sample_unused(self, reserved_names: set[str]) -> dict[str, Floats]:
        """The first rows of the remaining columns that hold numbers or dates."""
        samples = {}
        for key, column in self._columns.items():
            values = _sample_column(column)
            if values is not None and str(key) not in reserved_names:
                samples[str(key)] = values
        return samples

    def refuse_successors(self, header: str, name: str) -> None:
        for spelling in (f"{header}_next", f"next{header}", f"{header}next", f"{header}'"):
            if self.has(spelling):
                raise ValueError(f'"{spelling}" looks like a successor. Name it "next_{name}".')


def _sample_column(column: Any) -> Floats | None:
    """A column's first rows as numbers, or as seconds if they are dates. None for other columns."""
    try:
        cells = np.asarray(getattr(column, "values", column)[:_SAMPLE_ROW_COUNT])
    except (IndexError, KeyError, TypeError, ValueError):
        return None
    if cells.ndim != 1:
        return None
    with contextlib.suppress(TypeError, ValueError):
        if cells.dtype.kind not in "Mm":
            numbers = cells.astype(float)
            return np.where(np.abs(numbers) < _MAX_MAGNITUDE, numbers, np.nan)
    with contextlib.suppress(TypeError, ValueError):
        moments = cells if cells.dtype.kind in "Mm" else cells.astype("datetime64[ns]")
        return np.asarray((moments - np.zeros(1, moments.dtype)) / np.timedelta64(1, "s"))
    return None


def _continuous_table(frame: Frame, model: Any) -> Table:
    """The model's columns, in its names and units."""
    source = _Columns(frame)
    optional = {state.name for state in model.state if state.rate_of and not state.column}
    optional |= {action.name for action in model.action if action.drives}
    columns = {}
    for axis in (*model.state, *model.action):
        header = axis.column or axis.name
        if axis.name not in optional or source.has(header):
            columns[axis.name] = source.numbers(header, _scale(axis))
    for state in model.state:
        for header in (f"next_{state.column or state.name}", f"next_{state.name}"):
            if source.has(header):
                columns[f"next_{state.name}"] = source.numbers(header, _scale(state))
    if any(name.startswith("next_") for name in columns):
        return Table(columns)
    for state in model.state:
        source.refuse_successors(state.column or state.name, state.name)
    columns |= source.time(model.time) | source.episode()
    reserved_names = {"time", *(axis.name for axis in (*model.state, *model.action))}
    return Table(columns, unused=source.sample_unused(reserved_names))


def _finite_table(frame: Frame) -> Table:
    source = _Columns(frame)
    table = Table({name: source.numbers(name, 1) for name in _FINITE_NUMBERS if source.has(name)})
    places: dict[str, int] = {}
    for name in filter(source.has, _FINITE_NAMES):
        cells = np.asarray(source.take(name))
        if cells.dtype.kind not in "iuf":
            table.textual.add(name)
            cells = np.array([_place(cell, places) for cell in cells])
        table.columns[name] = cells.astype(float)
    table.texts = list(places)
    # Leaving out a column such as "reward" would solve another problem without a word.
    if others := [key for key in frame.keys() if source.has(key)]:  # noqa: SIM118
        raise ValueError(
            f"A finite model has no use for the columns {others}. Drop them, or rename them to "
            f"some of {[*_FINITE_NAMES, *_FINITE_NUMBERS]}."
        )
    return table


def _place(name: Any, places: dict[str, int]) -> float:
    missing = name is None or (not isinstance(name, str) and str(name) in ("nan", "<NA>"))
    return math.nan if missing else places.setdefault(str(name), len(places))


def frame_table(frame: Frame, model: Any) -> Table:
    finite = model.WhichOneof("finite")
    return _finite_table(frame) if finite else _continuous_table(frame, model)


def array_columns(what: str, array: ArrayLike | None, names: list[str]) -> dict[str, Floats]:
    """The columns of an array that has a row for each step."""
    if array is None:
        return {}
    rows = np.asarray(array, dtype=float)
    if rows.ndim == 1 and len(names) == 1:
        rows = rows[:, np.newaxis]
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise ValueError(f"{what} has the shape {rows.shape}, but needs a column each for {names}.")
    return dict(zip(names, rows.T, strict=True))
