"""Reads NumPy's arrays, and objects that convert to one. NumPy is imported only for such a value,
and PyTorch never is: a program that has a tensor has imported it."""

import functools
import importlib
import math
import sys
from typing import Any

from ._errors import InvalidError

Axis = int | tuple[int, ...]


@functools.cache
def numpy() -> Any:
    return importlib.import_module("numpy")


def is_real_scalar(kind: type) -> bool:
    """Whether `kind` is one of NumPy's real scalars. Complex numbers and times convert to a float
    too, which would be a wrong sample."""
    module = sys.modules.get("numpy")
    return (module is not None and issubclass(kind, (module.floating, module.integer, module.bool_))
            and not issubclass(kind, module.timedelta64))


def unwrap(value: Any) -> Any:
    """Converts an array or a tensor to a NumPy array, which may be masked, or else to Python's own
    numbers."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, getattr(torch, "Tensor", ())):
        return _from_tensor(torch, value)
    try:
        return numpy().asanyarray(value)
    except Exception as error:
        # Other libraries' arrays on a GPU do not convert to NumPy's, but one that holds a single
        # value converts to a float.
        if hasattr(value, "__float__"):
            try:
                return float(value)
            except Exception:
                pass
        raise error


def _from_tensor(torch: Any, tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.is_complex():
        raise TypeError(f"cannot push a tensor of {tensor.dtype}: it must hold real numbers")
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # exact, and NumPy has no bfloat16
    try:
        return tensor.numpy() if tensor.dim() else tensor.item()
    except RuntimeError:  # PyTorch also runs without NumPy
        return tensor.tolist()


def is_masked(values: Any) -> bool:
    return hasattr(values, "mask") and bool(numpy().ma.is_masked(values))


@functools.lru_cache(maxsize=64)
def sent_as(dtype: Any) -> Any:
    """The type to send `dtype` as: native float32 where that is exact, and otherwise float64."""
    if numpy().can_cast(dtype, "f4"):
        return numpy().dtype("f4")
    if dtype.kind not in "iuf":
        raise TypeError(f"cannot push an array of {dtype}: it must hold real numbers")
    return numpy().dtype("f8")


def as_table(values: Any, axis: Axis | None, doubles: bool) -> tuple[Any, tuple[int, ...]]:
    """Returns a table with a column for each series, and the shape of the axes that make its rows.
    With `doubles` it is of float64, with no gap between rows."""
    np = numpy()
    reduced = values.ndim
    if axis is not None:
        axes = axis if isinstance(axis, tuple) else (axis,)
        reduced = len(axes)
        try:
            values = np.moveaxis(values, axes, range(reduced))
        except ValueError:
            raise InvalidError(
                f"axis={axis} does not fit an array of shape {values.shape}") from None
    along, across = values.shape[:reduced], values.shape[reduced:]
    dtype = "f8" if doubles else sent_as(values.dtype)
    if values.dtype != dtype:
        values = values.astype(dtype, order="C")  # so that reshaping it makes no second copy
    table = values.reshape(math.prod(along), math.prod(across))
    if table.flags.c_contiguous and table.flags.aligned:
        return table, along
    row_step, column_step = table.strides
    stride, rest = divmod(row_step, table.itemsize)
    in_place = (axis is not None and not doubles and table.flags.aligned
                and column_step == table.itemsize and stride >= table.shape[1] and not rest)
    return table if in_place else np.require(table, requirements="CA"), along
