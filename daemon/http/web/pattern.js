// From what the user typed or chose to the parameters of a query.

/**
 * @param {string} text
 * @returns {string} The pattern that matches only it.
 */
export function literal(text) {
  return text.replace(/[*\\]/g, '\\$&');
}

/**
 * @param {string} text
 * @returns {string[]} Split at spaces that no backslash escapes.
 */
function words(text) {
  return text.match(/(?:\\.|[^\s\\])+/gu) || [];
}

/**
 * @param {string} word
 * @returns {boolean}
 */
function isTag(word) {
  return /^[^=\\]+=/.test(word);
}

/**
 * @param {string} text Words of the form KEY=PATTERN.
 * @returns {Array<string[]>}
 */
export function tagParameters(text) {
  return words(text).map(word => ['tag', word]);
}

/**
 * @param {string} search
 * @returns {string} Its words about tags.
 */
export function tagWords(search) {
  return words(search).filter(isTag).join(' ');
}

/**
 * Words are looked for anywhere in the name, in order, unless they have a star of their own.
 * @param {string} search
 * @returns {Array<string[]>}
 */
export function searchParameters(search) {
  const parts = words(search).filter(word => !isTag(word));
  const starred = parts.some(part => part.replace(/\\./g, '').includes('*'));
  const pattern = (starred ? parts : ['', ...parts, '']).join('*');
  return [['pattern', pattern], ...tagParameters(tagWords(search))];
}

/**
 * @param {{tags: Object<string, string>}} series
 * @returns {string[]} Each as KEY=VALUE.
 */
export function tagTexts(series) {
  return Object.entries(series.tags).map(([key, value]) => `${key}=${value}`);
}

/**
 * @param {string} tag KEY=VALUE. A key has no equals sign.
 * @returns {string[]}
 */
export function splitTag(tag) {
  const [key, ...rest] = tag.split('=');
  return [key, rest.join('=')];
}
