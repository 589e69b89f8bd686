// Every request to the node, and the token that goes with it.

const TOKEN_KEY = 'welford-token';

/** A parameter for the views that show no quantile or distinct count, which take the node time. */
export const NO_SKETCHES = ['sketches', '0'];

/** A request that failed. */
export class RequestError extends Error {
  /**
   * @param {number} status Of HTTP; 0 if no answer came.
   * @param {string} message For the user.
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @returns {boolean} */
export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string} token */
export function setToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

/**
 * @param {string} route Under v1/.
 * @param {Array<Array>} parameters Pairs of key and value. Those with no value are left out.
 * @param {AbortSignal} signal
 * @returns {Promise<Object>} The answer's JSON. Rejects with a RequestError.
 */
export async function request(route, parameters, signal) {
  const query = parameters.filter(([, value]) => value)
    .map(([key, value]) => `${key}=${encodeURIComponent(value)}`).join('&');
  const headers = hasToken() ? {Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`} : {};
  let response;
  try {
    response = await fetch(`v1/${route}${query && '?'}${query}`, {headers, signal, cache: 'no-store'});
    if (response.ok) return await response.json();
  } catch (error) {
    throw new RequestError(0, signal.aborted ? 'No answer came in time.' : 'No answer came.');
  }
  // A proxy's refusal is not JSON.
  const {error} = await response.json().catch(() => ({}));
  throw new RequestError(response.status, error && error.message || `HTTP ${response.status}`);
}
