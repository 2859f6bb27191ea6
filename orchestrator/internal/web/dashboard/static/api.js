// The session, and all that is asked of the master.

const silence = 15_000; // A live stream has a line every few seconds.

/** A Refusal has one of the API's codes, or "unreachable". */
export class Refusal extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  /** Whether it may pass by itself. */
  get passing() {
    return ['unreachable', 'unavailable', 'uncertain', 'too_many', 'internal'].includes(this.code);
  }
}

/** @param {unknown} error */
export function refusalOf(error) {
  return error instanceof Refusal ? error : new Refusal('unreachable', 'this master does not answer');
}

/** @returns {Session | null} */
export function session() {
  return JSON.parse(localStorage.getItem('session') ?? 'null');
}

export function forget() {
  localStorage.removeItem('session');
}

/** @param {string} path @param {RequestInit} options */
async function request(path, options) {
  const response = await fetch(path, { ...options, headers: { 'Brine-Proof': session()?.proof ?? '' } });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({})); // A proxy's own error is not JSON.
  throw new Refusal(refusal.code ?? 'unreachable', refusal.message ?? `this master does not answer (${response.status})`);
}

/** @param {string} path @param {object} body */
async function post(path, body) {
  return (await request(path, { method: 'POST', body: JSON.stringify(body) })).json();
}

/** The origin at which people can sign on, if there is one. @returns {Promise<string>} */
export async function signOnOrigin() {
  const { signon } = await (await request('login', {})).json();
  return signon && new URL(signon).origin;
}

/** Leaves for the provider. Only this tab can finish the login, as it keeps the verifier. */
export async function startSignOn() {
  const { url, verifier } = await post('../signon/start', {});
  sessionStorage.setItem('signon', JSON.stringify({ verifier, view: location.hash }));
  location.assign(url);
}

/** Logs in by the query with which the provider has sent the tab back, and returns to the view that it left. @param {string} query */
export async function finishSignOn(query) {
  const { verifier, view } = JSON.parse(sessionStorage.getItem('signon') ?? '{}');
  sessionStorage.removeItem('signon');
  if (view) history.replaceState(null, '', view);
  await logIn({ verifier, query });
}

/** @param {{ link: string } | { name: string, token: string } | { verifier: string, query: string }} credentials */
export async function logIn(credentials) {
  localStorage.setItem('session', JSON.stringify(await post('login', credentials)));
}

/** Ends the session on the masters, or fails and keeps it. */
export async function logOut() {
  await post('logout', {}).catch((error) => {
    if (refusalOf(error).code !== 'unauthenticated') throw error;
  });
  forget();
}

/** @template {keyof Replies} Action @param {Action} action @param {object} body @returns {Promise<Replies[Action]>} */
export function act(action, body) {
  return post(`do/${action}`, body);
}

let current = false;

/** Whether the page shows how things stand now. It does not while its feed is cut, or no master leads. */
export function isCurrent() {
  return current;
}

/** @param {boolean} value */
export function setCurrent(value) {
  current = value;
}

let leaderIsOld = false;

/** Whether a master of the first release leads, as one may during an upgrade. */
export function isLeaderOld() {
  return leaderIsOld;
}

let skew = 0;

/** The master's time, in milliseconds. */
export function now() {
  return Date.now() + skew;
}

/**
 * Reads a feed until the signal aborts, or it meets a refusal that will not pass.
 * @template Data
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {{ status(status: Status): void, data(data: Data): void, trouble(refusal: Refusal): void }} on
 */
export async function follow(path, signal, on) {
  for (let pause = 500; !signal.aborted; pause = Math.min(2 * pause, 4000)) {
    try {
      for await (const text of lines(`live/${path}`, signal)) {
        const line = JSON.parse(text);
        if (line.error) throw new Refusal(line.error.code, line.error.message);
        try {
          if (line.status) {
            skew = Date.parse(line.now) - Date.now();
            if (line.status.leader) leaderIsOld = !line.status.leading_since;
            on.status(line.status);
          } else {
            pause = 250;
            on.data(line.data);
          }
        } catch (fault) {
          reportError(fault); // The page's own, which must not pass for the master's.
        }
      }
      throw refusalOf(null);
    } catch (error) {
      if (signal.aborted) return;
      const refusal = refusalOf(error);
      on.trouble(refusal);
      if (!refusal.passing) return;
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

/** Yields a stream's lines, and fails if it falls silent, as a frozen master's does. @param {string} path @param {AbortSignal} signal */
async function* lines(path, signal) {
  const stop = new AbortController();
  let watchdog = setTimeout(() => stop.abort(), silence);
  try {
    const response = await request(path, { signal: AbortSignal.any([signal, stop.signal]) });
    const reader = /** @type {ReadableStream<BufferSource>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = '', read = await reader.read(); !read.done; read = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => stop.abort(), silence);
      const parts = read.value.split('\n');
      parts[0] = rest + parts[0];
      rest = parts.pop() ?? '';
      for (const part of parts) {
        if (!signal.aborted) yield part;
      }
    }
  } finally {
    clearTimeout(watchdog);
    stop.abort();
  }
}
