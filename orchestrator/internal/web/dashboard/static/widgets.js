// The parts that several pages have.

import { isCurrent, session } from './api.js';
import { draw, h } from './dom.js';
import { count, grainText, naturally, outcomes, plain, sentence, tally, total } from './format.js';
import { address } from './route.js';

/** @param {string} state A job's status, an outcome, or the like. */
export function badge(state) {
  return h('span', { class: `badge is-${state.replaceAll(' ', '-')}` }, state);
}

/** @param {Counts | null | undefined} counts */
export function progress(counts) {
  const all = total(counts);
  return h('span', {
    class: 'progress', role: 'progressbar', 'aria-label': 'Minions that have ended', 'aria-valuemax': all,
    'aria-valuenow': all - (counts?.pending ?? 0) - (counts?.running ?? 0), 'aria-valuetext': tally(counts),
  }, outcomes.map((outcome) => !!counts?.[outcome] && h('span', { 'data-key': outcome, class: `is-${outcome}`, style: `flex-grow: ${counts[outcome]};` })));
}

/** @param {string} jid @param {Child} [text] */
export function jobLink(jid, text = h('code', {}, jid)) {
  return h('a', { href: address('jobs', jid) }, text);
}

/** @param {string} id */
export function minionLink(id) {
  return h('a', { href: address('minions', id) }, id);
}

/** Shows what is between backticks as a command. @param {string} text */
export function prose(text) {
  return text.split('`').map((part, i) => (i % 2 ? h('code', {}, part) : part));
}

/** @param {string} title @param {string} advice */
export function empty(title, advice) {
  return h('div', { class: 'empty', 'data-key': 'empty' }, h('strong', {}, title), h('p', {}, prose(advice)));
}

/** @param {string} text */
export function notice(text) {
  return h('p', { class: 'notice' }, prose(sentence(text)));
}

/** @param {string} title @param {Child[]} children */
export function section(title, ...children) {
  return h('section', { 'data-key': title }, h('h2', {}, title), children);
}

/**
 * On a phone each row becomes a card, with its cells named by their columns.
 * @template Row
 * @param {Row[]} rows @param {(row: Row) => string} key @param {Record<string, (row: Row) => Child>} columns
 */
export function table(rows, key, columns) {
  return h('table', {},
    h('thead', {}, h('tr', {}, Object.keys(columns).map((name) => h('th', { scope: 'col' }, name)))),
    h('tbody', {}, rows.map((row) => h('tr', { 'data-key': key(row) },
      Object.entries(columns).map(([name, cell]) => h('td', { 'data-column': name }, cell(row)))))));
}

/**
 * A page of a table, with links to the next and the one before.
 * @template Row
 * @param {import('./route.js').Route} route @param {string} name That of the query's value that has its first row.
 * @param {Table<Row>} page @param {(row: Row) => string} key @param {Record<string, (row: Row) => Child>} columns
 */
export function pagedTable(route, name, { rows, from, size, total: all }, key, columns) {
  const to = from + rows.length, turn = (/** @type {number} */ row) => route.with({ [name]: row > 0 ? String(row) : '' });
  return [table(rows, key, columns), all > size && h('div', { class: 'buttons' },
    h('span', { class: 'faint' }, `${count(from + 1)} to ${count(to)} of ${count(all)}`),
    pageLink('Previous', from > 0 && turn(from - size)), pageLink('Next', to < all && turn(to)))];
}

/** @param {string} text @param {string | false} href */
export function pageLink(text, href) {
  return h('a', { class: 'button', 'data-key': text, href, 'aria-disabled': !href && 'true' }, text);
}

/**
 * A page that draws all of its latest data each time. What is above that stays as it is, as a form must.
 * @template Data
 * @param {string} feed @param {Child} above @param {(data: Data) => Child} render
 * @returns {Page<Data>}
 */
export function listPage(feed, above, render) {
  const results = h('div', { class: 'results' });
  /** @type {Data | undefined} */
  let latest;
  const redraw = () => latest !== undefined && draw(results, render(latest));
  return {
    feed, redraw, root: h('div', {}, above, results),
    show(data) {
      latest = data;
      redraw();
    },
  };
}

const moreAtOnce = 500;
/** How many items each list shows that the user has opened. @type {Map<string, number>} */
const opened = new Map();

export function closeLists() {
  opened.clear();
}

/**
 * The first few items, and a button that shows more.
 * @template Item
 * @param {string} key Names the list on its page. @param {Item[]} items @param {number} few @param {(item: Item) => Child} render
 */
export function some(key, items, few, render) {
  const most = opened.get(key) ?? few;
  const showMore = () => {
    opened.set(key, most + Math.min(moreAtOnce, 50 * few));
    dispatchEvent(new Event('redraw'));
  };
  return [
    items.slice(0, most).map(render),
    items.length > most && h('button', { class: 'chip more', 'data-key': ' more', onclick: showMore }, `and ${count(items.length - most)} more`),
  ];
}

/** @param {string} key @param {string[]} ids @param {number} [few] */
export function someMinions(key, ids, few = 10) {
  return h('span', { class: 'chips' }, some(key, ids, few, minionLink));
}

/** A unified diff, with its lines coloured. @param {string} text */
export function diff(text) {
  const kinds = new Map([['+', 'added'], ['-', 'removed'], ['@', 'hunk']]);
  return h('pre', { class: 'diff', tabindex: 0 }, plain(text).replace(/\n$/, '').split('\n').map((line, i) => h('span', { class: i < 2 && /^(---|\+\+\+) /.test(line) ? 'hunk' : kinds.get(line[0]) }, `${line}\n`)));
}

/** @param {Minion} minion */
export function grainList({ grains = {}, pinned = [] }) {
  return h('dl', { class: 'grains' }, Object.keys(grains).sort(naturally).map((name) => [
    h('dt', {}, grainText(name), pinned.includes(name) && h('span', { class: 'tag' }, 'pinned')), h('dd', {}, grainText(grains[name])),
  ]));
}

/** @param {string} label @param {HTMLElement} input */
export function field(label, input) {
  return h('label', { class: 'field' }, h('span', {}, label), input);
}

/** @param {string} name @param {string} chosen @param {Record<string, string>} options Their texts, by value. */
export function choice(name, chosen, options) {
  return h('select', { name }, Object.entries(options).map(([value, text]) => h('option', { value, selected: value === chosen }, text)));
}

/** @param {string} name @param {string} value @param {string} placeholder */
export function search(name, value, placeholder) {
  return h('input', { name, value, placeholder, type: 'search', autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' });
}

/** A form whose values are a page's query, once the typing has paused. @param {import('./route.js').Route} route @param {Child[]} fields */
export function filters(route, ...fields) {
  let timer = 0;
  const form = h('form', {
    class: 'filters', role: 'search', onsubmit: (/** @type {Event} */ event) => event.preventDefault(),
    oninput: () => {
      clearTimeout(timer);
      timer = setTimeout(() => form.isConnected && route.filter(valuesOf(form)), 250);
    },
  }, fields);
  return form;
}

/** @param {HTMLFormElement} form */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/** A button that leads to a change. It works only while the page is current. @param {string} text @param {() => void} onclick */
export function action(text, onclick, { key = text, kind = '' } = {}) {
  return h('button', { type: 'button', 'data-key': key, class: kind, disabled: !isCurrent(), onclick }, text);
}

export function mayAct() {
  return session()?.role !== 'read-only';
}

export function isAdmin() {
  return session()?.role === 'admin';
}

export function isRestricted() {
  return session()?.role === 'restricted';
}
