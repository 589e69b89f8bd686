"""Histograms as an OpenTelemetry SDK counts them, sent as OTLP's JSON."""

import json
import math
from collections import Counter
from typing import Any, Iterable, Sequence

from harness import Node
from web import request

DELTA, CUMULATIVE = 1, 2


def point(values: Sequence[float], scale: int | None = None, extremes: bool = False,
          unix_ms: int = 0, **tags: str) -> dict[str, Any]:
    """With a `scale` it is exponential, and the values must be above 0."""
    made: dict[str, Any] = {
        "count": len(values), "sum": math.fsum(values), "timeUnixNano": str(unix_ms * 10**6),
        "attributes": [{"key": key, "value": {"stringValue": text}} for key, text in tags.items()]}
    if extremes:
        made |= {"min": min(values), "max": max(values)}
    if scale is not None:
        counts = Counter(math.ceil(math.log2(value) * 2**scale) - 1 for value in values)
        made |= {"scale": scale, "positive": {
            "offset": min(counts),
            "bucketCounts": [counts[index] for index in range(min(counts), max(counts) + 1)]}}
    return made


def send(node: Node, name: str, points: Iterable[dict[str, Any]], temporality: int = DELTA) -> None:
    metrics = [{"name": name, "exponentialHistogram" if "scale" in one else "histogram":
                {"dataPoints": [one], "aggregationTemporality": temporality}} for one in points]
    body = json.dumps({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]})
    answer = request(node, "POST", "/v1/metrics", body, {"Content-Type": "application/json"})
    assert (answer.status, answer.json) == (200, {})
