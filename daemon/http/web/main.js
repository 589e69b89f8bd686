// Shows the view that the URL names, and keeps it and the status fresh.

import {hasToken, request, setToken} from './api.js';
import {fill, setAttribute, showGaps, showNote} from './dom.js';
import {prefersDark, showCoverage, showLocked, showLost, showTheme, showWindows} from './frame.js';
import {groups} from './groups.js';
import {nodes} from './nodes.js';
import {poll} from './poll.js';
import {adoptRoute, currentView, linkTo, linkWith, setting, settings} from './route.js';
import {compare, series} from './series.js';
import {hasEpoch, isOfNewJob, keepsHistory, lastStatus, recordStatus} from './status.js';
import {timeline} from './timeline.js';

/**
 * @typedef {Object} View
 * @property {HTMLElement} section
 * @property {string} tab The one in the header that it belongs to.
 * @property {Table} [table]
 * @property {function(): void} [enter] Draws what needs no request.
 * @property {function(AbortSignal, boolean): Promise} [load] Asks and draws; told if it is the first time.
 */

const VIEWS = new Map(Object.entries({series, timeline, compare, groups, nodes}));
const DISPLAY_SETTINGS = ['sort', 'theme', 'as'];
const STATUS_TIMEOUT_MS = 5000;
const VIEW_TIMEOUT_MS = 60000;
const TYPING_PAUSE_MS = 150;

const tokenForm = document.getElementById('token');
let view = null;
let subject = null; // the view, and the series or name that it is about
let question = null; // the settings that the view's answer depends on
let wasRefused = false; // the question, by the node
let isFirst = true; // the question has had no whole answer yet
let fieldToLeave = null; // for the first row, once that answer is drawn
let stopView = () => {};
let stopStatus = () => {};

/**
 * @param {RequestError} error
 * @returns {boolean} Also for a token that the node knows, but that may not read.
 */
function needsToken(error) {
  return error.status === 401 || error.status === 403 && hasToken();
}

/** Hides the views until a token is given. */
function askForToken() {
  stopStatus();
  stopView();
  question = null;
  showLocked();
  fill(document.getElementById('token-reason'), hasToken() ? 'That token was refused.' : 'Enter one that may read.');
  tokenForm.hidden = false;
  tokenForm.querySelector('input').focus();
}

/**
 * @param {HTMLElement} section
 * @param {RequestError} error Of its view's request.
 */
function showFailure(section, error) {
  const mayPass = error.status === 0 || error.status >= 500;
  if (isFirst || !mayPass) {
    showNote(section, error.message);
    return;
  }
  section.classList.add('loading');
  // With no answer at all, the banner gives the cause.
  if (error.status) fill(section.querySelector('.caption'), `Not refreshed: ${error.message}`);
}

/** Starts the view's requests anew if the URL asks something else, or a new job needs other ones. */
function followQuestion() {
  const chosen = [...settings()].filter(([key]) => !DISPLAY_SETTINGS.includes(key));
  const asked = JSON.stringify([currentView(), chosen, keepsHistory()]);
  if (asked === question || !lastStatus() || !tokenForm.hidden) return;
  question = asked;
  wasRefused = false;
  stopView();
  const {section, table, load} = view;
  if (!load) return;
  isFirst = true;
  table.rewind();
  showGaps(section, null);
  section.classList.add('loading');
  stopView = poll(async signal => {
    await load(signal, isFirst);
    isFirst = false;
    section.classList.remove('loading');
    if (fieldToLeave === document.activeElement) table.focus(0);
    fieldToLeave = null;
  }, error => {
    // The node counts each bad request, so a tab that kept asking would set off an alert.
    wasRefused = error.status === 400;
    if (wasRefused) stopView();
    if (needsToken(error)) askForToken();
    else showFailure(section, error);
  }, VIEW_TIMEOUT_MS);
}

