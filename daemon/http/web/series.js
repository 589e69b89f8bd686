// The view of all series, and the list of names from which a comparison starts.

import {NO_SKETCHES, request} from './api.js';
import {element, fill, showGaps, showNote, tagElements} from './dom.js';
import {counted, coverage} from './format.js';
import {searchParameters, tagTexts, tagWords} from './pattern.js';
import {linkTo, setting} from './route.js';
import {Table, statisticColumn} from './table.js';

// So many come at once, to look at while a long answer is on its way.
const PREVIEW_ROWS = 500;

/**
 * @param {Object} list
 * @param {string} list.id Of its section.
 * @param {string} list.title Of its first column.
 * @param {boolean} list.merge Whether a row is all series of a name.
 * @param {function(Object): string} list.link
 * @returns {View}
 */
function listView({id, title, merge, link}) {
  const section = document.getElementById(id);
  const table = new Table(section.querySelector('.rows'), [
    {title, sort: 'name', link, cell: row => [element('b', row.name), ...tagElements(tagTexts(row))]},
    statisticColumn('count', '.roomy'), statisticColumn('mean'), statisticColumn('stddev', '.roomy'),
    statisticColumn('min', '.wide'), statisticColumn('max', '.wide'), statisticColumn('last', '.wide'),
  ]);

  const draw = answer => {
    const matching = setting('search') && ` that matches “${setting('search')}”`;
    const none = setting('window') ? `No series${matching} has samples in the last ${setting('window')}.`
      : `There is no series${matching}.`;
    showNote(section, answer.series.length ? '' : none);
    showGaps(section, answer);
    const count = counted(answer.series.length, title.toLowerCase());
    fill(section.querySelector('.caption'), answer.truncated ? `The first ${count}; loading the rest…`
      : `${count} · ${coverage(answer)}${merge ? ' · choose one to compare its groups' : ''}`);
    table.show(answer.series);
  };

  const load = async (signal, isFirst) => {
    const query = [
      ...searchParameters(setting('search')), ['window', setting('window')], ['merge', Number(merge)], NO_SKETCHES,
    ];
    if (isFirst) {
      const preview = await request('query', [...query, ['limit', PREVIEW_ROWS]], signal);
      // The first by name would pass for the first in another order.
      if (!preview.truncated || ['', 'name'].includes(setting('sort'))) {
        draw(preview);
        section.classList.remove('loading');
      }
      if (!preview.truncated) return;
    }
    draw(await request('query', query, signal));
  };
  return {section, tab: id, table, load};
}

export const series = listView({
  id: 'series', title: 'Series', merge: false,
  link: row => linkTo('timeline', {name: row.name, tag: tagTexts(row)}),
});

export const compare = listView({
  id: 'compare', title: 'Name', merge: true,
  link: row => {
    const only = tagWords(`${setting('search')} ${tagTexts(row).join(' ')}`);
    return linkTo('groups', {name: row.name, only});
  },
});
