// A program with OpenTelemetry's SDK for Node, which the environment sets up. Each line of its input
// is a list of [instrument, name, value, attributes]. It records those, exports, and prints a line.
/* eslint-env node */
const readline = require('readline');
const sdk = require('@opentelemetry/sdk-metrics');
const { OTLPMetricExporter } = require(`@opentelemetry/exporter-metrics-otlp-${process.argv[2]}`);

const exponential = { type: sdk.AggregationType.EXPONENTIAL_HISTOGRAM };
const provider = new sdk.MeterProvider({
  readers: [new sdk.PeriodicExportingMetricReader({
    exporter: new OTLPMetricExporter(), exportIntervalMillis: 3600000,
  })],
  views: [
    { instrumentName: '*.exponential', aggregation: exponential },
    { instrumentName: '*.bare', aggregation: { ...exponential, options: { recordMinMax: false } } },
  ],
});
const meter = provider.getMeter('sender');
const observed = new Map();

const observe = (name, value) => {
  if (!observed.has(name))
    meter.createObservableCounter(name).addCallback((result) => result.observe(observed.get(name)));
  observed.set(name, value);
};

const record = {
  counter: (name, value, attributes) => meter.createCounter(name).add(value, attributes),
  level: (name, value, attributes) => meter.createUpDownCounter(name).add(value, attributes),
  gauge: (name, value, attributes) => meter.createGauge(name).record(value, attributes),
  histogram: (name, value, attributes) => meter.createHistogram(name).record(value, attributes),
  observed: observe,
};

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    for (const [instrument, ...measurement] of JSON.parse(line)) record[instrument](...measurement);
    await provider.forceFlush();
    console.log('exported');
  }
  await provider.shutdown();
})();
