"""Reads the numbers out of whatever a program pushes."""

import functools
import sys
from array import array
from typing import Any, Iterable, Mapping, NamedTuple, Protocol, SupportsFloat, Union, cast

from . import _arrays


class SupportsArray(Protocol):
    def __array__(self) -> Any: ...


Values = Union[SupportsFloat, SupportsArray, Iterable["Values"]]

_NOT_NUMBERS = (str, bytes, bytearray, Mapping)


class Numbers(NamedTuple):
    """`data` is a NumPy array, or a flat array("d"). Irregular numbers have no axes: their shape
    is only their count, and `irregular` says why."""

    data: Any
    shape: tuple[int, ...]
    irregular: str = ""

    def doubles(self) -> "array[float]":
        if isinstance(self.data, array):
            return cast("array[float]", self.data)
        return array("d", self.data.astype("f8", copy=False).tobytes())


def number(value: Any) -> float:
    """Unlike float(), this does not parse text. A number that no float holds becomes the largest,
    for the library to refuse and report like any other past its limit."""
    if type(value) is float:
        return value
    try:
        return float(array("d", (value,))[0])
    except OverflowError:
        return sys.float_info.max if value > 0 else -sys.float_info.max


@functools.lru_cache(maxsize=256)
def is_plain(kind: type) -> bool:
    """Whether each value of this type is one real number."""
    return issubclass(kind, (int, float)) or _arrays.is_real_scalar(kind)


def read(value: Any) -> Numbers:
    kind: type = type(value)
    if not is_plain(kind):
        if isinstance(value, _NOT_NUMBERS):
            raise TypeError(f"cannot push a {kind.__name__}: it must be a number or numbers")
        if hasattr(value, "__array__"):
            return _read_array(_arrays.unwrap(value))
        if isinstance(value, memoryview):
            return read(value.tolist())
        if isinstance(value, Iterable):
            return _read_items(value if isinstance(value, (list, tuple)) else list(value))
    return Numbers(array("d", (number(value),)), ())


def _read_items(items: list[Any] | tuple[Any, ...]) -> Numbers:
    if all(map(is_plain, set(map(type, items)))):
        try:
            return Numbers(array("d", items), (len(items),))
        except OverflowError:
            return Numbers(array("d", map(number, items)), (len(items),))
    data, shape, irregular = array("d"), None, ""
    for index, row in enumerate(map(read, items)):
        data += row.doubles()
        shape = row.shape if shape is None else shape
        if not irregular:
            irregular = row.irregular or (
                "" if row.shape == shape else
                f"row {index} has {_describe(row.shape)}, and row 0 has {_describe(shape)}")
    return Numbers(data, (len(data),) if irregular else (len(items), *(shape or ())), irregular)


def _describe(shape: tuple[int, ...]) -> str:
    return f"{' x '.join(map(str, shape))} values" if shape else "a single number"


def _read_array(values: Any) -> Numbers:
    if not hasattr(values, "dtype"):
        return read(values)
    if _arrays.is_masked(values):
        return _read_array(values.compressed())._replace(irregular="some values are masked")
    values = _arrays.numpy().asarray(values)
    if values.dtype.kind == "O":
        items = _read_items(values.ravel().tolist())
        if items.irregular:
            return items
        values = _arrays.numpy().array(items.data).reshape(values.shape + items.shape[1:])
    _arrays.sent_as(values.dtype)  # refuses what is not real
    return Numbers(values, values.shape)
