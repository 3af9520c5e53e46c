// Calls to the server, and the token that they carry.

const TOKEN_KEY = 'waybill.token';
/** Longer than the longest wait that the console asks for. */
const TIMEOUT_MS = 30_000;
const RETRY_MS = 2000;
/** A costly question is asked less often, so that an open console takes little from a busy node. */
const REST_FACTOR = 5;

export class Problem extends Error {
  /** @param {number} status 0 when there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The token lasts as long as the tab. `refused` fires when the server does not know it. */
export const session = Object.assign(new EventTarget(), {
  token: () => sessionStorage.getItem(TOKEN_KEY),
  keep: (/** @type {string} */ token) => sessionStorage.setItem(TOKEN_KEY, token),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
});

/** @param {string} path @param {RequestInit} [options] */
export async function text(path, options = {}) {
  const signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(options.signal ? [options.signal] : [])]);
  const headers = { authorization: `Bearer ${session.token()}` };
  let response, body;
  try {
    response = await fetch(path, { ...options, signal, headers, cache: 'no-store' });
    body = await response.text();
  } catch {
    throw new Problem(0, 'Waybill does not answer.');
  }
  if (response.ok) return body;
  if (response.status === 401) session.dispatchEvent(new Event('refused'));
  const isProblem = response.headers.get('content-type')?.includes('problem+json');
  throw new Problem(response.status, isProblem ? JSON.parse(body).detail : `The answer was ${response.status}.`);
}

/** @param {string[]} segments @param {Record<string, string | number>} [query] Empty values are left out. */
export function url(segments, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value === '' ? [] : [[name, String(value)]]));
  return `/api/v1/${segments.map(encodeURIComponent).join('/')}${pairs.length ? '?' : ''}${new URLSearchParams(pairs)}`;
}

/**
 * @template T
 * @param {string[]} segments @param {Record<string, string | number>} [query] @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export const get = async (segments, query, signal) => JSON.parse(await text(url(segments, query), { signal }));

/** @template T @param {string[]} segments @param {string} [body] @returns {Promise<T>} */
export const post = async (segments, body) => JSON.parse(await text(url(segments), { method: 'POST', body }));

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} ms @returns {Promise<void>} */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Runs `work` again and again until `signal` aborts, never twice at once, and not while the tab is hidden.
 * The function that it returns drops the run in flight, so that a late answer cannot replace a newer one, and starts anew.
 * @param {AbortSignal} signal @param {number} ms
 * @param {(signal: AbortSignal) => Promise<void>} work @param {(message: string) => void} fail
 */
export function poll(signal, ms, work, fail, isLongPoll = false) {
  let current = new AbortController();
  return async () => {
    current.abort();
    current = new AbortController();
    const own = AbortSignal.any([signal, current.signal]);
    while (!own.aborted) {
      const started = performance.now();
      let rest = ms;
      try {
        await work(own);
        if (!isLongPoll) rest = Math.max(ms, Math.min(TIMEOUT_MS, (performance.now() - started) * REST_FACTOR));
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        if (!own.aborted) fail(error.message);
        rest = Math.max(ms, RETRY_MS);
      }
      do await pause(rest);
      while (document.hidden && !own.aborted);
    }
  };
}
