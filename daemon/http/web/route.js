// The view and its settings, which live in the URL as #VIEW?KEY=VALUE&...

const KEPT_ACROSS_VIEWS = ['window', 'theme'];

// The URL changes before its event comes. An answer in between must not mix two views.
let hash = '';

/** Moves on to what the URL says now. */
export function adoptRoute() {
  hash = location.hash;
}

/** @returns {string} */
export function currentView() {
  return hash.slice(1).split('?')[0] || 'series';
}

/** @returns {URLSearchParams} */
export function settings() {
  return new URLSearchParams(hash.replace(/^[^?]*/, ''));
}

/**
 * @param {string} key
 * @returns {string} Empty if it is not set.
 */
export function setting(key) {
  return settings().get(key) || '';
}

/**
 * @param {string} view
 * @param {URLSearchParams} base
 * @param {Object<string, string|string[]>} changes An empty value removes a setting.
 * @returns {string}
 */
function address(view, base, changes) {
  for (const [key, values] of Object.entries(changes)) {
    base.delete(key);
    [].concat(values).filter(Boolean).forEach(value => base.append(key, value));
  }
  const query = base.toString();
  return `#${view}${query && '?'}${query}`;
}

/**
 * @param {string} view
 * @param {Object<string, string|string[]>} [values]
 * @returns {string} The address of another view.
 */
export function linkTo(view, values = {}) {
  const shared = [...settings()].filter(([key]) => KEPT_ACROSS_VIEWS.includes(key));
  return address(view, new URLSearchParams(shared), values);
}

/**
 * @param {Object<string, string|string[]>} changes
 * @returns {string} The address of this view with other settings.
 */
export function linkWith(changes) {
  return address(currentView(), settings(), changes);
}
