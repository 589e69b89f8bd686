// The view of one name's groups side by side, with those that stand out marked.

import {NO_SKETCHES, request} from './api.js';
import {element, fill, showChoice, showGaps, showNote, tagElements} from './dom.js';
import {counted, coverage, figure, percent, signed} from './format.js';
import {literal, tagParameters, tagTexts} from './pattern.js';
import {linkTo, setting} from './route.js';
import {Table, statisticColumn, statisticTitle} from './table.js';

// The tags to group by are those of this many series.
const SAMPLED_SERIES = 500;
const NAMED_IN_VERDICT = 3;
// The settings of the URL that go to the node as they are.
const SETTINGS = ['stat', 'direction', 'min_effect', 'window'];
const COLLATOR = new Intl.Collator('en', {numeric: true});
const DIRECTIONS = [['', 'High or low'], ['high', 'High'], ['low', 'Low']];

const section = document.getElementById('groups');
let keys = [];
let compared = 'mean'; // the statistic of the last answer
let scale = {low: 0, high: 0, median: 0, step: 0};

/**
 * @param {Object} group
 * @returns {string[]} Its tags, less the type, which all groups share.
 */
function label(group) {
  return tagTexts(group).filter(tag => !tag.startsWith('metric_type=') || setting('by').includes('metric_type'));
}

/**
 * @param {Object} group
 * @returns {{low: number, high: number}} The band around its value. Only a mean with a stddev has one.
 */
function band({value, stddev}) {
  const reach = compared === 'mean' && stddev !== null ? stddev : 0;
  return {low: value - reach, high: value + reach};
}

/**
 * @param {Object} group
 * @returns {HTMLElement}
 */
function drawSpread(group) {
  const drawing = element('div.spread', element('i.median'), element('i.band'), element('i.value'));
  const width = scale.high - scale.low;
  for (const [name, value] of Object.entries({value: group.value, ...band(group), median: scale.median}))
    drawing.style.setProperty(`--${name}`, `${width > 0 ? 100 * (value - scale.low) / width : 50}%`);
  return drawing;
}

/**
 * @param {Object} group
 * @returns {HTMLElement[]} Its verdict, unless it is a usual group.
 */
function mark({odd, slight, apart}) {
  if (odd) return [element('span.state.warn', 'Odd')];
  return slight || apart ? [element('span.state', slight ? 'Slight' : 'Apart')] : [];
}

const table = new Table(section.querySelector('.rows'), [
  {
    title: 'Group',
    cell: group => [...mark(group), ...tagElements(label(group))],
    link: group => linkTo('timeline', {name: group.name, tag: tagTexts(group), only: setting('only'), merge: '1'}),
  },
  {title: 'Spread', kind: '.drawing', cell: drawSpread},
  {
    ...statisticColumn('value'),
    get title() { return statisticTitle(compared); },
    cell: group => figure(group.value, scale.step),
  },
  {...statisticColumn('stddev', '.wide'), isOff: () => compared !== 'mean'},
  statisticColumn('count', '.wide'),
  {title: 'Score', kind: '.number.roomy', sort: 'score', cell: group => signed(group.score)},
], group => group.odd ? 'odd' : '');

/**
 * @param {Object[]} series
 * @returns {string[]} Their tags' keys, the likeliest first: `node`, then those with most values.
 */
function rankKeys(series) {
  const values = new Map();
  for (const [key, value] of series.flatMap(one => Object.entries(one.tags)))
    values.set(key, (values.get(key) || new Set()).add(value));
  const weight = key => key === 'node' ? SAMPLED_SERIES + 1 : values.get(key).size;
  return [...values.keys()].filter(key => key !== 'metric_type').sort((a, b) => weight(b) - weight(a));
}

/**
 * @param {Object} answer A comparison of two groups.
 * @returns {string[]} The headline's kind, the headline and the detail.
 */
function judgePair({series: groups, comparison: {difference: {size, beyond_noise: beyondNoise}}}) {
  if (size === 0) return ['b', `The two groups have the same ${compared}`, `It is ${figure(groups[0].value)}.`];
  const [low, high] = [...groups].sort((a, b) => a.value - b.value), share = size / Math.abs(low.value);
  const headline = `${label(high).join(' ')} is higher by ${figure(size)}${share < 1e4 ? ` (${percent(share)})` : ''}`;
  if (beyondNoise === null) return ['b', headline, 'There are too few samples to tell noise.'];
  return ['b', headline, `That is ${beyondNoise ? 'beyond' : 'within'} noise.`];
}

/**
 * @param {Object} answer A comparison of three groups or more.
 * @returns {string[]} The headline's kind, the headline and the details.
 */
