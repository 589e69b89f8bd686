// A table of any length, with elements only for the rows in view.

import {element, fill, resize, setAttribute} from './dom.js';
import {statistic} from './format.js';
import {linkWith, setting} from './route.js';

// Browsers cap an element's height. A longer table moves more than a row for a row's scroll.
const MAX_HEIGHT_PX = 8e6;
const MIN_NAME_SHARE = 0.2;

/**
 * @typedef {Object} Column
 * @property {string} title
 * @property {string} [kind] Its classes, each after a dot.
 * @property {function(Object): (Node|string|Array)} cell
 * @property {function(Object): string} [link]
 * @property {string} [sort] Its name in the URL, and the field of a row to sort by.
 * @property {function(): boolean} [isOff] Whether to leave it out for the rows that are shown.
 */

/**
 * @param {string} key A statistic's name, such as last_sum.
 * @returns {string}
 */
export function statisticTitle(key) {
  return key === 'stddev' ? 'Std dev' : key[0].toUpperCase() + key.slice(1).replace('_', ' ');
}

/**
 * @param {string} key
 * @param {string} [kind]
 * @returns {Column}
 */
export function statisticColumn(key, kind = '') {
  return {title: statisticTitle(key), kind: `.number${kind}`, sort: key, cell: row => statistic(row, key)};
}

/**
 * @param {Object[]} rows In the node's order, which is by name.
 * @param {string} order A field, after a minus for descending.
 * @returns {Object[]} Rows without the field come last.
 */
function sorted(rows, order) {
  const key = order.replace(/^-/, ''), sign = key === order ? 1 : -1;
  if (key === 'name' || !key) return sign > 0 ? rows : [...rows].reverse();
  const values = Float64Array.from(rows, row => row[key] === null ? Number.MAX_VALUE : sign * row[key]);
  return [...rows.keys()].sort((a, b) => values[a] - values[b]).map(i => rows[i]);
}

/** Sorts as the URL says. The arrow keys move through its links. */
export class Table {
  /**
   * @param {HTMLElement} host
   * @param {Column[]} columns
   * @param {function(Object): string} [classOf] A row's class.
   */
  constructor(host, columns, classOf = () => '') {
    Object.assign(this, {columns, classOf, given: [], rows: [], order: '', first: 0, cursor: 0, fit: 1});
    this.head = element('tr', ...columns.map(({title, kind = '', sort}) =>
      element(`th${kind}`, sort ? element('a', title) : title)));
    this.body = element('tbody');
    this.table = element('table', element('thead', this.head), this.body);
    this.table.setAttribute('aria-label', host.getAttribute('aria-label'));
    host.removeAttribute('aria-label');
    this.pane = element('div.pane', this.table);
    this.scroller = element('div.scroller', element('div', this.pane));
    host.append(this.scroller);

    this.scroller.addEventListener('scroll', () => this.draw());
    this.body.addEventListener('keydown', event => this.onKey(event));
    this.body.addEventListener('focusin', ({target}) => {
      this.cursor = this.first + target.closest('tr').sectionRowIndex;
    });
    new ResizeObserver(() => this.draw()).observe(host);
  }

  /** @param {Object[]} [rows] By default, those that it has. */
  show(rows = this.given) {
    const order = setting('sort');
    if (order !== this.order) this.rewind();
    if (order !== this.order || rows !== this.given) this.rows = sorted(rows, order);
    Object.assign(this, {given: rows, order});
    this.table.setAttribute('aria-rowcount', rows.length + 1);
    this.drawHead();
    this.draw();
  }

  /** Goes back to the top, for other rows. */
  rewind() {
    this.scroller.scrollTop = this.cursor = 0;
    this.mustRewind = this.scroller.clientHeight === 0; // a hidden element does not scroll
    this.forgetWidths();
  }

  /** Lets the columns narrow again. While the same rows are in view they only widen, to hold still. */
  forgetWidths() {
    for (const heading of this.head.cells) heading.style.removeProperty('--digits');
  }

