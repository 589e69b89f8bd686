// Repeats a request, at a pace that keeps a large answer from burdening the node or the browser.

import {RequestError} from './api.js';

const MIN_REST_MS = 1000;
const MAX_REST_MS = 60000;
const REST_PER_COST = 5;

/** @returns {Promise} Settles once the tab is in view. */
async function visible() {
  while (document.hidden)
    await new Promise(resolve => document.addEventListener('visibilitychange', resolve, {once: true}));
}

/**
 * Runs `step` until it is stopped.
 * @param {function(AbortSignal): Promise} step
 * @param {function(RequestError): void} fail
 * @param {number} timeoutMs For one step.
 * @returns {function(): void} Stops it, and abandons the step under way.
 */
export function poll(step, fail, timeoutMs) {
  let stopped = false, controller = new AbortController();
  const repeat = async () => {
    await visible();
    if (stopped) return;
    controller = new AbortController();
    const began = performance.now(), deadline = setTimeout(() => controller.abort(), timeoutMs);
    let restMs = MIN_REST_MS;
    try {
      await step(controller.signal);
      restMs = Math.max(restMs, Math.min(MAX_REST_MS, REST_PER_COST * (performance.now() - began)));
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      if (!stopped) fail(error);
    } finally {
      clearTimeout(deadline);
      setTimeout(repeat, restMs);
    }
  };
  repeat();
  return () => {
    stopped = true;
    controller.abort();
  };
}
