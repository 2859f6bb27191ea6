// The address of a page, like #/jobs/JID?minion=web1. It has all of a view, so that it can be shared.

/** Starts the name of a runbook's input in a query. */
export const inputPrefix = 'set.';

export class Route {
  #changed;

  /** @param {string} hash @param {() => void} changed Called when the page's feed has to start again. */
  constructor(hash, changed) {
    const [path, ...query] = hash.replace(/^#\/?/, '').split('?'), [tab, ...id] = path.split('/');
    this.tab = tab;
    this.id = new URLSearchParams(`id=${id.join('/').replaceAll('+', '%2B')}`).get('id') ?? ''; // It takes a stray % too.
    this.query = new URLSearchParams(query.join('?'));
    this.#changed = changed;
  }

  /** @param {string} name */
  get(name) {
    return this.query.get(name) ?? '';
  }

  /** Returns the address of this page with some values changed. @param {Record<string, string>} values */
  with(values) {
    return address(this.tab, this.id, { ...Object.fromEntries(this.query), ...values });
  }

  /** Notes a change of the view that needs no other data. @param {Record<string, string>} values */
  note(values) {
    const hash = this.with(values);
    this.query = new URLSearchParams(hash.split('?')[1]);
    history.replaceState(null, '', hash);
  }

  /** Goes to the first page of what these filters leave. @param {Record<string, string>} values */
  filter(values) {
    this.query = new URLSearchParams();
    this.note(values);
    this.#changed();
  }
}

/** @param {string} tab @param {string} [id] @param {Record<string, string>} [values] An empty filter is left out, but not an empty input. */
export function address(tab, id = '', values = {}) {
  const query = new URLSearchParams(Object.entries(values).filter(([name, value]) => value || name.startsWith(inputPrefix)));
  return `#/${[tab, ...id.split('/')].filter(Boolean).map(encodeURIComponent).join('/')}${query.size > 0 ? `?${query}` : ''}`;
}
