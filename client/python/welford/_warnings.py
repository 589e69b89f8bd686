"""Warns of refused pushes, so that one series' trouble neither floods the log nor hides
another's."""

import math
import os
import sys
import time
import warnings

from ._errors import Error, SamplesLostWarning
from ._native import Tags

QUIET_SECONDS = 60.0
MAX_SERIES = 100  # named in that time, for each kind of error


class _Kind:
    """When each series was last named for one kind of error. A race between threads costs at
    most a warning too many."""

    def __init__(self) -> None:
        self.named: dict[object, float] = {}
        self.oldest = self.overflowed = -math.inf

    def can_name_another(self, since: float) -> bool:
        if len(self.named) >= MAX_SERIES and self.oldest <= since:
            self.named = {key: at for key, at in self.named.copy().items() if at > since}
            self.oldest = min(self.named.copy().values(), default=-math.inf)
        return len(self.named) < MAX_SERIES


class Warner:
    def __init__(self) -> None:
        self._kinds: dict[type, _Kind] = {}

    def refused(self, name: object, tags: Tags, error: Exception) -> None:
        kind = self._kinds.get(type(error)) or self._kinds.setdefault(type(error), _Kind())
        label = name if isinstance(name, str) else f"<{type(name).__name__}>"
        series, now = (label, frozenset(tags)), time.monotonic()
        since = now - QUIET_SECONDS
        if kind.named.get(series, -math.inf) > since:
            return
        if kind.can_name_another(since):
            kind.named[series] = now
            if tags:
                label += "{" + ",".join(f"{key}={value}" for key, value in tags) + "}"
            cause = "" if isinstance(error, Error) else f"{type(error).__name__}: "
            _warn(f"{label}: {cause}{error}")
        elif kind.overflowed <= since:
            kind.overflowed = now
            _warn(f"over {MAX_SERIES} series had the error {type(error).__name__} in "
                  f"{QUIET_SECONDS:g} s, and the rest are not named: counters() counts them all")


def _warn(text: str) -> None:
    """Issues a warning that points at the program's own line. warnings.warn would remember each
    text for ever, and show it only once."""
    frame = sys._getframe()
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame = frame.f_back
    warnings.warn_explicit(f"welford: {text}", SamplesLostWarning, frame.f_code.co_filename,
                           frame.f_lineno, str(frame.f_globals.get("__name__")))
