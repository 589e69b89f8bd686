"""As sender.js, with the SDK for Python."""

import functools
import json
import sys

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import (ExplicitBucketHistogramAggregation,
                                            ExponentialBucketHistogramAggregation, View)

provider = MeterProvider(
    [PeriodicExportingMetricReader(OTLPMetricExporter(), export_interval_millis=3600000)],
    views=[View(instrument_name="*.exponential",
                aggregation=ExponentialBucketHistogramAggregation()),
           View(instrument_name="*.bare",
                aggregation=ExplicitBucketHistogramAggregation(record_min_max=False))])
meter = provider.get_meter("sender")
observed = {}


@functools.cache
def recorder(instrument, name):
    if instrument == "observed":
        meter.create_observable_counter(name, [lambda _: [Observation(observed[name])]])
        return lambda value, _: observed.update({name: value})
    create, method = {"counter": ("counter", "add"), "level": ("up_down_counter", "add"),
                      "gauge": ("gauge", "set"), "histogram": ("histogram", "record")}[instrument]
    return getattr(getattr(meter, f"create_{create}")(name), method)


for line in sys.stdin:
    for instrument, name, value, attributes in json.loads(line):
        hashable = {key: tuple(item) if isinstance(item, list) else item
                    for key, item in attributes.items()}
        recorder(instrument, name)(value, hashable)
    provider.force_flush(60000)
    print("exported", flush=True)
provider.shutdown()