function judgeMany({series: groups, comparison}) {
  const odd = groups.filter(group => group.odd), median = figure(comparison.median, scale.step);
  const populations = comparison.populations > 1 && `${comparison.populations === 2 ? 'Two' : 'Three'} populations`;
  const apart = `${figure(comparison.apart_groups)} of ${figure(comparison.groups)} groups stand apart from the rest.`;
  const slight = comparison.slight_groups > 0 && `${counted(comparison.slight_groups, 'group')} ` +
    `${comparison.slight_groups === 1 ? 'differs' : 'differ'} by less than ${percent(comparison.min_effect)}.`;
  if (odd.length === 0 && populations) return ['b', populations, apart, slight];
  if (odd.length === 0)
    return ['b.state.good', 'No group stands out', `Their median ${compared} is ${median}.`, slight];
  const excused = [populations && `${populations}: ${apart}`, slight];
  const names = odd.slice(0, NAMED_IN_VERDICT).map(group => label(group).join(' ')).join(', ');
  if (odd.length > 1) {
    const more = odd.length > NAMED_IN_VERDICT ? ` and ${figure(odd.length - NAMED_IN_VERDICT)} more` : '';
    return ['b.state.warn', `${names}${more} stand out`, `The median ${compared} is ${median}.`, ...excused];
  }
  return ['b.state.warn', `${names} stands out`,
    `Its ${compared} is ${figure(odd[0].value, scale.step)}, ` +
      `${odd[0].score > 0 ? 'above' : 'below'} the median of ${median}.`,
    ...excused];
}

/**
 * @param {Object} answer
 * @returns {HTMLElement[]}
 */
function verdict(answer) {
  const say = (kind, headline, ...details) =>
    [element(kind, headline), element('span.muted', details.filter(Boolean).join(' '))];
  if (answer.comparison.difference) return say(...judgePair(answer));
  if (answer.comparison.too_few) return say('b', 'Too few groups to tell', 'It takes three for one to stand out.');
  return say(...judgeMany(answer));
}

/**
 * @param {Object[]} groups The most unusual first, which among the usual changes with every answer.
 * @returns {Object[]} The odd ones as they were, then the rest by their tags.
 */
function steadyOrder(groups) {
  const usual = groups.filter(group => !group.odd).map(group => ({group, text: label(group).join(' ')}));
  usual.sort((a, b) => COLLATOR.compare(a.text, b.text));
  return [...groups.filter(group => group.odd), ...usual.map(({group}) => group)];
}

/** @param {Object} answer */
function draw(answer) {
  const {series: groups, comparison} = answer;
  compared = comparison.stat;
  const low = groups.reduce((least, group) => Math.min(least, band(group).low), Infinity);
  const high = groups.reduce((most, group) => Math.max(most, band(group).high), -Infinity);
  scale = {low, high, median: comparison.median, step: high - low};
  fill(section.querySelector('.verdict'), ...verdict(answer));
  const leftOut = comparison.left_out ? `, without ${counted(comparison.left_out, 'series')} lacking the tag` : '';
  const unknown = comparison.unknown_groups ? `, and ${figure(comparison.unknown_groups)} with no ${compared}` : '';
  const mean = groups.some(group => group.stddev !== null) ? 'mean ± 1 standard deviation' : 'mean';
  const shown = {mean, rate: 'sum per second', count_rate: 'count per second'};
  fill(section.querySelector('.caption'), `${counted(groups.length, 'group')}${unknown}${leftOut} · ` +
    `${shown[compared] || compared}, and the median dashed · ${coverage(answer)}`);
  table.show(steadyOrder(groups));
}

/** @returns {string} */
function groupBy() {
  return setting('by') || keys[0] || '';
}

/** Shows what the URL says. */
function enter() {
  const by = groupBy(), offered = by && !keys.includes(by) ? [...keys, by] : keys;
  fill(section.querySelector('h1'), setting('name'));
  showChoice(section.querySelector('.by'), 'by', offered.map(key => [key, key]), by);
  showChoice(section.querySelector('.direction'), 'direction', DIRECTIONS, setting('direction'));
}

/**
 * @param {AbortSignal} signal
 * @param {boolean} isFirst
 */
async function load(signal, isFirst) {
  const selection = [['pattern', literal(setting('name'))], ...tagParameters(setting('only'))];
  const lately = setting('window') && ` and samples in the last ${setting('window')}`;
  let none = `No series of this name has such tags${lately}.`;
  if (isFirst || keys.length === 0) {
    const {series} = await request('query', [...selection, NO_SKETCHES, ['limit', SAMPLED_SERIES]], signal);
    keys = rankKeys(series);
    enter();
    if (series.length > 0 && !groupBy()) none = 'This name has no tags to group by.';
  }
  const answer = groupBy() && await request('compare',
    [...selection, NO_SKETCHES, ['by', groupBy()], ...SETTINGS.map(key => [key, setting(key)])], signal);
  const hasGroups = answer && answer.series.length > 0;
  showGaps(section, answer || null);
  showNote(section, hasGroups ? '' : none);
  if (hasGroups) draw(answer);
}

export const groups = {section, tab: 'compare', table, enter, load};
