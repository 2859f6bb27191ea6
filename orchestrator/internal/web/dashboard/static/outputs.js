// Equal outputs, folded together.

import { draw, h } from './dom.js';
import { count, outcomes, plain, sentence } from './format.js';
import { badge, empty, prose } from './widgets.js';

const foldsAtOnce = 20, maxNamed = 10, previewLength = 2000;

/** @param {import('./batch.js').Batch} batch @param {Returned} returned @param {number} [length] */
export function output(batch, returned, length = Infinity) {
  if (returned.retcode === undefined) return null;
  if (returned.return === undefined) return h('p', { class: 'faint' }, prose(`Too large to show here; \`brine jobs show ${batch.job?.jid}\` has it.`));
  const text = batch.outputs[returned.return];
  const shown = text === ''
    ? h('p', { class: 'faint' }, 'No output.')
    : h('pre', { tabindex: 0 }, text.length > length && '[… choose a minion for the start …]\n', plain(text.slice(-length)));
  const notes = (returned.cut ?? []).map(cutNote);
  if (returned.reason) notes.push(h('p', { class: 'faint' }, sentence(returned.reason)));
  return notes.length > 0 ? h('div', {}, shown, notes) : shown;
}

/** @param {Cut} cut */
function cutNote({ stream, cause, kept }) {
  const why = cause === 'open' ? 'a process that it left running may have written more' : 'the minion keeps no more';
  return h('p', { class: 'faint' }, `Its ${stream} is cut after ${count(kept, 'byte')}: ${why}.`);
}

const meanings = new Map([
  ['down', 'Not there, and ran nothing.'], ['skipped', 'The job stopped before its turn.'], ['timedout', 'Fell silent. Its call may still be running.'],
  ['interrupted', 'Its machine or supervisor died during the call, so the result is unknown.'], ['held', 'It was under a hold, and ran nothing.'],
]);

/** Says what an outcome without a return means. @param {Target} target */
export function meaning(target) {
  return target.retcode === undefined && meanings.has(target.outcome) && h('p', { class: 'faint' }, meanings.get(target.outcome));
}

/** @param {import('./batch.js').Batch} batch @param {(id: string) => void} onSelect */
export function folds(batch, onSelect) {
  const root = h('div', { class: 'folds' });
  let limit = foldsAtOnce;

  function redraw() {
    const ended = [...batch.targets.values()].filter((t) => t.outcome !== 'pending' && t.outcome !== 'running');
    const rank = (/** @type {Target[]} */ [t]) => (outcomes.indexOf(t.outcome) || outcomes.length); // Trouble comes first.
    const all = [...Map.groupBy(ended, (t) => `${t.outcome} ${t.retcode} ${t.return} ${t.reason} ${JSON.stringify(t.cut)}`)].sort(([, a], [, b]) => rank(a) - rank(b) || b.length - a.length);
    // Many kinds of failure must not hide what the others said.
    const usual = all.findIndex(([, [t]]) => t.outcome === 'ok'), shown = all.filter((_, i) => i < limit || i === usual);
    draw(root,
      all.length === 0 && empty('No results yet', 'Minions that return the same are shown together.'),
      shown.map(([key, alike]) => fold(key, alike)),
      all.length > shown.length && h('button', {
        onclick: () => {
          limit += foldsAtOnce;
          redraw();
        },
      }, `Show more of the other ${count(all.length - shown.length)}`));
  }

  /** @param {string} key @param {Target[]} alike */
  function fold(key, alike) {
    const [first] = alike;
    return h('article', { class: 'card', 'data-key': key },
      h('p', { class: 'chips' }, badge(first.outcome), h('strong', {}, count(alike.length, 'minion')),
        !!first.retcode && h('span', { class: 'faint' }, `retcode ${first.retcode}`),
        alike.slice(0, maxNamed).map(({ id }) => h('button', { 'data-key': id, class: 'chip', onclick: () => onSelect(id) }, id)),
        alike.length > maxNamed && h('span', { class: 'faint', 'data-key': 'more' }, `and ${count(alike.length - maxNamed)} more`)),
      meaning(first), output(batch, first, previewLength));
  }

  return { root, draw: redraw };
}
