"""Lays numbers out in memory as libwelford reads them: samples, their weights, and summaries."""

import math
import operator
from array import array
from itertools import compress
from typing import NamedTuple

from . import _arrays
from ._arrays import Axis
from ._errors import InvalidError
from ._values import Numbers, Values, read


class Block(NamedTuple):
    """Rows of doubles or floats, with a column for each series, which `owner` keeps alive."""

    owner: object
    address: int
    f32: bool
    rows: int
    columns: int
    stride: int
    along: tuple[int, ...]  # the shape of the axes that make the rows


def arrange(numbers: Numbers, axis: Axis | None, doubles: bool = False) -> Block:
    """Without an axis there is one column. `doubles` asks for float64 with no gap between rows."""
    if axis is not None and numbers.irregular:
        raise InvalidError(f"cannot push along an axis: {numbers.irregular}")
    if isinstance(numbers.data, array):
        return _arrange_sequence(numbers.doubles(), numbers.shape, axis)
    table, along = _arrays.as_table(numbers.data, axis, doubles)
    rows, columns = table.shape
    stride = columns if table.flags.c_contiguous else table.strides[0] // table.itemsize
    return Block(table, table.ctypes.data, table.itemsize == 4, rows, columns, stride, along)


def _block(data: "array[float]", along: tuple[int, ...], columns: int) -> Block:
    return Block(data, data.buffer_info()[0], False, math.prod(along), columns, columns, along)


def _arrange_sequence(data: "array[float]", shape: tuple[int, ...], axis: Axis | None) -> Block:
    if axis is None:
        return _block(data, shape, 1)
    if not shape:
        raise InvalidError("a single number has no axis")
    if len(shape) > 2:
        raise InvalidError("with an axis, a sequence must hold numbers or rows of numbers: for "
                           "more dimensions, push a NumPy array")
    if axis not in (0, 1, -1, -2):
        raise InvalidError(f"a sequence of rows has the axes 0 and 1, not {axis}")
    if shape == (0,):
        return _block(data, shape, 0)
    if len(shape) == 1:
        if axis not in (0, -1):
            raise InvalidError(f"a sequence of numbers has only the axis 0, not {axis}")
        return _block(data, shape, 1)
    rows, columns = shape
    if axis in (0, -2):
        return _block(data, (rows,), columns)
    transposed = array("d")
    for column in range(columns):
        transposed += data[column::columns]
    return _block(transposed, (columns,), rows)


def arrange_weights(weights: Numbers, values: Numbers, block: Block, axis: Axis | None) -> Block:
    """A weight for each value of `block`. The shapes are those that numpy.average takes, or one
    weight for all."""
    if math.prod(weights.shape) == 1 and not weights.irregular:
        is_for_all = not weights.shape or weights.shape not in (values.shape, block.along)
        if is_for_all and weights.doubles()[0] == 0:
            raise InvalidError("a weight for all the values must be above 0")
        return _block(weights.doubles() * (block.rows * block.columns), block.along, block.columns)
    if irregular := values.irregular or weights.irregular:
        raise InvalidError(f"cannot match weights to values: {irregular}")
    if weights.shape == values.shape:
        if not isinstance(values.data, array):  # only an array can be cut along all of its axes
            weights = read(_arrays.numpy().asarray(weights.data).reshape(weights.shape))
        return arrange(weights, axis, doubles=True)
    if weights.shape != block.along:
        also = "" if axis is None else f", or {block.along} along the axis"
        raise InvalidError(f"the weights have the shape {weights.shape}, and need {values.shape} "
                           f"like the values{also}")
    of_rows, every = weights.doubles(), array("d", (0,)) * (block.rows * block.columns)
    for column in range(block.columns):
        every[column::block.columns] = of_rows
    return _block(every, block.along, block.columns)


def arrange_summaries(figures: dict[str, Values | None]) -> "list[array[float] | None]":
    """The counts, means, M2s, mins and maxes, all of one length. A single figure holds for all."""
    columns, shaped = {}, ""
    shape: tuple[int, ...] = ()
    for name, value in figures.items():
        if value is None and name not in ("count", "mean"):
            continue
        numbers = read(value)
        if numbers.irregular:
            raise InvalidError(f"a summary's {name} must be a number or an array of them: "
                               f"{numbers.irregular}")
        columns[name] = numbers.doubles()
        if len(columns[name]) != 1:
            if shaped and numbers.shape != shape:
                raise InvalidError(f"{name} has the shape {numbers.shape}, and {shaped} {shape}")
            shaped, shape = name, numbers.shape
    if shaped:
        columns = {name: column * math.prod(shape) if len(column) == 1 else column
                   for name, column in columns.items()}
    if "variance" in columns:
        columns["m2"] = array("d", map(operator.mul, columns["variance"], columns["count"]))
    return [columns.get(name) for name in ("count", "mean", "m2", "min", "max")]


def drop_empty_summaries(figures: "list[array[float] | None]", labels: tuple[str, ...] | range
                         ) -> "tuple[list[array[float] | None], tuple[str, ...] | range]":
    """Leaves out the elements with a count of 0, such as classes that a batch did not have."""
    counts = figures[0] or array("d")
    if 0 not in counts:
        return figures, labels
    return ([column and array("d", compress(column, counts)) for column in figures],
            tuple(map(str, compress(labels, counts))))
