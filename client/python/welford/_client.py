"""The client."""

import time
import warnings
import weakref
from collections import Counter
from typing import Iterable, Literal, Mapping, Sequence

from ._answers import Answer
from ._arrays import Axis
from ._blocks import arrange, arrange_summaries, arrange_weights, drop_empty_summaries
from ._errors import Error, InvalidError, SamplesLostWarning
from ._native import Tags
from ._questions import Deleted, Keys, Quantiles, Question, delete
from ._settings import File, Settings, pinned
from ._stream import Counters, Key, Stream
from ._timer import Timer
from ._times import Duration, Time
from ._values import Values, is_plain, number, read
from ._warnings import Warner
from ._watch import Watch

TagMap = Mapping[str, object]

DEFAULT_TIMEOUT = 10.0


def _pairs(tags: TagMap | None) -> Tags:
    try:
        return () if tags is None else tuple([(key, str(value)) for key, value in tags.items()])
    except AttributeError:
        raise TypeError(f"tags must be a mapping, not {type(tags).__name__}") from None


def _labels(columns: Iterable[object] | None, count: int) -> tuple[str, ...] | range:
    if columns is None:
        return range(count)
    if isinstance(columns, str):
        raise TypeError("columns must be a list of labels, not a str")
    labels = tuple(map(str, columns))
    if len(labels) != count and count:
        raise InvalidError(f"there are {len(labels)} labels for {count} columns")
    if len(set(labels)) < len(labels):
        raise InvalidError(f"two columns have the label {Counter(labels).most_common(1)[0][0]!r}")
    return labels


