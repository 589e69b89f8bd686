"""The bundled libwelford, as welford.h declares it."""

import ctypes
import os
from ctypes import (POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32,
                    c_uint64, c_void_p)
from typing import Any, Iterable

from ._errors import (FullError, InDoubtError, InvalidError, RefusedError, TimedOutError,
                      UnreachableError)

OK, INVALID, FULL, TIMED_OUT, UNREACHABLE, REFUSED, IN_DOUBT, NO_MEMORY = range(8)
(COUNT_ACCEPTED, COUNT_ACKNOWLEDGED, COUNT_REFUSED_BY_NODE, COUNT_IN_DOUBT, COUNT_IN_FLIGHT,
 COUNT_UNSENT, COUNT_REFUSED_BY_LIBRARY, COUNT_RECONNECTS, COUNT_INVALID, COUNT_INVALID_PENDING,
 COUNT_INVALID_IN_DOUBT) = COUNTERS = range(11)
FOREVER = -1
ANY_EFFECT = -1.0

_EXCEPTIONS: dict[int, type[Exception]] = {
    INVALID: InvalidError, FULL: FullError, TIMED_OUT: TimedOutError,
    UNREACHABLE: UnreachableError, REFUSED: RefusedError, IN_DOUBT: InDoubtError,
    NO_MEMORY: MemoryError}

Strings = POINTER(c_char_p)
Tags = tuple[tuple[str, str], ...]
MOMENTS = ("count", "sum", "mean")
# Python gives None where one of these is NaN.
FIGURES = ("m2", "variance", "stddev", "sample_variance", "sample_stddev", "min", "max", "last",
           "score")
LATER_FIGURES = ("value", "rate", "count_rate", "last_sum", "distinct")
DIRECTIONS = {"both": 1, "high": 2, "low": 3}


class Query(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("pattern", c_char_p), ("tags", Strings), ("fresh", c_int64),
                ("window_ms", c_int64), ("merge", c_int64), ("by", Strings), ("compare", c_int64),
                ("min_effect", c_double), ("top", c_int64), ("stat", c_char_p),
                ("quantiles", POINTER(c_double)), ("quantile_count", c_size_t),
                ("histogram", c_int64), ("from_unix_ms", c_int64), ("to_unix_ms", c_int64),
                ("timeline", c_int64), ("step_ms", c_int64)]


class Span(ctypes.Structure):
    _fields_ = [("from_unix_ms", c_int64), ("to_unix_ms", c_int64)]


class Coverage(ctypes.Structure):
    _fields_ = [("epoch", c_uint64), ("age_seconds", c_double), ("stale", c_bool),
                ("nodes_reporting", c_uint32), ("nodes_expected", c_uint32),
                ("from_unix_ms", c_int64), ("to_unix_ms", c_int64), ("absent", Strings),
                ("window_ms", c_int64), ("clipped", c_bool), ("late", Strings),
                ("covered", c_double), ("asked_from_unix_ms", c_int64),
                ("asked_to_unix_ms", c_int64), ("step_ms", c_int64), ("gaps", POINTER(Span)),
                ("gap_count", c_size_t), ("no_keeper", c_bool)]


class Quantile(ctypes.Structure):
    _fields_ = [("quantile", c_double), ("value", c_double)]


class HistogramBucket(ctypes.Structure):
    _fields_ = [("from_", c_double), ("to", c_double), ("count", c_double)]


class Bucket(ctypes.Structure):
    _fields_ = [("from_unix_ms", c_int64), ("to_unix_ms", c_int64),
                *((name, c_double) for name in (
                    "count", "sum", "mean", "m2", "variance", "stddev", "sample_variance",
                    "sample_stddev", "min", "max", "rate", "count_rate", "last_sum", "distinct")),
                ("quantiles", POINTER(Quantile)), ("quantile_count", c_size_t),
                ("quantiles_covered", c_double), ("quantiles_error", c_double)]


class Statistics(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("tags", Strings),
                *((name, c_double) for name in MOMENTS + FIGURES),
                ("odd", c_bool), ("slight", c_bool), ("apart", c_bool),
                *((name, c_double) for name in LATER_FIGURES),
                ("quantiles", POINTER(Quantile)), ("quantile_count", c_size_t),
                ("quantiles_covered", c_double), ("quantiles_error", c_double),
                ("histogram", POINTER(HistogramBucket)), ("histogram_size", c_size_t),
                ("buckets", POINTER(POINTER(Bucket))), ("bucket_count", c_size_t)]


class Comparison(ctypes.Structure):
    _fields_ = [("left_out", c_uint64), ("too_few", c_bool),
                *((name, c_double) for name in ("median", "scale", "between_ss", "within_ss", "f")),
                ("min_effect", c_double), ("groups", c_uint64), ("odd_groups", c_uint64),
                ("slight_groups", c_uint64), ("apart_groups", c_uint64), ("populations", c_uint32),
                ("difference", c_double), ("standard_error", c_double), ("beyond_noise", c_bool),
                ("stat", c_char_p), ("unknown_groups", c_uint64)]


