"""The client."""

import time
import warnings
from collections import Counter
from typing import Iterable, Literal, Mapping, Sequence, SupportsFloat

from ._answers import Answer, Keys, Window, ask, delete, question, set_comparison
from ._errors import ClosedError, Error, InvalidError, SamplesLostWarning
from ._native import Tags
from ._settings import File, Settings, pinned
from ._stream import Counters, Stream
from ._timer import Timer
from ._values import Axis, Block, Values, convert, number

TagMap = Mapping[str, object]

DEFAULT_TIMEOUT = 10.0
WARNING_SECONDS = 60.0


def _pairs(tags: TagMap | None) -> Tags:
    try:
        return () if tags is None else tuple([(key, str(value)) for key, value in tags.items()])
    except AttributeError:
        raise TypeError(f"tags must be a mapping, not {type(tags).__name__}") from None


def _labels(columns: Iterable[object] | None, block: Block) -> tuple[str, ...] | range:
    if columns is None:
        return range(block.columns)
    if isinstance(columns, str):
        raise TypeError("columns must be a list of labels, not a str")
    labels = tuple(map(str, columns))
    if len(labels) != block.columns and (block.rows or block.columns):
        raise InvalidError(f"there are {len(labels)} labels for {block.columns} columns")
    if len(set(labels)) < len(labels):
        raise InvalidError(f"two columns have the label {Counter(labels).most_common(1)[0][0]!r}")
    return labels


class Client:
    """Pushes to a cluster and asks it. Threads can share one, and other processes can inherit or
    unpickle it. It connects on the first push. All times are in seconds.

    servers       HOST:PORT, or several; by default $WELFORD_SERVER, else 127.0.0.1:7620
    cluster       a node of another cluster refuses the client; by default $WELFORD_CLUSTER
    tags          for every series that it pushes
    errors        "warn" turns a refused push into a SamplesLostWarning, at most one a minute
                  for each kind of error
    block         how long a push waits for room in the window; None for no limit
    window_bytes  the bound on what is held until it is acknowledged; by default 32 MiB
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

    def __getstate__(self) -> tuple[Settings, Tags, str]:
        return self._settings, self._tags, self._errors

    def __setstate__(self, state: tuple[Settings, Tags, str]) -> None:
        self._settings, self._tags, self._errors = state
        self._stream = Stream(self._settings)
        self._next_warning: dict[type, float] = {}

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

    def _refused(self, error: Error) -> None:
        if self._errors == "raise" or isinstance(error, ClosedError):
            raise error
        if time.monotonic() >= self._next_warning.get(type(error), 0):
            self._next_warning[type(error)] = time.monotonic() + WARNING_SECONDS
            warnings.warn(f"welford: {error}", SamplesLostWarning, stacklevel=3)

    def push(self, name: str, values: Values, tags: TagMap | None = None, *,
             weight: SupportsFloat = 1.0, axis: Axis | None = None,
             columns: Iterable[object] | None = None, column_tag: str = "column") -> None:
        """Pushes a number, or all the numbers of a sequence or an array. One NaN refuses them all.

        A `weight` makes a single number stand for that many samples. With `axis`, there is a series
        for each result that `values.mean(axis)` would have. The tag `column_tag` tells them apart,
        with the labels in `columns` or else 0, 1, 2 and so on.
        """
        own = self._tags_with(tags)
        try:
            data = values if type(values) is float and axis is None else convert(values, axis)
            if axis is None and columns is not None:
                raise TypeError("columns needs an axis")
            if isinstance(data, float):
                self._stream.push_number((name, own, None, ()), data,
                                         weight if type(weight) is float else number(weight))
            elif weight != 1:
                raise TypeError("a weight goes with a single number")
            elif axis is None:
                self._stream.push_block((name, own, None, ()), data)
            elif (labels := _labels(columns, data)) and data.columns:
                self._stream.push_block((name, own, column_tag, labels), data)
        except Error as error:
            self._refused(error)

    def push_summary(self, name: str, tags: TagMap | None = None, *, count: SupportsFloat,
                     mean: SupportsFloat, m2: SupportsFloat | None = None,
                     variance: SupportsFloat | None = None, min: SupportsFloat | None = None,
                     max: SupportsFloat | None = None) -> None:
        """Pushes moments that you computed. Give `m2`, the sum of squared distances from the mean,
        or `variance`, which is `m2 / count`."""
        if (m2 is None) == (variance is None):
            raise TypeError("a summary needs m2 or variance, and not both")
        try:
            squares = number(variance) * number(count) if m2 is None else number(m2)
            low, high = (None if value is None else number(value) for value in (min, max))
            self._stream.push_summary((name, self._tags_with(tags), None, ()),
                                      (number(count), number(mean), squares), low, high)
        except Error as error:
            self._refused(error)

    def timer(self, name: str, tags: TagMap | None = None) -> Timer:
        """A context manager and decorator that pushes the seconds taken."""
        return Timer(name, lambda seconds: self.push(name, seconds, tags))

    def flush(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        """Waits until all that was pushed is acknowledged. Raises, once, for samples that a node
        refused or that are in doubt."""
        self._stream.flush(timeout)

    def _settle(self, timeout: float | None) -> float | None:
        """Waits for this client's pushes, and returns the time that is left."""
        start = time.monotonic()
        self._stream.settle(timeout)
        return timeout and max(timeout - (time.monotonic() - start), 0)

    def query(self, pattern: str = "*", tags: TagMap | None = None, *, fresh: bool = False,
              window: Window = None, merge: bool = False, by: Keys = (),
              timeout: float | None = DEFAULT_TIMEOUT) -> Answer:
        """The series whose name and tags match, with * as the wildcard. A `fresh` answer includes
        this client's pushes, and all that any node has acknowledged.

        `window` keeps only recent samples. `merge` combines the series of each name, and `by`
        those that agree in a tag, or in a list of them.
        """
        query = question(pattern, _pairs(tags), fresh, window, by, merge)
        return ask(self._settings, query, self._settle(timeout) if fresh else timeout)

    def compare(self, name: str, tags: TagMap | None = None, *, by: Keys,
                direction: Literal["both", "high", "low"] = "both", min_effect: float = 0.01,
                top: int | None = None, fresh: bool = False, window: Window = None,
                timeout: float | None = DEFAULT_TIMEOUT) -> Answer:
        """The groups of one name, the most unusual first, each with a `score` and whether it is
        `odd`. A group nearer the median than `min_effect` times it is not odd. `top` lists only
        the first so many. The answer's `comparison` sums up all groups."""
        query = question(name, _pairs(tags), fresh, window, by)
        set_comparison(query, direction, min_effect, top)
        return ask(self._settings, query, self._settle(timeout) if fresh else timeout)

    def delete(self, pattern: str, tags: TagMap | None = None, *,
               timeout: float | None = DEFAULT_TIMEOUT) -> int:
        """Removes the series that match, with what this client has pushed to them, and returns how
        many. After an InDoubtError it may or may not have taken effect."""
        return delete(self._settings, pattern, _pairs(tags), self._settle(timeout))

    def counters(self) -> Counters:
        """What became of the samples that this process pushed."""
        return self._stream.counters()

    def close(self, timeout: float | None = DEFAULT_TIMEOUT) -> None:
        """Flushes, and then drops the connection and whatever is still queued."""
        self._stream.close(timeout)
