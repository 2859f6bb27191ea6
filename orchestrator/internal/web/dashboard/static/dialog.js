// The question before every action.

import { Refusal, isCurrent, refusalOf } from './api.js';
import { draw, h } from './dom.js';
import { sentence } from './format.js';
import { prose } from './widgets.js';

/**
 * Asks before an action, and stays open with the reason if that is refused.
 * A preview asks the master what will happen. Nothing is confirmed unless it still says what the user has read.
 * @param {{ title: string, text?: string, verb: string, danger?: boolean, fields?: Child,
 *   preview?(values: FormData): Promise<Child>, run(values: FormData): Promise<unknown> }} question
 */
export function confirm({ title, text = '', verb, danger, fields, preview, run }) {
  const fault = h('p', { class: 'fault', role: 'alert' }), previewed = h('div', { class: 'preview', role: 'status' });
  const yes = h('button', { class: danger ? 'danger' : 'primary' }, verb);
  const back = h('button', { type: 'button', onclick: () => dialog.close() }, 'Back');
  const dialog = h('dialog', { 'aria-labelledby': 'question' });
  let asked = 0;

  /** @param {unknown} error @param {string} [more] */
  const fail = (error, more) => draw(fault, prose(sentence(refusalOf(error).message)), more);

  /** Returns whether the user can confirm. */
  async function refresh() {
    const turn = ++asked;
    yes.disabled = true;
    try {
      const content = await preview?.(new FormData(form));
      if (turn !== asked) return false;
      draw(previewed, content);
      draw(fault);
      yes.disabled = false;
    } catch (error) {
      if (turn !== asked) return false;
      draw(previewed);
      fail(error);
    }
    return !yes.disabled;
  }

  async function submit() {
    const read = previewed.textContent, values = new FormData(form);
    if (!isCurrent()) throw new Refusal('stale', 'nothing was done, as this page is out of date; wait until it has caught up, and look again');
    if (!await refresh() || !dialog.open) return;
    if (previewed.textContent !== read) throw new Refusal('too_late', 'nothing was done, as this has changed since you read it; look again');
    yes.disabled = true;
    await run(values);
    dialog.close();
  }

  /** @type {HTMLFormElement} */
  const form = h('form', {
    // A stray Enter confirms nothing: the focus starts on Back or on text to change, and no key counts twice.
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === 'Enter' && (event.repeat || /** @type {Element} */ (event.target).matches('[type="checkbox"], [name="comment"]'))) event.preventDefault();
    },
    onchange: () => preview && refresh(),
    onsubmit: (/** @type {Event} */ event) => {
      event.preventDefault();
      submit().catch((error) => {
        fail(error, ['unreachable', 'uncertain'].includes(refusalOf(error).code) ? ' It may have been done; the page will show.' : '');
        yes.disabled = false;
      });
    },
  }, h('h2', { id: 'question' }, title), text && h('p', {}, prose(text)), fields, previewed, fault, h('div', { class: 'buttons' }, back, yes));
  dialog.append(form);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  (/** @type {HTMLElement | null} */ (form.querySelector('input:not([type="checkbox"])')) ?? back).focus();
  if (preview) refresh();
}

/** @param {string} name @param {string} text @param {boolean} checked */
export function check(name, text, checked) {
  return h('label', { class: 'check' }, h('input', { type: 'checkbox', name, checked }), text);
}

/** One id for all tries of a dialog, so that a second click after an error starts no second job. */
export function requestID() {
  return [...crypto.getRandomValues(new Uint32Array(4))].join('-');
}
