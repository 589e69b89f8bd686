"""Turns what a program pushes into memory that libwelford reads. NumPy is imported only for a
value that is, or offers, one of its arrays."""

import importlib
import itertools
import math
from array import array
from typing import Any, Iterable, Mapping, NamedTuple, Protocol, Sized, SupportsFloat, Union

from ._errors import InvalidError


class SupportsArray(Protocol):
    def __array__(self) -> Any: ...


Values = Union[SupportsFloat, SupportsArray, Iterable["Values"]]
Axis = int | tuple[int, ...]

_NOT_NUMBERS = (str, bytes, bytearray, Mapping)


class Block(NamedTuple):
    """Rows of doubles or floats, which `owner` keeps alive."""

    owner: object
    address: int
    f32: bool
    rows: int
    columns: int = 1
    stride: int = 1


def number(value: Any) -> float:
    """Unlike float(), this does not parse text."""
    try:
        return float(array("d", (value,))[0])
    except OverflowError:
        raise InvalidError("a number is past the limit of 1e100 on a value") from None


def convert(value: Any, axis: Axis | None) -> float | Block:
    """Without an axis, the result is one number or one column."""
    if axis is None and isinstance(value, (int, float)):
        return number(value)
    if isinstance(value, _NOT_NUMBERS):
        raise TypeError(f"cannot push a {type(value).__name__}: it must be a number or numbers")
    if hasattr(value, "__array__"):
        return _from_array_like(value, axis)
    if axis is not None:
        return _from_rows(value, axis)
    return _block(_flatten(value)) if isinstance(value, Iterable) else number(value)


def _block(doubles: "array[float]", columns: int = 1) -> Block:
    address, count = doubles.buffer_info()
    return Block(doubles, address, False, count // max(columns, 1), columns, columns)


def _flatten(values: Any) -> "array[float]":
    if isinstance(values, _NOT_NUMBERS):
        raise TypeError(f"cannot push a {type(values).__name__} among numbers")
    if not isinstance(values, Iterable):
        return array("d", (number(values),))
    if isinstance(values, memoryview):
        values = values.tolist()
    items = values if isinstance(values, (list, tuple, array)) else list(values)
    try:
        return array("d", items)
    except (TypeError, OverflowError):
        doubles = array("d")
        for item in items:
            doubles += _flatten(item)
        return doubles


def _row(values: Any) -> "array[float]":
    """Deeper nesting has more axes, so that flattening it would change what `axis` means."""
    if isinstance(values, Iterable) and not isinstance(values, _NOT_NUMBERS):
        values = list(values)
        if values and isinstance(values[0], Sized) and not isinstance(values[0], _NOT_NUMBERS):
            if getattr(values[0], "ndim", 1) > 0:
                raise InvalidError("with an axis, a sequence must hold numbers or rows of "
                                   "numbers: for more dimensions, push a NumPy array")
    return _flatten(values)


def _from_rows(values: Any, axis: Axis) -> Block:
    if axis not in (0, 1, -1, -2):
        raise InvalidError(f"a sequence of rows has the axes 0 and 1, not {axis}")
    if isinstance(values, memoryview):
        values = values.tolist()
    if not isinstance(values, Iterable):
        raise InvalidError("a single number has no axis")
    items = list(values)
    if items and not any(isinstance(item, Iterable) for item in items):
        if axis not in (0, -1):
            raise InvalidError(f"a sequence of numbers has only the axis 0, not {axis}")
        return _block(_flatten(items))
    rows = [_row(item) for item in items]
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise InvalidError(f"row {index} has {len(row)} values, and row 0 has {len(rows[0])}")
    if axis in (1, -1):
        return _block(array("d", itertools.chain.from_iterable(zip(*rows))), len(rows))
    return _block(array("d", b"".join(rows)), len(rows[0]) if rows else 0)


def _from_array_like(value: Any, axis: Axis | None) -> float | Block:
    try:
        numpy = importlib.import_module("numpy")
        values = numpy.asarray(value)
    except Exception as error:
        # A tensor on a GPU, or with a gradient, gives no array, but one value of it converts.
        if axis is None and hasattr(value, "__float__"):
            try:
                return float(value)
            except Exception:
                pass
        raise error
    if hasattr(value, "mask") and numpy.ma.is_masked(value):
        if axis is not None:
            raise InvalidError("an array with masked values cannot be pushed along an axis")
        values = numpy.ma.compressed(value)
    values = _as_real(numpy, values)
    if axis is None and values.ndim == 0:
        return float(values)
    table = values.reshape(-1, 1) if axis is None else _as_table(numpy, values, axis)
    row_step, column_step = table.strides
    rows, columns = table.shape
    stride, rest = divmod(row_step, table.itemsize)
    in_place = (axis is not None and table.flags.aligned and column_step == table.itemsize
                and stride >= columns and not rest)
    if not in_place:
        table, stride = numpy.require(table, requirements="CA"), columns
    return Block(table, table.ctypes.data, table.itemsize == 4, rows, columns, stride)


def _as_real(numpy: Any, values: Any) -> Any:
    """In this machine's float32 where that is exact, and otherwise in its float64."""
    if values.dtype.kind == "O":
        return numpy.array(_flatten(values.ravel().tolist())).reshape(values.shape)
    if numpy.can_cast(values.dtype, "f4"):
        return values.astype("f4", copy=False)
    if values.dtype.kind not in "iuf":
        raise TypeError(f"cannot push an array of {values.dtype}: it must hold real numbers")
    return values.astype("f8", copy=False)


def _as_table(numpy: Any, values: Any, axis: Axis) -> Any:
    axes = axis if isinstance(axis, tuple) else (axis,)
    try:
        moved = numpy.moveaxis(values, axes, range(len(axes)))
    except ValueError:
        raise InvalidError(f"axis={axis} does not fit an array of shape {values.shape}") from None
    return moved.reshape(math.prod(moved.shape[:len(axes)]), math.prod(moved.shape[len(axes):]))
