// One minion's part in a batch: its calls, what it is writing, and its grains.

import { now } from './api.js';
import { draw, h } from './dom.js';
import { clock, duration, plain } from './format.js';
import { heading, results } from './outputs.js';
import { badge, grainList, minionLink, prose } from './widgets.js';

/** @param {import('./batch.js').Batch} batch @param {() => void} onClose */
export function panel(batch, onClose) {
  const root = h('aside', { class: 'panel card', hidden: true, tabindex: -1, 'aria-label': 'The chosen minion' });
  let id = '';
  /** Where the focus goes back to. @type {Element | null} */
  let opener = null;

  function redraw() {
    const target = batch.targets.get(id), minion = batch.minions.get(id);
    if ((root.hidden = !target) || !target) return;
    draw(root,
      h('div', { class: 'title' }, h('h2', {}, minionLink(id)), h('button', { class: 'quiet', onclick: onClose }, 'Close')),
      h('div', { 'data-key': id },
        h('p', { class: 'facts' }, badge(target.outcome), target.started && [
          h('span', {}, `from ${clock(target.started)}`), h('span', {}, `${target.to ? 'took' : 'for'} ${duration((target.to || now()) - target.from)}`),
        ], !!target.retcode && h('span', {}, `retcode ${target.retcode}`)),
        target.recovered && h('p', { class: 'faint' }, 'No master led for a part of that time, so it may have finished sooner.'),
        results(batch, target, false), ahead(target),
        minion && h('details', {}, h('summary', {}, 'Grains'), grainList(minion))));
  }

  /** The call that runs, and those that follow if it succeeds. @param {Target} target */
  function ahead(target) {
    if (target.outcome !== 'pending' && target.outcome !== 'running') return null;
    const ended = target.calls ?? [], failure = ended.find((call) => !['ok', 'skipped'].includes(call.outcome));
    const left = failure
      ? batch.calls.filter((call) => call.on_failure).slice(target.on_failure?.length ?? 0).filter((call) => call.run_on || failure.outcome !== 'timedout')
      : batch.calls.filter((call) => !call.on_failure).slice(ended.length);
    const [running] = target.outcome === 'running' ? left.splice(0, 1) : [];
    return [
      running && h('div', { class: 'call', 'data-key': 'running' }, heading(running, 'running'), written(batch.calls.indexOf(running))),
      left.map((later) => h('div', { class: 'call' }, heading(later, 'pending'))),
    ];
  }

  /** @param {number} call The index of the one that runs. */
  function written(call) {
    const live = batch.live.get(id);
    if (live && live.call >= call) return h('pre', { class: 'live tail', tabindex: 0 }, h('span', {}, plain(live.text)));
    return h('p', { class: 'faint' }, batch.spec.stream ? 'No output has come since this page was opened.' : prose('Its output comes when the call ends. Run a job with `--stream` to see it live.'));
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