  /** Long figures are never cut, so the last optional columns make way for them and for the names. */
  dropColumns() {
    const headings = [...this.head.cells];
    const hide = (heading, hidden) => {
      for (const line of this.table.rows) line.cells[heading.cellIndex].hidden = hidden;
    };
    this.columns.forEach(({isOff}, i) => hide(headings[i], Boolean(isOff && isOff())));
    for (const heading of headings.filter(one => one.matches('.wide, .roomy')).reverse())
      if (headings[0].offsetWidth < MIN_NAME_SHARE * this.pane.offsetWidth) hide(heading, true);
  }

  /** Points each heading at the order that it would choose: figures start with the largest. */
  drawHead() {
    const order = this.order || 'name';
    this.columns.forEach(({title, sort}, i) => {
      if (!sort) return;
      const [usual, other] = sort === 'name' ? [sort, `-${sort}`] : [`-${sort}`, sort];
      const heading = this.head.cells[i];
      fill(heading.firstChild, title);
      heading.firstChild.href = linkWith({sort: order === usual ? other : usual});
      setAttribute(heading, 'aria-sort', order === sort ? 'ascending' : order === `-${sort}` && 'descending');
    });
  }

  /** Fills the rows in view. */
  draw() {
    const {scroller, body, rows} = this, height = scroller.clientHeight;
    if (height === 0) return;
    if (this.mustRewind) this.rewind();
    if (body.rows.length === 0) body.append(this.makeRow());
    const rowPx = body.rows[0].getBoundingClientRect().height;
    this.fit = Math.max(1, Math.floor((height - this.head.offsetHeight) / rowPx));
    const beyond = Math.max(0, rows.length - this.fit);
    this.stepPx = Math.min(rowPx, MAX_HEIGHT_PX / beyond);
    this.pane.style.height = `${height}px`;
    this.pane.parentElement.style.height = `${height + beyond * this.stepPx}px`;
    const first = Math.min(beyond, Math.round(scroller.scrollTop / this.stepPx));
    if (first !== this.first) this.forgetWidths();
    this.first = first;

    // One more row shows in part, as a sign that the table goes on.
    resize(body, Math.min(this.fit + 1, rows.length - this.first), () => this.makeRow());
    const stop = Math.max(0, Math.min(this.cursor - this.first, this.fit - 1, rows.length - 1));
    [...body.rows].forEach((line, i) => this.drawRow(line, this.first + i, i === stop));
    this.dropColumns();
  }

  /** @returns {HTMLElement} */
  makeRow() {
    return element('tr', ...this.columns.map(({kind = '', link}) => element(`td${kind}`, link ? element('a') : '')));
  }

  /**
   * @param {HTMLTableRowElement} line
   * @param {number} index
   * @param {boolean} isTabStop
   */
  drawRow(line, index, isTabStop) {
    const row = this.rows[index];
    line.className = this.classOf(row);
    line.setAttribute('aria-rowindex', index + 2);
    this.columns.forEach(({cell, link}, i) => {
      const target = link ? line.cells[i].firstChild : line.cells[i], content = cell(row);
      fill(target, ...[].concat(content));
      if (link) Object.assign(target, {href: link(row), tabIndex: isTabStop ? 0 : -1, title: target.textContent});
      const {style} = this.head.cells[i];
      if (typeof content === 'string' && content.length > Number(style.getPropertyValue('--digits')))
        style.setProperty('--digits', content.length);
    });
  }

  /** @param {number} index Of the row to bring into view and give the focus. */
  focus(index) {
    const at = Math.max(0, Math.min(index, this.rows.length - 1));
    this.scroller.scrollTop = Math.min(at, Math.max(this.first, at - this.fit + 1)) * this.stepPx;
    this.cursor = at;
    this.draw();
    const line = this.body.rows[at - this.first];
    if (line) line.querySelector('a').focus({preventScroll: true});
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const move = {
      ArrowDown: 1, ArrowUp: -1, PageDown: this.fit, PageUp: -this.fit, End: Infinity, Home: -Infinity,
    }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.focus(this.first + event.target.closest('tr').sectionRowIndex + move);
  }
}
