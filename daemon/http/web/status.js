// The node's last status, and each node's ingest rate, which comes from those before it.

import {restartsOf} from './format.js';

const RATE_SPAN_MS = 5000;
const RATE_SPAN_ROUNDS = 3;

let latest = null;
let readings = [];

/** @returns {?Object} Null until one has come. */
export function lastStatus() {
  return latest;
}

/** @returns {boolean} */
export function keepsHistory() {
  return latest !== null && latest.history_seconds > 0;
}

/**
 * @param {Object} status
 * @returns {boolean} False if the node has not been in a job yet, and so knows nothing of the cluster.
 */
export function hasEpoch({epoch, nodes}) {
  return epoch > 0 || nodes.reporting > 0;
}

/**
 * @param {Object} status
 * @returns {boolean} Whether the node, or only its job, has restarted since the last status.
 */
export function isOfNewJob(status) {
  return latest !== null && (status.uptime_seconds < latest.uptime_seconds ||
    restartsOf(status.epoch) !== restartsOf(latest.epoch) || hasEpoch(status) !== hasEpoch(latest));
}

/** @param {Object} status */
export function recordStatus(status) {
  // In a new job, any node may count from zero.
  if (isOfNewJob(status)) readings = [];
  latest = status;
  // The counts are those of the last round, so that is their time, on the node's own clock.
  const atMs = 1000 * (status.uptime_seconds - status.age_seconds);
  const spanMs = Math.max(RATE_SPAN_MS, 1000 * RATE_SPAN_ROUNDS * status.interval_seconds);
  readings.push({atMs, samples: new Map(status.tree.map(node => [node.name, node.samples]))});
  readings = readings.filter((reading, i) => i >= readings.length - 2 || atMs - reading.atMs <= spanMs);
}

/**
 * @param {string} name Of a node.
 * @returns {?number} Samples a second; null until two rounds have been seen, and while none ends.
 */
export function ingestRate(name) {
  const first = readings[0], last = readings[readings.length - 1];
  const seconds = (last.atMs - first.atMs) / 1000, samples = last.samples.get(name) - first.samples.get(name);
  return !latest.stale && seconds > latest.interval_seconds / 2 && samples >= 0 ? samples / seconds : null;
}
