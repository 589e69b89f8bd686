// Builds elements. A string only ever becomes a text node, so no name can become markup.

import {partial} from './format.js';
import {linkWith} from './route.js';
import {splitTag} from './pattern.js';

/**
 * @param {string} kind A tag name and its classes, as in "span.state.good".
 * @param {...(Node|string)} children
 * @returns {HTMLElement}
 */
export function element(kind, ...children) {
  const [name, ...classes] = kind.split('.');
  const made = document.createElement(name);
  made.classList.add(...classes);
  made.append(...children);
  return made;
}

/**
 * @param {Element} target
 * @param {string} name
 * @param {string|false} value False removes it.
 */
export function setAttribute(target, name, value) {
  if (value === false) target.removeAttribute(name);
  else target.setAttribute(name, value);
}

/**
 * Leaves equal content alone, so that a refresh breaks no click or selection and announces nothing.
 * @param {Element} parent
 * @param {...(Node|string)} children
 */
export function fill(parent, ...children) {
  const fresh = [...element('div', ...children).childNodes], old = parent.childNodes;
  if (fresh.length !== old.length || fresh.some((child, i) => !child.isEqualNode(old[i])))
    parent.replaceChildren(...fresh);
}

/**
 * Adds or removes children at the end. Those that stay keep the focus.
 * @param {Element} parent
 * @param {number} count
 * @param {function(): Element} make
 */
export function resize(parent, count, make) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(make());
}

/**
 * @param {string[]} tags Each as KEY=VALUE.
 * @returns {Array<Node|string>} Each after a space.
 */
export function tagElements(tags) {
  return tags.map(splitTag)
    .flatMap(([key, value]) => [' ', element('bdi.tag', element('span.muted', `${key}=`), value)]);
}

/**
 * @param {Element} list
 * @param {Array<string[]>} figures Pairs of label and text.
 */
export function showFigures(list, figures) {
  fill(list, ...figures.map(([label, text]) => element('div', element('dt', label), element('dd', text))));
}

/**
 * @param {Element} group
 * @param {string} key The setting that the links choose.
 * @param {Array<string[]>} options Pairs of value and label.
 * @param {string} chosen
 */
export function showChoice(group, key, options, chosen) {
  resize(group, options.length, () => element('a'));
  options.forEach(([value, label], i) => {
    const link = group.children[i];
    link.href = linkWith({[key]: value});
    setAttribute(link, 'aria-current', value === chosen && 'true');
    fill(link, label);
  });
}

/**
 * @param {Element} section
 * @param {string|Node} text Shown in place of the view's results, unless it is empty.
 */
export function showNote(section, text) {
  const note = section.querySelector('.note');
  note.hidden = !text;
  fill(note, text);
}

/**
 * @param {Element} section
 * @param {?Object} answer The one that the view shows; null while it shows none.
 */
export function showGaps(section, answer) {
  const line = section.querySelector('.gaps'), covered = answer ? answer.window.covered : 1;
  line.hidden = covered === 1;
  if (covered < 1) fill(line, `Gaps: ${partial(covered)} of the nodes' time is covered, so samples may be missing.`);
}
