"""The requests that OTLP's two fuzzers start from."""

import json
import re
import subprocess
from pathlib import Path

PROTO = Path(__file__).resolve().parents[2] / "daemon/otlp/otlp.proto"

PLAIN = [{"string_value": "v"}, {"int_value": -1}, {"bool_value": True}, {"double_value": 0.5}, {}]
ATTRIBUTES = [{"key": f"k{i}", "value": value}
              for i, value in enumerate([*PLAIN, {"array_value": {"values": PLAIN}}])]
RESOURCE = [{"key": "service.name", "value": PLAIN[0]}, {"key": "process.pid", "value": PLAIN[1]},
            {"key": "k0", "value": {"kvlist_value": {}}}, {"key": "k1", "value": PLAIN[2]}]


def point(second, **rest):
    """The fuzzers' node began at second 1000, and it is now second 2000."""
    return {"start_time_unix_nano": 1800 * 10**9, "time_unix_nano": second * 10**9, **rest}


def exponential(second, scale, counts):
    side = {"offset": -2, "bucket_counts": counts}
    return point(second, count=2 * sum(counts) + 1, sum=1.5, min=-9, max=9, scale=scale,
                 zero_count=1, zero_threshold=0, positive=side, negative=side)


NUMBERS = [point(1900, as_int=5), point(1950, as_double=7.5), point(1960, flags=1),
           {"as_int": 1, "attributes": ATTRIBUTES}]
COUNTS = [point(1900, count=2, sum=3), point(2000, count=4, sum=9)]
BUCKETS = [exponential(1900, 12, [1, 0, 2]), exponential(1950, 3, [0, 3, 2, 1]),
           exponential(1960, -2, [1, 4, 2, 1])]
DATA = [{"gauge": {"data_points": NUMBERS}}, {"summary": {"data_points": COUNTS}},
        {"exponential_histogram": {"data_points": [exponential(1900, 8, [1] * 2100)],
                                   "aggregation_temporality": 1}}]
DATA += [{kind: {"data_points": points, "aggregation_temporality": temporality, **rest}}
         for kind, points, rest in (("sum", NUMBERS, {"is_monotonic": True}),
                                    ("histogram", COUNTS, {}),
                                    ("exponential_histogram", BUCKETS, {}))
         for temporality in (1, 2)]
REQUESTS = [{"resource_metrics": [{"resource": {"attributes": RESOURCE}, "scope_metrics": [
    {"scope": {"name": "s", "version": "1"}, "metrics": [{"name": "m", **data}]}]}]}
    for data in DATA]


def in_json():
    def camel(text):
        return re.sub(r"_(\w)", lambda found: found[1].upper(), text)

    texts = [json.dumps(request, separators=(",", ":")) for request in REQUESTS]
    texts += [re.sub(r"(?<=: )(-?[\d.]+)", r'"\1"', camel(json.dumps(request)))
              for request in REQUESTS]
    return [text.encode() for text in texts]


def in_protobuf():
    """Without the quotes of its names, JSON is protobuf's text format."""
    texts = [re.sub(r'"(\w+)":', r"\1:", json.dumps(request))[1:-1] for request in REQUESTS]
    return [subprocess.run(["protoc", "--encode=otlp.Request", PROTO.name], cwd=PROTO.parent,
                           input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
            for text in texts]


def words():
    names = sorted(set(re.findall(r"(\w+) = \d", PROTO.read_text())))
    others = ["null", "NaN", "Infinity", "1e308", "18446744073709551615", "2147483647", "\\\\u0000"]
    return "".join(f'"{word}"\n' for word in names + others)
