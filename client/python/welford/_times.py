"""The times and durations of a question."""

import re
import time
from ctypes import byref, c_void_p
from datetime import date, datetime, timedelta
from numbers import Real

from . import _native
from ._errors import InvalidError
from ._native import decode, encode, quick

Duration = float | timedelta | None
Time = date | timedelta | float | str | None  # a datetime is a date

_LAST_UNIX_SECOND = 253402300799  # of the year 9999


def duration_ms(duration: Duration, what: str) -> int:
    if duration is None:
        return 0
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, str):
        raise TypeError(f"{what} is in seconds, or a timedelta")
    if not 0 < seconds < 2**53:
        raise InvalidError(f"{what} must be a finite time above 0, not {duration}")
    return max(round(seconds * 1000), 1)


def _unix_seconds(when: object, what: str, now: float) -> float:
    if isinstance(when, timedelta):
        if when < timedelta():
            raise InvalidError(f"{what} is a time before now, so its timedelta cannot be negative")
        return max(now - when.total_seconds(), 0)
    if isinstance(when, datetime):
        if when != when:
            raise InvalidError(f"{what} is not a time: {when}")
        if not 1970 <= when.year < 9999:  # where the local zone may overflow
            return 0 if when.year < 1970 else _LAST_UNIX_SECOND
        # The timestamp() of pandas would take a naive time for UTC.
        plain = datetime.combine(when.date(), when.timetz())
        return max(plain.timestamp(), 0)
    if isinstance(when, date):
        return _unix_seconds(datetime(when.year, when.month, when.day), what, now)
    # NumPy's timedelta64 counts as a real number, of any unit.
    if not isinstance(when, Real) or isinstance(when, bool) or hasattr(when, "dtype") and (
            getattr(when, "dtype").kind == "m"):
        raise TypeError(f"{what} is a datetime, a timedelta before now, seconds since 1970 or a "
                        f'str such as "3h ago", not {type(when).__name__}')
    if not 0 <= float(when) <= _LAST_UNIX_SECOND:
        raise InvalidError(f"{what} must be seconds since 1970, up to the year 9999, not {when}")
    return float(when)


def _text(when: Time, what: str, now: float) -> bytes | None:
    if when is None:
        return None
    return encode(when if isinstance(when, str) else f"@{_unix_seconds(when, what, now):.3f}", what)


def span_ms(handle: c_void_p, start: Time, end: Time) -> tuple[int, int]:
    """The library reads both ends, whatever their types, since the day of "03:00" can depend on
    the other end."""
    now, span = time.time(), _native.Span()
    if quick.welford_parse_span(handle, _text(start, "start", now), _text(end, "end", now),
                                byref(span)) != _native.OK:
        raise InvalidError(re.sub(r'("[^"]*")|(--from)|--to',
                                  lambda match: match[1] or ("start" if match[2] else "end"),
                                  decode(quick.welford_error(handle))))
    return span.from_unix_ms, span.to_unix_ms
