// The view of the tree, with each node's health and ingest rate.

import {element, fill, showFigures, showNote} from './dom.js';
import {duration, figure, rate} from './format.js';
import {hasEpoch, ingestRate, lastStatus} from './status.js';
import {Table} from './table.js';

const section = document.getElementById('nodes');

/**
 * @param {Object[]} tree
 * @returns {Object[]} Each parent before its children, and the absent last. `limbs` says, for each
 *     step down to a node, whether a sibling follows.
 */
function inTreeOrder(tree) {
  const children = new Map(tree.map(node => [node.rank, []])).set(null, []);
  tree.filter(node => node.present).forEach(node => children.get(node.parent).push(node));
  const descend = (node, limbs) => [{...node, limbs}, ...children.get(node.rank)
    .flatMap((child, i, all) => descend(child, [...limbs, i < all.length - 1]))];
  return [...children.get(null), ...tree.filter(node => !node.present)].flatMap(node => descend(node, []));
}

/**
 * @param {Object} node
 * @returns {HTMLElement[]}
 */
function drawName({name, voter, limbs}) {
  const drawn = limbs.map((follows, i) =>
    element(`i.limb${follows ? '.through' : ''}${i === limbs.length - 1 ? '.turn' : ''}`));
  const notes = [voter && 'voter', name === lastStatus().node && 'this node'].filter(Boolean);
  return [...drawn, element('b', name), ' ', element('span.tag.muted.roomy', notes.join(', '))];
}

/**
 * @param {Object} node
 * @returns {HTMLElement}
 */
function drawHealth(node) {
  if (!hasEpoch(lastStatus())) return element('span.state.warn', 'Unknown');
  if (!node.present) return element('span.state.bad', 'Absent');
  if (node.disk_failing) return element('span.state.bad', 'Disk failing');
  if (node.late) return element('span.state.warn', 'Late');
  // While no round ends, nothing is heard of the others.
  if (lastStatus().stale || document.body.classList.contains('lost')) return element('span.state.warn', 'Unknown');
  return element('span.state.good', 'Reporting');
}

/**
 * @param {Object} node
 * @returns {HTMLElement}
 */
function drawShare({share}) {
  const bar = element('div.bar');
  bar.style.setProperty('--share', `${100 * share}%`);
  return bar;
}

const ifPresent = cell => node => node.present ? cell(node) : '';
const table = new Table(section.querySelector('.rows'), [
  {title: 'Node', cell: drawName},
  {title: 'Health', kind: '.word', cell: drawHealth},
  {title: 'Store', kind: '.word.wide', cell: ifPresent(node =>
    node.keeper ? 'Disk, keeper' : node.durable ? 'Disk' : 'Memory only')},
  {title: 'Ingest', kind: '.number', cell: ifPresent(node => rate(node.rate))},
  {title: 'Against the busiest', kind: '.share.wide', cell: drawShare},
  {title: 'Samples', kind: '.number.roomy', cell: ifPresent(node => figure(node.samples))},
  {title: 'Refused', kind: '.number.roomy', cell: ifPresent(node => figure(node.refused))},
]);

/** Draws the last status. */
function draw() {
  const status = lastStatus();
  if (!status) return;
  const rows = inTreeOrder(status.tree).map(node => ({...node, rate: ingestRate(node.name)}));
  const rates = rows.map(node => node.rate).filter(value => value !== null), busiest = Math.max(0, ...rates);
  showNote(section, '');
  const known = text => hasEpoch(status) ? text : figure(null);
  showFigures(section.querySelector('.figures'), [
    ['Nodes', known(`${figure(status.nodes.reporting)} of ${figure(status.nodes.expected)}`)],
    ['Ingest', rate(rates.length ? rates.reduce((sum, value) => sum + value) : null)],
    ['Series', known(figure(status.series))],
    ['Last round', known(duration(status.round_seconds))],
    ['Uptime', duration(status.uptime_seconds)],
  ]);
  const refusals = Object.entries(status.refused).map(([reason, count]) => `${figure(count)} ${reason}`);
  fill(section.querySelector('.caption'), [
    `${status.node} runs Welford ${status.version} with the ${status.fold} fold`,
    `a round every ${duration(status.interval_seconds)}`,
    `at most ${figure(status.max_series)} series`,
    refusals.length > 0 && `it has refused ${refusals.join(', ')}`,
    status.store.error,
  ].filter(Boolean).join(' · '));
  table.show(rows.map(node => ({...node, share: node.rate / busiest || 0})));
}

export const nodes = {section, tab: 'nodes', enter: draw};