class Refusal(ctypes.Structure):
    _fields_ = [("reason", c_char_p), ("message", c_char_p), ("count", c_uint64)]


_ARRAY = (c_int, c_void_p, c_uint32, c_void_p, c_size_t)
_TABLE = (c_int, c_void_p, c_void_p, c_void_p, c_size_t, c_size_t, c_size_t)

# The result, then the arguments.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "open": (c_int, c_char_p, POINTER(c_void_p)),
    "close": (c_int, c_void_p, c_int),
    "error": (c_char_p, c_void_p),
    "set_cluster": (c_int, c_void_p, c_char_p),
    "set_tls": (c_int, c_void_p, c_char_p),
    "set_token_file": (c_int, c_void_p, c_char_p),
    "set_block_ms": (c_int, c_void_p, c_int),
    "set_window_bytes": (c_int, c_void_p, c_size_t),
    "series_open": (c_int, c_void_p, c_char_p, Strings, POINTER(c_uint32)),
    "series_release": (c_int, c_void_p, c_uint32),
    "push_weighted": (c_int, c_void_p, c_uint32, c_double, c_double),
    "push_f64": _ARRAY,
    "push_f32": _ARRAY,
    "push_columns_f64": _TABLE,
    "push_columns_f32": _TABLE,
    "push_columns_weighted": (c_int, *[c_void_p] * 4, c_size_t, c_size_t),
    "push_summary": (c_int, c_void_p, c_uint32, c_double, c_double, c_double, POINTER(c_double),
                     POINTER(c_double)),
    "push_summaries": (c_int, *[c_void_p] * 7, c_size_t),
    "poll": (c_int, c_void_p),
    "flush": (c_int, c_void_p, c_int),
    "count": (c_uint64, c_void_p, c_int),
    "count_pending": (c_uint64, c_void_p, c_int, c_uint64, ctypes.c_bool),
    "refusal_at": (POINTER(Refusal), c_void_p, c_size_t),
    "parse_span": (c_int, c_void_p, c_char_p, c_char_p, POINTER(Span)),
    "ask_start": (c_int, c_void_p, POINTER(Query), c_int),
    "watch_start": (c_int, c_void_p, POINTER(Query), c_int),
    "ask_next": (c_int, c_void_p, c_int, POINTER(c_void_p)),
    "answer_coverage": (POINTER(Coverage), c_void_p),
    "answer_comparison": (POINTER(Comparison), c_void_p),
    "answer_size": (c_size_t, c_void_p),
    "answer_at": (POINTER(Statistics), c_void_p, c_size_t),
    "answer_free": (None, c_void_p),
    "delete": (c_int, c_void_p, c_char_p, Strings, c_int, POINTER(c_uint64)),
    "delete_reached_archive": (c_bool, c_void_p),
}


def _load(loader: type[ctypes.CDLL]) -> ctypes.CDLL:
    try:
        library = loader(os.path.join(os.path.dirname(__file__), "libwelford.so"))
    except OSError as error:
        raise ImportError(f"cannot load libwelford, which `pip install` builds: {error}") from None
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(library, f"welford_{name}")
        function.restype, function.argtypes = result, arguments
    return library


# A call through `slow` lets other threads run. One through `quick` keeps the interpreter's lock,
# which can take 5 ms to win back from a busy thread.
slow = _load(ctypes.CDLL)
quick = _load(ctypes.PyDLL)


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def failure(handle: c_void_p, status: int) -> Exception:
    return _EXCEPTIONS[status](decode(quick.welford_error(handle)))


def check(handle: c_void_p, status: int) -> None:
    if status != OK:
        raise failure(handle, status)


def encode(text: str, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise InvalidError(f"{what} {text[:80]!r} has a control character")
    return text.encode(errors="surrogatepass")  # which the library refuses as not UTF-8


def encode_tags(tags: Iterable[tuple[str, str]]) -> "ctypes.Array[c_char_p]":
    pairs = []
    for key, value in tags:
        if b"=" in (encoded := encode(key, "the tag key")):
            raise InvalidError(f"the tag key {key[:80]!r} has an '='")
        pairs.append(encoded + b"=" + encode(value, "the tag value"))
    return (c_char_p * (len(pairs) + 1))(*pairs)


def milliseconds(seconds: float | None, what: str) -> int:
    """Converts seconds to the library's milliseconds. None and infinity mean no limit."""
    if seconds is not None and not seconds >= 0:
        raise InvalidError(f"{what} must be 0 seconds or more, not {seconds}")
    if seconds is None or seconds * 1000 >= 2**31 - 1:
        return FOREVER
    return -int(-seconds * 1000 // 1)
