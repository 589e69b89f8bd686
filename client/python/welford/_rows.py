"""An answer as a table: plain rows, or a DataFrame of pandas."""

import importlib
import re
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Iterator, Sequence

if TYPE_CHECKING:
    from ._answers import Answer, Bucket, Statistics

_SPAN = ("start", "end")
_SERIES = ("count", "sum", "mean", "m2", "variance", "stddev", "sample_variance", "sample_stddev",
           "min", "max", "last", "rate", "count_rate", "last_sum", "distinct", "quantiles_covered",
           "quantiles_error")
_BUCKET = tuple(name for name in _SERIES if name not in ("sum", "last"))
_STANDING = ("value", "score")
_VERDICT = ("odd", "slight", "apart")

# These are the same for every form of table, so that a tag's column always has one name. A key that
# has the prefix gets it again, so that no two tags share a column.
_TAG_PREFIX = "tag."
_TAKEN = re.compile("|".join(("name", *_SPAN, *_SERIES, *_STANDING, *_VERDICT, r"p[0-9.]+",
                              re.escape(_TAG_PREFIX) + ".*")))


def _tag_column(key: str) -> str:
    return _TAG_PREFIX + key if _TAKEN.fullmatch(key) else key


def _percentile(quantile: float) -> str:
    return f"p{Decimal(repr(quantile)).scaleb(2):f}"


class Table:
    """A row for each series of an answer, or for each bucket of their timelines."""

    def __init__(self, answer: "Answer", timeline: bool) -> None:
        self._answer, self._timeline = answer, timeline
        self._keys = sorted({key for series in answer for key in series.tags})
        self._quantiles = sorted({quantile for series in answer for part in self._parts(series)
                                  for quantile in part.quantiles or ()})
        self._figures = _BUCKET if timeline else _SERIES
        self._standing = _STANDING + _VERDICT if answer.comparison else ()
        self._labels = ["name", *map(_tag_column, self._keys)]
        self._columns = [*self._labels, *_SPAN, *self._standing, *self._figures,
                         *map(_percentile, self._quantiles)]

    def _parts(self, series: "Statistics") -> "Sequence[Statistics | Bucket]":
        if self._timeline:
            return series.buckets or ()
        return (series,)

    def _values(self) -> Iterator[list[Any]]:
        for series in self._answer:
            labels = [series.name, *map(series.tags.get, self._keys)]
            standing = [getattr(series, name) for name in self._standing]
            for part in self._parts(series):
                span: Any = part if self._timeline else self._answer.coverage
                yield [*labels, span.start, span.end, *standing,
                       *[getattr(part, name) for name in self._figures],
                       *map((part.quantiles or {}).get, self._quantiles)]

    def rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self._columns, values)) for values in self._values()]

    def _dtype(self, column: str) -> str:
        """A column has its type even if the table is empty, or the figure is never known."""
        if column in self._labels:
            return "object"
        if column in _SPAN:
            return "datetime64[ns, UTC]"
        return "bool" if column in _VERDICT else "float64"

    def to_pandas(self) -> Any:
        try:
            pandas = importlib.import_module("pandas")
        except ImportError as error:
            raise ImportError(f"to_pandas needs pandas, and rows() does not: {error}") from error
        columns = list(zip(*self._values())) or [()] * len(self._columns)
        return pandas.DataFrame({name: pandas.Series(list(values), dtype=self._dtype(name))
                                 for name, values in zip(self._columns, columns)})
