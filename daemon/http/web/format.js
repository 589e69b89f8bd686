// Numbers and times for people.

const PLAIN_DIGITS = 4;
const MAX_DIGITS = 17;
const EPOCHS_A_JOB = 2 ** 32;
const NONE = '–';
const WHOLE = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const COMPACT = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const PERCENT = new Intl.NumberFormat('en', {style: 'percent', maximumSignificantDigits: 3});
const CLOCK = {hour: '2-digit', minute: '2-digit', hourCycle: 'h23'};

/**
 * @param {number} value
 * @returns {number}
 */
function decade(value) {
  return Math.floor(Math.log10(Math.abs(value)));
}

/**
 * @param {?number} value
 * @param {number} [spread] It gets enough digits to show a difference of this size.
 * @returns {string}
 */
export function figure(value, spread = 0) {
  if (value === null) return NONE;
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return WHOLE.format(value + 0);
  const needed = spread > 0 ? decade(value) - decade(spread) + 2 : 0;
  const digits = Math.min(MAX_DIGITS, Math.max(PLAIN_DIGITS, needed));
  if (decade(value) < -4 || decade(value) >= 15) return value.toExponential(digits - 1);
  const decimals = Math.max(0, digits - 1 - decade(value));
  const [whole, fraction] = Math.abs(value).toFixed(decimals).split('.');
  return `${value < 0 ? '-' : ''}${WHOLE.format(Number(whole))}${fraction ? `.${fraction}` : ''}`;
}

/**
 * @param {Object} moments A series, a group or a bucket.
 * @param {string} key
 * @returns {string}
 */
export function statistic(moments, key) {
  return figure(moments[key], key === 'count' || key === 'stddev' ? 0 : moments.stddev);
}

/**
 * @param {number} score
 * @returns {string}
 */
export function signed(score) {
  const size = Math.abs(score);
  if (size < 0.05) return '0.0';
  return `${score > 0 ? '+' : '-'}${size < 1e4 ? size.toFixed(1) : size.toExponential(1)}`;
}

/**
 * @param {number} share
 * @returns {string}
 */
export function percent(share) {
  return PERCENT.format(share);
}

/**
 * @param {?number} perSecond
 * @returns {string}
 */
export function rate(perSecond) {
  return perSecond === null ? NONE : `${COMPACT.format(perSecond)}/s`;
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string}
 */
export function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 || noun.endsWith('s') ? '' : 's'}`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function duration(seconds) {
  const whole = Math.round(seconds), minutes = Math.floor(whole / 60), hours = Math.floor(minutes / 60);
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  if (minutes < 1) return `${whole} s`;
  if (hours < 1) return `${minutes} min ${whole % 60} s`;
  if (hours < 24) return `${hours} h ${minutes % 60} min`;
  return `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/**
 * @param {number|string} time
 * @param {boolean} [withSeconds]
 * @returns {string} In the browser's time zone, with the date unless it is today.
 */
export function clock(time, withSeconds = true) {
  const date = new Date(time), today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString('en', {
    ...CLOCK, ...withSeconds && {second: '2-digit'}, ...!today && {month: 'short', day: 'numeric'},
  });
}

/**
 * @param {number} epoch
 * @returns {number} How often the cluster had restarted by then.
 */
export function restartsOf(epoch) {
  return Math.floor(epoch / EPOCHS_A_JOB);
}

/**
 * @param {number} epoch
 * @returns {string} The rounds since the cluster last started, and its restarts if it has had any.
 */
export function epochName(epoch) {
  const restarts = restartsOf(epoch);
  return `epoch ${epoch % EPOCHS_A_JOB}${restarts > 0 ? ` (${counted(restarts, 'restart')})` : ''}`;
}

/**
 * @param {Object} answer
 * @returns {string} Its span and its epoch.
 */
export function coverage({window: span, epoch}) {
  const cause = span.no_keeper ? 'all this node holds, with no keeper in reach' : 'all the history there is';
  const clipped = span.clipped ? `, ${cause}` : '';
  return `${clock(span.from)} to ${clock(span.to)} (${duration(span.seconds)}${clipped}) · ${epochName(epoch)}`;
}

/**
 * @param {number} share From 0 up to, but not including, 1.
 * @returns {string} A percentage that is never rounded to all or nothing.
 */
export function partial(share) {
  if (share > 0.999) return 'over 99.9%';
  return share > 0 && share < 0.001 ? 'under 0.1%' : `${Math.round(1000 * share) / 10}%`;
}
