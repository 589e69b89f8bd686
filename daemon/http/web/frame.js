// What surrounds every view: coverage, warnings, the choice of window and the theme.

import {fill, showChoice} from './dom.js';
import {clock, counted, duration, epochName, figure} from './format.js';
import {setting} from './route.js';
import {hasEpoch, lastStatus} from './status.js';

const WINDOW_SECONDS = {
  '10s': 10, '1m': 60, '5m': 300, '15m': 900, '1h': 3600, '6h': 21600, '24h': 86400, '7d': 604800,
};
const NAMED_NODES = 5;
const NO_JOB_YET = 'This node has not joined a job yet, so it knows no series.';

export const prefersDark = matchMedia('(prefers-color-scheme: dark)');
let answeredAt = null;

/** Applies the URL's theme, or else the system's. */
export function showTheme() {
  document.documentElement.dataset.theme = setting('theme') || (prefersDark.matches ? 'dark' : 'light');
}

/** @param {Element} section Gets the windows that the cluster's history covers. */
export function showWindows(section) {
  const group = section.querySelector('.windows'), status = lastStatus(), chosen = setting('window');
  if (!group || !status) return;
  const windows = Object.keys(WINDOW_SECONDS).filter(name => WINDOW_SECONDS[name] <= status.history_seconds);
  if (chosen && !windows.includes(chosen)) windows.push(chosen);
  showChoice(group, 'window', [...windows.map(name => [name, name]), ['', 'All']], chosen);
}

/**
 * @param {string} tone
 * @param {string} word
 * @param {string} warning
 */
function showState(tone, word, warning) {
  const pulse = document.getElementById('pulse'), alert = document.getElementById('alert');
  document.body.classList.toggle('lost', tone === 'bad');
  pulse.className = `state ${tone}`;
  fill(pulse, word);
  alert.hidden = !warning;
  fill(alert, warning);
}

/**
 * @param {Object} status
 * @returns {string[]} A sentence for each.
 */
function troublesOf({stale, absent, late, tree, series_cost: cost, max_series: maxSeries, top_names: topNames}) {
  const failing = tree.filter(node => node.disk_failing).map(node => node.name);
  const listed = names => `${names.slice(0, NAMED_NODES).join(', ')}${names.length > NAMED_NODES ? ' and more' : ''}`;
  return [
    stale && 'Rounds have stopped arriving, so these figures are stale.',
    absent.length > 0 && `${counted(absent.length, 'node')} absent: ${listed(absent)}.`,
    late.length > 0 && `${counted(late.length, 'node')} late: ${listed(late)}.`,
    failing.length > 0 && `The disk is failing on ${listed(failing)}.`,
    cost >= maxSeries && `The cluster is at its limit of ${figure(maxSeries)} series, and refuses new ones.`,
    cost < maxSeries && topNames.length > 0 &&
      `The cluster is near its limit of ${figure(maxSeries)} series, and refuses new ones for names that hold many.`,
  ].filter(Boolean);
}

/**
 * @param {Object} status
 * @returns {string}
 */
function warningOf(status) {
  const troubles = hasEpoch(status) ? troublesOf(status) : [NO_JOB_YET];
  return [...troubles, ...status.warnings.map(warning => `Warning: ${warning.replace(/\.?$/, '.')}`)].join(' ');
}

/** @param {Object} status */
export function showCoverage(status) {
  const {nodes, stale, epoch, age_seconds: seconds} = status, warning = warningOf(status);
  const age = seconds < 1 ? `${seconds.toFixed(1)} s` : duration(seconds);
  answeredAt = Date.now();
  showState(warning ? 'warn' : 'good', stale ? 'Stale' : 'Live', warning);
  fill(document.getElementById('cluster'), status.cluster);
  fill(document.getElementById('covers'), !hasEpoch(status) ? 'no job yet'
    : `${figure(nodes.reporting)} of ${counted(nodes.expected, 'node')} · ${epochName(epoch)} · ${age} old`);
}

/** @param {Error} error Why the status did not come. */
export function showLost(error) {
  const since = answeredAt ? ` These figures are from ${clock(answeredAt)}.` : '';
  const cause = error.status ? `${location.host} refuses: ${error.message}.`
    : `The connection to ${location.host} is lost.`;
  showState('bad', 'Disconnected', `${cause}${since} Trying again.`);
  fill(document.getElementById('covers'));
}

/** Says that nothing is coming until a token does. */
export function showLocked() {
  showState('warn', 'Locked', '');
  fill(document.getElementById('covers'));
}
