// The view of one series, or one group, over time.

import {NO_SKETCHES, request} from './api.js';
import {drawChart} from './plot.js';
import {element, fill, showFigures, showGaps, showNote, tagElements} from './dom.js';
import {clock, coverage, statistic} from './format.js';
import {literal, splitTag, tagParameters, tagTexts} from './pattern.js';
import {linkTo, linkWith, setting, settings} from './route.js';
import {keepsHistory} from './status.js';
import {Table, statisticColumn} from './table.js';

const CANDIDATES = 20;
const FIGURES = {mean: 'Mean', stddev: 'Std dev', min: 'Min', max: 'Max', last: 'Last', count: 'Count'};

const section = document.getElementById('timeline');
const table = new Table(section.querySelector('.rows'), [
  {title: 'Time', cell: bucket => `${clock(bucket.from)} to ${clock(bucket.to)}`},
  statisticColumn('count', '.roomy'), statisticColumn('mean'), statisticColumn('stddev', '.roomy'),
  statisticColumn('min', '.wide'), statisticColumn('max', '.wide'),
]);
let shown = null;

/**
 * A query also matches series that have more tags. Where those fill the answer, it is asked again
 * with an empty pattern for each of their keys, which leaves them out.
 * @param {Array<Array>} query
 * @param {string[]} tags
 * @param {AbortSignal} signal
 * @returns {Promise<{answer: Object, found: (Object|undefined)}>}
 */
async function findExact(query, tags, signal) {
  const answer = await request('query', [...query, ['limit', CANDIDATES]], signal);
  const wanted = [...new Set(tags)].sort().join('\n');
  const found = answer.series.find(series => tagTexts(series).sort().join('\n') === wanted);
  const asked = query.filter(([key]) => key === 'tag').map(([, tag]) => splitTag(tag)[0]);
  const others = new Set(answer.series.flatMap(series => Object.keys(series.tags)));
  asked.forEach(key => others.delete(key));
  if (found || !answer.truncated || others.size === 0) return {answer, found};
  return findExact([...query, ...[...others].map(key => ['tag', `${key}=`])], tags, signal);
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<{answer: Object, found: (Object|undefined)}>}
 */
async function find(signal) {
  const tags = settings().getAll('tag');
  const query = [
    ['pattern', literal(setting('name'))], ['window', setting('window')], ['timeline', Number(keepsHistory())],
    NO_SKETCHES, ...tags.map(splitTag).map(([key, value]) => ['tag', `${key}=${literal(value)}`]),
  ];
  if (!setting('merge')) return findExact(query, tags, signal);
  const answer = await request('query', [...query, ...tagParameters(setting('only')), ['merge', 1]], signal);
  return {answer, found: answer.series[0]};
}

/** Draws the last answer, as a chart or a table. */
function draw() {
  if (!shown) return;
  const {answer, found} = shown, buckets = found.buckets || [], asTable = setting('as') === 'table';
  showFigures(section.querySelector('.figures'),
    Object.entries(FIGURES).map(([key, label]) => [label, statistic(found, key)]));
  const why = keepsHistory() ? 'no samples within the history' : 'no chart, as the cluster keeps no history';
  fill(section.querySelector('.caption'), coverage(answer), buckets.length ? '' : ` · ${why}`,
    found.stddev === null ? ' · a sender’s histogram has no standard deviation' : '',
    setting('merge') && ` · all series with these tags, merged ${setting('only')}`);
  section.querySelector('figure').hidden = buckets.length === 0;
  section.querySelectorAll('.canvas, .key').forEach(part => { part.hidden = asTable; });
  for (const [key, field] of [['band', 'stddev'], ['range', 'max']])
    if (buckets.every(bucket => bucket[field] === null)) section.querySelector(`.key.${key}`).hidden = true;
  section.querySelector('.rows').hidden = !asTable;
  if (asTable) table.show([...buckets].reverse());
  else if (buckets.length) drawChart(section.querySelector('canvas'), buckets, Date.parse(answer.window.to));
}

/** Shows what the URL says. */
function enter() {
  const asTable = setting('as') === 'table';
  fill(section.querySelector('h1'), element('bdi', setting('name')), ...tagElements(settings().getAll('tag')));
  section.querySelector('.button').href = linkTo('groups', {name: setting('name'), only: setting('only')});
  Object.assign(section.querySelector('.form'), {
    href: linkWith({as: asTable ? '' : 'table'}), textContent: asTable ? 'Show the chart' : 'Show as a table',
  });
  draw();
}

/**
 * @param {Object} answer That lacks the series.
 * @returns {string|HTMLElement}
 */
function explainAbsence(answer) {
  const lately = setting('window') && ` in the last ${setting('window')}`;
  if (answer.series.length === 0) return lately ? `This series has no samples${lately}.` : 'There is no such series.';
  const link = Object.assign(element('a', 'Show them merged'), {href: linkWith({merge: '1'})});
  return element('span', `Only series with more tags than these have samples${lately}. `, link);
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const result = await find(signal);
  shown = result.found ? result : null;
  showGaps(section, result.answer);
  showNote(section, shown ? '' : explainAbsence(result.answer));
  draw();
}

export const timeline = {section, tab: 'series', table, enter, load};