class Client:
    """Pushes to a cluster and asks it. Threads can share one, and other processes can inherit or
    unpickle it. It connects on the first push. All times are in seconds.

    servers       HOST:PORT, or several; by default $WELFORD_SERVER, else 127.0.0.1:7620
    cluster       a node of another cluster refuses the client; by default $WELFORD_CLUSTER
    tags          for every series that it pushes
    errors        with "warn" no push raises: a refused one gives a SamplesLostWarning, at most
                  one a minute for each series and kind of error
    block         how long a push waits for room in the window; None for no limit
    window_bytes  the bound on what is held until it is acknowledged; by default 32 MiB, or
                  four times the largest push, up to 1 GiB
    exit_timeout  how long the flush at exit may take
    tls           use TLS, and trust the system's authorities; also on if $WELFORD_TLS is 1
    tls_ca        use TLS, and trust only the authorities in this file; by default $WELFORD_TLS_CA
    token_file    holds the token to send; by default $WELFORD_TOKEN_FILE
    """

    def __init__(self, servers: str | Sequence[str] | None = None, *, cluster: str | None = None,
                 tags: TagMap | None = None, errors: Literal["raise", "warn"] = "raise",
                 block: float | None = 0, window_bytes: int | None = None,
                 exit_timeout: float = 5, tls: bool = False, tls_ca: File = None,
                 token_file: File = None) -> None:
        if errors not in ("raise", "warn"):
            raise InvalidError(f'errors must be "raise" or "warn", not {errors!r}')
        if block is True:
            raise TypeError("block is in seconds, or None for no limit")
        joined = servers if isinstance(servers, str) else ",".join(servers or ())
        settings = Settings(joined, cluster, block, window_bytes, exit_timeout, tls,
                            pinned(tls_ca), pinned(token_file))
        self.__setstate__((settings, _pairs(tags), errors))
        self._stream.open()  # a copy waits for its first push, so that unpickling cannot fail

    def __getstate__(self) -> tuple[Settings, Tags, str]:
        return self._settings, self._tags, self._errors

    def __setstate__(self, state: tuple[Settings, Tags, str]) -> None:
        self._settings, self._tags, self._errors = state
        self._stream = Stream(self._settings)
        self._warner = Warner()
        self._watches: set[weakref.ref[Watch]] = set()  # unlike a WeakSet, it is copied in one step

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        try:
            self.close()
        except Error as error:
            if raised is None and self._errors == "raise":
                raise
            warnings.warn(f"welford: {error}", SamplesLostWarning, stacklevel=2)

    def _tags_with(self, tags: TagMap | None) -> Tags:
        if tags is None:
            return self._tags
        return tuple(dict(self._tags + _pairs(tags)).items()) if self._tags else _pairs(tags)

    def _refused(self, name: str, tags: Tags, refusal: Exception) -> None:
        if self._errors == "raise":
            raise type(refusal)(f"{name}: {refusal}")
        self._warner.refused(name, tags, refusal)

    def _failed(self, name: str, tags: Tags, error: Exception) -> None:
        self._stream.count_bad_push(error)
        if self._errors == "raise":
            raise error
        self._warner.refused(name, tags, error)

    def push(self, name: str, values: Values, tags: TagMap | None = None, *, weight: Values = 1.0,
             axis: Axis | None = None, columns: Iterable[object] | None = None,
             column_tag: str = "column") -> None:
        """Pushes a number, or all the numbers of a sequence, an array or a tensor. One NaN refuses
        them all, and the cluster counts it in the series NAME.invalid.

        A `weight` makes each number stand for that many samples. It may be an array, of the shape
        of the values or of their axis. With `axis`, there is a series for each result that
        `values.mean(axis)` would have. The tag `column_tag` tells them apart, with the labels in
        `columns` or else 0, 1, 2 and so on. If that makes several series, they have quantiles only
        if the nodes' --quantiles names them.
        """
        own: Tags = ()
        try:
            own = self._tags_with(tags)
            if (axis is None and columns is None and isinstance(values, (float, int))
                    and isinstance(weight, (float, int))):
                refusal = self._stream.push_number(
                    (name, own, None, ()), values if type(values) is float else number(values),
                    weight if type(weight) is float else number(weight))
            else:
                refusal = self._push_numbers(name, own, values, weight, axis, columns, column_tag)
        except Exception as error:
            return self._failed(name, own, error)
        if refusal:
            self._refused(name, own, refusal)

    def _push_numbers(self, name: str, tags: Tags, values: Values, weight: Values,
                      axis: Axis | None, columns: Iterable[object] | None,
                      column_tag: str) -> Exception | None:
        if axis is None and columns is not None:
            raise TypeError("columns needs an axis")
        key: Key = name, tags, None, ()
        numbers = read(values)
        weights = None if isinstance(weight, (float, int)) and weight == 1 else read(weight)
        if axis is None and not numbers.shape and not (weights and weights.shape):
            return self._stream.push_number(key, numbers.doubles()[0],
                                            weights.doubles()[0] if weights else 1.0)
        block = arrange(numbers, axis, doubles=weights is not None)
        if axis is not None:
            key = name, tags, column_tag, _labels(columns, block.columns)
            if not block.columns:
                return None
        if weights is None:
            return self._stream.push_block(key, block)
        return self._stream.push_weighted(key, block,
                                          arrange_weights(weights, numbers, block, axis))

    def push_summary(self, name: str, tags: TagMap | None = None, *, count: Values, mean: Values,
                     m2: Values | None = None, variance: Values | None = None,
                     min: Values | None = None, max: Values | None = None,
                     columns: Iterable[object] | None = None, column_tag: str = "column") -> None:
        """Pushes moments that you computed. Give `m2`, the sum of squared distances from the mean,
        or `variance`, which is `m2 / count`.

        With arrays of one shape there is a series for each element, labelled as in `push`. A
        figure that is a single number holds for them all.
        """
        own: Tags = ()
        try:
            own = self._tags_with(tags)
            if (m2 is None) == (variance is None):
                raise TypeError("a summary needs m2 or variance, and not both")
            spread = variance if m2 is None else m2
            kinds: set[type] = {type(count), type(mean), type(spread), type(min), type(max)}
            if columns is None and all(map(is_plain, kinds - {type(None)})):
                refusal = self._stream.push_summary(
                    (name, own, None, ()), number(count), number(mean),
                    number(spread) * number(count) if m2 is None else number(m2),
                    None if min is None else number(min), None if max is None else number(max))
            else:
                figures = arrange_summaries({"count": count, "mean": mean, "m2": m2,
                                             "variance": variance, "min": min, "max": max})
                size = len(figures[0] or ())
                key: Key = name, own, None, ()
                if size != 1 or columns is not None:
                    figures, labels = drop_empty_summaries(figures, _labels(columns, size))
                    key, size = (name, own, column_tag, labels), len(figures[0] or ())
                refusal = self._stream.push_summaries(key, figures, size) if size else None
        except Exception as error:
            return self._failed(name, own, error)
        if refusal:
            self._refused(name, own, refusal)

    def timer(self, name: str, tags: TagMap | None = None) -> Timer:
        """A context manager and decorator that pushes the seconds taken."""
        return Timer(name, lambda seconds: self.push(name, seconds, tags))

    def flush(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        """Waits until all that was pushed is acknowledged. Raises, once, for samples that a node
        refused or that are in doubt."""
        self._stream.flush(timeout)

    def _await_pushes(self, fresh: bool, timeout: float | None) -> None:
        """A question does not wait for samples that are stranded with a failed server, which no
        answer covers."""
        if fresh:
            self._stream.settle(timeout, with_stranded=False)

    def query(self, pattern: str = "*", tags: TagMap | None = None, *, fresh: bool = False,
              window: Duration = None, start: Time = None, end: Time = None, timeline: bool = False,
              step: Duration = None, merge: bool = False, by: Keys = (), quantiles: Quantiles = (),
              histogram: bool = False, timeout: float | None = DEFAULT_TIMEOUT) -> Answer:
        """The series whose name and tags match, with * as the wildcard. A `fresh` answer includes
        this client's pushes, and all that any node has acknowledged.

        `window` keeps only recent samples, and `start` and `end` those of any span. Each of the two
        is a datetime, a timedelta before now, seconds since 1970, or a str such as "3h ago" or
        "yesterday 02:00". `timeline` gives each series' `buckets`, and `step` also joins them.

        `merge` combines the series of each name, and `by` those that agree in a tag, or in a list
        of them. `quantiles` asks for others than 0.5, 0.9 and 0.99, and `histogram` for each
        series' distribution. `timeout` is for each page, so a long answer may take longer in all.
        """
        question = Question(pattern, _pairs(tags), fresh, by, merge)
        question.set_times(window, start, end, timeline, step)
        question.set_quantiles(quantiles, histogram)
        self._await_pushes(fresh, timeout)
        return question.ask(self._settings, timeout)

    def watch(self, pattern: str = "*", tags: TagMap | None = None, *, fresh: bool = False,
              window: Duration = None, start: Time = None, end: Time = None, timeline: bool = False,
              step: Duration = None, merge: bool = False, by: Keys = (), quantiles: Quantiles = (),
              histogram: bool = False, timeout: float | None = DEFAULT_TIMEOUT,
              retry: float | None = None) -> Watch:
        """Iterates over the answers of a `query`, one for each new epoch. A loop that falls behind
        skips to the newest.

        Once it has had an answer, a watch that loses its node logs a warning and reconnects. It
        raises if that takes `retry` seconds, and by default never.
        """
        question = Question(pattern, _pairs(tags), fresh, by, merge)
        question.set_times(window, start, end, timeline, step)
        question.set_quantiles(quantiles, histogram)
        self._await_pushes(fresh, timeout)
        watch = Watch(self._settings, question, timeout, retry)
        self._watches.add(weakref.ref(watch, self._watches.discard))
        return watch

    def compare(self, name: str, tags: TagMap | None = None, *, by: Keys, stat: str | None = None,
                direction: Literal["both", "high", "low"] = "both", min_effect: float = 0.01,
                top: int | None = None, fresh: bool = False, window: Duration = None,
                start: Time = None, end: Time = None, timeline: bool = False, step: Duration = None,
                quantiles: Quantiles = (), histogram: bool = False,
                timeout: float | None = DEFAULT_TIMEOUT) -> Answer:
        """The groups of one name, the most unusual first, each with a `score` and whether it is
        `odd`. A group nearer the median than `min_effect` times it is not odd. `top` lists only
        the first so many. The answer's `comparison` sums up all groups.

        `stat` is what to compare, and each group has it as `value`: a figure of `Statistics` such
        as "max" or "rate", or a percentile such as "p99". By default it is a counter's rate, a
        set's distinct count, and otherwise the mean.
        """
        question = Question(name, _pairs(tags), fresh, by)
        question.set_times(window, start, end, timeline, step)
        question.set_quantiles(quantiles, histogram)
        question.set_comparison(stat, direction, min_effect, top)
        self._await_pushes(fresh, timeout)
        return question.ask(self._settings, timeout)

    def delete(self, pattern: str, tags: TagMap | None = None, *,
               timeout: float | None = DEFAULT_TIMEOUT) -> Deleted:
        """Removes the series that match, with what this client has pushed to them, and returns how
        many. If the result `reaches_archive`, expired series were removed from there too, and are
        not counted. After an InDoubtError it may or may not have taken effect."""
        start = time.monotonic()
        self._stream.settle(timeout)
        return delete(self._settings, pattern, _pairs(tags),
                      timeout and max(timeout - (time.monotonic() - start), 0))

    def counters(self) -> Counters:
        """What became of the samples that this process pushed."""
        return self._stream.counters()

    def close(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        """Ends its watches, flushes, and then drops the connection and whatever is still queued."""
        for reference in self._watches.copy():
            if watch := reference():
                watch.close()
        self._stream.close(timeout)
