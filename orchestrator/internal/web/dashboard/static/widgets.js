// The parts that several pages have.

import { refusalOf, session } from './api.js';
import { draw, h } from './dom.js';
import { count, grainText, naturally, outcomes, sentence, tally, total } from './format.js';

/** @param {string} state A job's status, an outcome, or the like. */
export function badge(state) {
  return h('span', { class: `badge is-${state}` }, state);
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
  return h('a', { href: `#/jobs/${jid}` }, text);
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

/** @param {Table<unknown>} shown @param {string} command */
export function rest({ rows, total: all }, command) {
  return all > rows.length && h('p', { class: 'faint' }, prose(`${count(all - rows.length)} more are not shown; \`${command}\` lists them all.`));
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

/** A form whose values are a page's query. It calls changed once the typing has paused. @param {() => void} changed @param {Child[]} fields */
export function filters(changed, ...fields) {
  let timer = 0;
  const form = h('form', {
    class: 'filters', role: 'search', onsubmit: (/** @type {Event} */ event) => event.preventDefault(),
    oninput: () => {
      clearTimeout(timer);
      timer = setTimeout(() => form.isConnected && changed(), 250);
    },
  }, fields);
  const values = () => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  return { form, values, inUse: () => Object.values(values()).some(Boolean) };
}

export function mayAct() {
  return session()?.role !== 'read-only';
}

/**
 * Asks before an action, and stays open with the reason if that is refused.
 * @param {{ title: string, text: string, verb: string, danger?: boolean, fields?: Child, run(values: FormData): Promise<unknown> }} question
 */
export function confirm({ title, text, verb, danger, fields, run }) {
  const fault = h('p', { class: 'fault', role: 'alert' });
  const yes = h('button', { class: danger ? 'danger' : 'primary' }, verb);
  const back = h('button', { type: 'button', onclick: () => dialog.close() }, 'Back');
  const dialog = h('dialog', { 'aria-labelledby': 'question' });
  /** @type {HTMLFormElement} */
  const form = h('form', {
    // A stray Enter confirms nothing: the focus starts on Back or on text to change, and no key counts twice.
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === 'Enter' && (event.repeat || /** @type {Element} */ (event.target).matches('[type="checkbox"]'))) event.preventDefault();
    },
    onsubmit: async (/** @type {Event} */ event) => {
      event.preventDefault();
      yes.disabled = true;
      try {
        await run(new FormData(form));
        dialog.close();
      } catch (error) {
        const { code, message } = refusalOf(error);
        draw(fault, prose(sentence(message)), code === 'unreachable' && ' It may have been done; the page will show.');
        yes.disabled = false;
      }
    },
  }, h('h2', { id: 'question' }, title), h('p', {}, prose(text)), fields, fault, h('div', { class: 'buttons' }, back, yes));
  dialog.append(form);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  (/** @type {HTMLElement | null} */ (form.querySelector('input:not([type="checkbox"])')) ?? back).focus();
}
