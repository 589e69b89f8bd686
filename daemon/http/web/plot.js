// Draws buckets with Chart.js: the mean, a band of one standard deviation, and min and max.

/* global Chart */

import {clock, figure, statistic} from './format.js';

const TICK_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];
const TICK_SPACING_EM = 8;

/**
 * A bucket is a point at its middle. A line through adjacent buckets reaches to their outer ends,
 * and a pause is a gap.
 * @param {Object[]} buckets
 * @returns {Array<{x: number, bucket: ?Object, isMiddle: (boolean|undefined)}>}
 */
function places(buckets) {
  return buckets.flatMap((bucket, i) => {
    const from = Date.parse(bucket.from), to = Date.parse(bucket.to);
    const begins = i === 0 || buckets[i - 1].to !== bucket.from;
    const ends = i === buckets.length - 1 || buckets[i + 1].from !== bucket.to;
    return [
      ...begins ? [{x: from, bucket: null}, {x: from, bucket}] : [],
      {x: (from + to) / 2, bucket, isMiddle: true},
      ...ends ? [{x: to, bucket}] : [],
    ];
  }).slice(1);
}

/**
 * Puts ticks at round times of the local clock.
 * @param {Object} axis
 */
function placeTimeTicks(axis) {
  const maxTicks = Math.max(2, axis.chart.width / (TICK_SPACING_EM * Chart.defaults.font.size));
  const least = (axis.max - axis.min) / 1000 / maxTicks;
  const stepMs = 1000 * (TICK_SECONDS.find(step => step >= least) || 86400 * Math.ceil(least / 86400));
  const zoneMs = new Date(axis.min).getTimezoneOffset() * 60000;
  axis.ticks = [];
  for (let value = Math.ceil((axis.min - zoneMs) / stepMs) * stepMs + zoneMs; value <= axis.max; value += stepMs)
    axis.ticks.push({value});
}

/**
 * @param {number} value
 * @param {number} index
 * @param {Array<{value: number}>} ticks
 * @returns {string} With the digits that tell it from its neighbours.
 */
function valueLabel(value, index, ticks) {
  const step = ticks.length > 1 ? Math.abs(ticks[1].value - ticks[0].value) : 0;
  return figure(value, step).replace(/(\.\d*[1-9])0+(?=e|$)|\.0+(?=e|$)/, '$1');
}

/**
 * @param {Object[]} buckets
 * @param {function(string): string} colour
 * @returns {Object[]}
 */
function datasets(buckets, colour) {
  const points = places(buckets);
  const line = (value, style) => ({
    data: points.map(point => ({...point, y: point.bucket && value(point.bucket)})),
    pointRadius: 0, pointHoverRadius: 0, ...style,
  });
  const edge = side => ({mean, stddev}) => stddev === null ? null : mean + side * stddev;
  const extreme = {borderColor: colour('muted'), borderWidth: 1.5, borderDash: [2, 4]};
  return [
    line(bucket => bucket.mean, {
      borderColor: colour('accent'), backgroundColor: colour('accent'), borderWidth: 2.5, pointHoverRadius: 5,
      pointRadius: points.map(point => point.isMiddle ? 2 : 0),
    }),
    line(bucket => bucket.max, extreme),
    line(bucket => bucket.min, extreme),
    line(edge(1), {borderWidth: 0, backgroundColor: colour('band'), fill: '+1'}),
    line(edge(-1), {borderWidth: 0}),
  ];
}

/**
 * @param {number} fromMs
 * @param {number} toMs
 * @param {function(string): string} colour
 * @returns {Object}
 */
function options(fromMs, toMs, colour) {
  const grid = {color: colour('line'), drawBorder: false, drawTicks: false};
  const ticks = {color: colour('muted'), padding: 10, maxRotation: 0};
  const timeLabel = (value, index, all) => clock(value, all.some(tick => tick.value % 60000));
  return {
    animation: false,
    maintainAspectRatio: false,
    interaction: {mode: 'nearest', axis: 'x', intersect: false},
    scales: {
      x: {
        type: 'linear', min: fromMs, max: toMs, afterBuildTicks: placeTimeTicks,
        grid: {...grid, display: false}, ticks: {...ticks, callback: timeLabel},
      },
      y: {grid, ticks: {...ticks, maxTicksLimit: 7, callback: valueLabel}},
    },
    plugins: {
      legend: {display: false},
      tooltip: {
        backgroundColor: colour('text'), titleColor: colour('card'), bodyColor: colour('card'),
        displayColors: false, padding: 10,
        filter: item => item.datasetIndex === 0 && item.raw.bucket,
        callbacks: {
          title: items => items.map(({raw: {bucket}}) => `${clock(bucket.from)} to ${clock(bucket.to)}`),
          label: ({raw}) =>
            ['mean', 'stddev', 'min', 'max', 'count'].map(key => `${key} ${statistic(raw.bucket, key)}`),
        },
      },
    },
  };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Object[]} buckets At least one, the oldest first.
 * @param {number} toMs Where the time axis ends.
 */
export function drawChart(canvas, buckets, toMs) {
  const style = getComputedStyle(canvas), colour = name => style.getPropertyValue(`--${name}`).trim();
  Object.assign(Chart.defaults.font, {family: style.fontFamily, size: 0.87 * parseFloat(style.fontSize)});
  const chart = Chart.getChart(canvas) || new Chart(canvas, {type: 'line', options: {maintainAspectRatio: false}});
  chart.data.datasets = datasets(buckets, colour);
  chart.options = options(Date.parse(buckets[0].from), toMs, colour);
  chart.update();
}
