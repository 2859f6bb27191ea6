// What calls have returned, and the minions that are alike folded together.

import { draw, h } from './dom.js';
import { count, outcomes, plain, sentence } from './format.js';
import { badge, diff, empty, prose, some } from './widgets.js';

const foldsAtOnce = 20, maxNamed = 10, previewLength = 2000;

/** @typedef {import('./batch.js').Batch} Batch */

/** A long text opens at its end, where a command says how it went. @param {string} text @param {number} length */
function tail(text, length) {
  return h('pre', { class: 'tail', tabindex: 0 }, h('span', {}, text.length > length && '[… choose a minion for the start …]\n', plain(text.slice(-length)).replace(/\n$/, '')));
}

/** @param {Part[]} parts @param {number} length */
function partsOf(parts, length) {
  const isText = (/** @type {Part} */ { name, text }) => ['diff', 'body', 'stdout', 'stderr'].includes(name) || text.includes('\n');
  const facts = parts.filter((part) => !isText(part) && part.name !== 'retcode'), texts = parts.filter((part) => isText(part) && part.text);
  return [
    facts.length > 0 && h('p', { class: 'faint' }, plain(facts.map(({ name, text }) => `${name}: ${text}`).join(' · '))),
    texts.map(({ name, text }) => (name === 'diff' ? diff(text) : [h('p', { class: 'faint part' }, plain(name)), tail(text, length)])),
    facts.length + texts.length === 0 && h('p', { class: 'faint' }, 'No output.'),
  ];
}

/** @param {Batch} batch @param {Returned} returned @param {number} length */
function output(batch, returned, length) {
  if (returned.return === undefined) return null;
  const { text, parts, too_large: tooLarge } = batch.outputs[returned.return];
  return [
    tooLarge ? h('p', { class: 'faint' }, prose(`Too large to show or to compare here; \`brine jobs show ${batch.job?.jid}\` has it.`))
    : parts ? partsOf(parts, length)
    : text ? tail(text, length)
    : h('p', { class: 'faint' }, 'No output.'),
    returned.cut?.map(cutNote),
    returned.reason && h('p', { class: 'faint' }, sentence(returned.reason)),
  ];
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

/** @param {PlannedCall} call @param {Outcome} outcome @param {Child[]} remarks */
export function heading({ name, fun, run_on: host, cleanup, on_failure: onFailure }, outcome, ...remarks) {
  return h('h3', {}, h('span', { class: `cell is-${outcome}`, role: 'img', 'aria-label': outcome, title: outcome }),
    [onFailure && 'on failure', cleanup && 'cleanup', name ?? fun].filter(Boolean).join(': '),
    h('span', { class: 'faint' }, [outcome, name && fun, host && `on ${host}`, ...remarks].filter(Boolean).join(', ')));
}

/**
 * All that a minion's calls have given so far. A fold shows less of each, and nothing that may differ among its minions.
 * @param {Batch} batch @param {Target} target @param {boolean} folded
 */
export function results(batch, target, folded) {
  const length = folded ? previewLength : Infinity;
  const call = (/** @type {CallRecord} */ record) => h('div', { class: 'call' },
    heading(record, record.outcome, !folded && record.attempts > 1 && `${record.attempts} attempts`, !!record.retcode && `retcode ${record.retcode}`),
    output(batch, record, length));
  const meaning = target.outcome === 'timedout' && target.late ? 'Fell silent, and was written off.' : meanings.get(target.outcome);
  return [
    target.retcode === undefined && meaning && h('p', { class: 'faint' }, meaning),
    target.calls ? target.calls.map(call) : output(batch, target, length),
    target.on_failure?.map((record) => call({ ...record, on_failure: true })),
    target.late && h('div', { class: 'call' }, h('h3', {}, `It returned late, with retcode ${target.late.retcode}`), output(batch, target.late, length)),
  ];
}

/** @param {Batch} batch @param {(id: string) => void} onSelect */
export function folds(batch, onSelect) {
  const root = h('div', { class: 'folds' });
  let limit = foldsAtOnce;

  function redraw() {
    const ended = [...batch.targets.values()].filter((t) => t.outcome !== 'pending' && t.outcome !== 'running');
    // Trouble comes first, and the worst is a minion whose calls on failure have failed too.
    const rank = (/** @type {Target[]} */ [t]) => (isStranded(t) ? 0 : outcomes.indexOf(t.outcome) || outcomes.length);
    const all = [...Map.groupBy(ended, (t) => t.group)].sort(([, a], [, b]) => rank(a) - rank(b) || b.length - a.length);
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
        isStranded(first) && h('strong', { class: 'fault' }, 'on_failure has not succeeded'),
        !!first.retcode && h('span', { class: 'faint' }, `retcode ${first.retcode}`),
        some(key, alike, maxNamed, ({ id }) => h('button', { 'data-key': id, class: 'chip', onclick: () => onSelect(id) }, id))),
      results(batch, first, true));
  }

  return { root, draw: redraw };
}

/** @param {Target} target */
function isStranded(target) {
  return !!target.on_failure?.some((call) => !['ok', 'skipped'].includes(call.outcome));
}
