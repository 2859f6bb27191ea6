// One minion's part in a batch: its calls, what it is writing, and its grains.

import { now } from './api.js';
import { draw, h } from './dom.js';
import { clock, duration, plain } from './format.js';
import { meaning, output } from './outputs.js';
import { badge, grainList, prose } from './widgets.js';

/** @param {import('./batch.js').Batch} batch @param {() => void} onClose */
export function panel(batch, onClose) {
  const root = h('aside', { class: 'panel card', hidden: true, tabindex: -1, 'aria-label': 'The chosen minion' });
  let id = '';
  /** Where the focus goes back to. @type {Element | null} */
  let opener = null;

  function redraw() {
    const target = batch.targets.get(id), minion = batch.minions.get(id);
    if ((root.hidden = !target) || !target) return;
    const live = root.querySelector('.live'), following = !live || live.scrollHeight - live.scrollTop - live.clientHeight < 20;
    draw(root,
      h('div', { class: 'title' }, h('h2', {}, id), h('button', { class: 'quiet', onclick: onClose }, 'Close')),
      h('div', { 'data-key': id },
        h('p', { class: 'facts' }, badge(target.outcome), target.started && [
          h('span', {}, `from ${clock(target.started)}`), h('span', {}, `${target.to ? 'took' : 'for'} ${duration((target.to || now()) - target.from)}`),
        ], !!target.retcode && h('span', {}, `retcode ${target.retcode}`)),
        meaning(target), calls(target),
        target.late && h('div', { class: 'call' }, h('h3', {}, `It returned late, with retcode ${target.late.retcode}`), output(batch, target.late)),
        minion && h('details', {}, h('summary', {}, 'Grains'), grainList(minion))));
    if (following) root.querySelector('.live')?.scrollTo(0, Number.MAX_SAFE_INTEGER);
  }

  /** @param {Target} target */
  function calls(target) {
    const ended = target.calls ?? [], failing = ended.some((call) => !['ok', 'skipped'].includes(call.outcome));
    const ahead = failing || !['pending', 'running'].includes(target.outcome) ? [] : batch.spec.calls?.slice(ended.length) ?? [];
    const running = target.outcome === 'running', [next] = running ? ahead.splice(0, 1) : [];
    return [
      ended.length > 0 ? ended.map((record) => call(record, record.outcome)) : output(batch, target),
      target.on_failure?.map((record) => call(record, record.outcome, 'on failure')),
      running && h('div', { class: 'call', 'data-key': 'running' }, next && heading(next, 'running'), written(ended.length)),
      ahead.map((later) => h('div', { class: 'call' }, heading(later, 'pending'))),
    ];
  }

  /** @param {CallRecord} record @param {Outcome} outcome @param {string} [when] */
  function call(record, outcome, when) {
    const remarks = [when, record.attempts > 1 && `${record.attempts} attempts`, record.retcode && `retcode ${record.retcode}`];
    return h('div', { class: 'call' }, heading(record, outcome, remarks.filter(Boolean).join(', ')), output(batch, record));
  }

  /** @param {Call} what @param {Outcome} outcome @param {string} [remarks] */
  function heading(what, outcome, remarks = '') {
    return h('h3', {}, h('span', { class: `cell is-${outcome}`, role: 'img', 'aria-label': outcome, title: outcome }), what.name ?? what.fun,
      h('span', { class: 'faint' }, [what.name && what.fun, what.run_on && `on ${what.run_on}`, remarks].filter(Boolean).join(', ')));
  }

  /** @param {number} ended How many of its calls have. */
  function written(ended) {
    const live = batch.live.get(id);
    if (live && live.call >= ended) return h('pre', { class: 'live', tabindex: 0 }, plain(live.text));
    return h('p', { class: 'faint' }, batch.spec.stream ? 'It has written nothing since this page was opened.' : prose('Its output comes when the call ends. Run a job with `--stream` to see it live.'));
  }

  /** @param {KeyboardEvent} event */
  function escape(event) {
    if (!root.isConnected) removeEventListener('keydown', escape);
    else if (event.key === 'Escape' && id && !document.querySelector('dialog')) onClose();
  }

  addEventListener('keydown', escape);
  return {
    root, draw: redraw,
    /** @param {string} chosen None closes it. */
    open(chosen) {
      const inside = root.contains(document.activeElement);
      id = chosen;
      redraw();
      if (id) {
        opener = document.activeElement;
        if (!opener?.closest('.grid')) root.focus({ preventScroll: true }); // In the grid, the arrow keys go on to other minions.
        batch.fetchGrains([id]).then(redraw, () => {}); // Its calls are shown without them.
      } else if (inside && opener instanceof HTMLElement) {
        opener.focus();
      }
    },
  };
}
