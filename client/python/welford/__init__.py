"""Cluster-wide means, variances, quantiles and rates of metric streams.

    welford.push("loss", 0.25, {"job": "a"})
    with welford.timer("step.seconds"):
        step()
    print(welford.query("loss", fresh=True)[0].mean)
"""

from . import _native
from ._answers import Answer, Bucket, Comparison, Coverage, HistogramBucket, Span, Statistics
from ._client import Client
from ._default import (compare, counters, default_client, delete, flush, push, push_summary, query,
                       set_default_client, timer, watch)
from ._errors import (ClosedError, Error, FullError, InDoubtError, InvalidError, RefusedError,
                      SamplesLostWarning, TimedOutError, UnreachableError)
from ._questions import Deleted
from ._stream import Counters, Refusal
from ._timer import Timer
from ._watch import Watch

__version__ = _native.decode(_native.quick.welford_version())

__all__ = [
    "Answer", "Bucket", "Client", "ClosedError", "Comparison", "Counters", "Coverage", "Deleted",
    "Error", "FullError", "HistogramBucket", "InDoubtError", "InvalidError", "Refusal",
    "RefusedError", "SamplesLostWarning", "Span", "Statistics", "TimedOutError", "Timer",
    "UnreachableError", "Watch", "compare", "counters", "default_client", "delete", "flush", "push",
    "push_summary", "query", "set_default_client", "timer", "watch",
]