/** Draws what depends on the status. */
function followStatus() {
  const status = lastStatus(), isEmpty = status !== null && status.series === 0 && view !== nodes;
  document.getElementById('empty').hidden = !(isEmpty && hasEpoch(status));
  document.getElementById('jobless').hidden = !(isEmpty && !hasEpoch(status));
  showWindows(view.section);
  if (view === nodes) nodes.enter();
  followQuestion();
}

/** Polls the status, which also tells whether the node is there. */
function watchStatus() {
  stopStatus = poll(async signal => {
    const status = await request('status', [], signal);
    // A new job may have other settings, and take the question.
    if (wasRefused && isOfNewJob(status)) question = null;
    recordStatus(status);
    showCoverage(lastStatus());
    followStatus();
  }, error => {
    if (needsToken(error)) askForToken();
    else showLost(error);
    if (wasRefused) question = null; // after an outage, the check above could miss a new job
    followStatus();
  }, STATUS_TIMEOUT_MS);
}

/** Makes the page agree with the URL. */
function followRoute() {
  adoptRoute();
  const previous = view;
  view = VIEWS.get(currentView()) || series;
  // With no name, a view of one name gives way to the list to choose it from.
  if (!setting('name')) view = VIEWS.get(view.tab);
  const {section, table, enter} = view;
  showTheme();
  VIEWS.forEach(other => { other.section.hidden = other !== view; });
  for (const tab of document.querySelectorAll('header nav a')) {
    tab.href = linkTo(tab.dataset.view);
    setAttribute(tab, 'aria-current', tab.dataset.view === view.tab && 'page');
  }
  for (const input of section.querySelectorAll('input'))
    if (input.value !== setting(input.name)) input.value = setting(input.name);
  const about = JSON.stringify([currentView(), setting('name'), settings().getAll('tag')]);
  if (about !== subject) showNote(section, 'Loading…');
  subject = about;
  if (enter) enter();
  if (table) table.show();
  followStatus();
  document.title = `${setting('name') || section.querySelector('h1').textContent} · Welford`;
  if (previous && view !== previous) section.querySelector('h1').focus();
}

/**
 * Keeps a field's text in the URL. One spell of typing is one step for the Back button.
 * @param {HTMLInputElement} input
 */
function bindField(input) {
  let timer, lastWritten = null;
  const write = () => {
    clearTimeout(timer);
    if (input.value === setting(input.name) || !view.section.contains(input)) return;
    const address = linkWith({[input.name]: input.value});
    if (location.hash === lastWritten) history.replaceState(null, '', address);
    else history.pushState(null, '', address);
    lastWritten = location.hash;
    followRoute();
  };
  input.addEventListener('input', () => {
    fieldToLeave = null;
    clearTimeout(timer);
    timer = setTimeout(write, TYPING_PAUSE_MS);
  });
  input.addEventListener('blur', () => {
    write();
    lastWritten = fieldToLeave = null;
  });
  input.addEventListener('keydown', event => {
    if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
    event.preventDefault();
    write();
    if (isFirst && view.section.matches('.loading')) fieldToLeave = input;
    else view.table.focus(0);
  });
}

document.querySelectorAll('main input').forEach(bindField);

document.addEventListener('keydown', event => {
  const field = view.section.querySelector('input');
  if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.matches('input') || !field) return;
  event.preventDefault();
  field.focus();
  field.select();
});

document.getElementById('theme').addEventListener('click', () => {
  location.replace(linkWith({theme: document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark'}));
});

tokenForm.addEventListener('submit', event => {
  event.preventDefault();
  setToken(tokenForm.querySelector('input').value.trim());
  tokenForm.reset();
  tokenForm.hidden = true;
  watchStatus();
});

fill(document.getElementById('empty-curl'), `curl -d 'step.ms:250|ms' ${new URL('v1/push', location.href)}`);
prefersDark.addEventListener('change', followRoute);
addEventListener('hashchange', followRoute);
addEventListener('popstate', followRoute); // comes sooner, before a field or button can write the old URL back
followRoute();
watchStatus();
