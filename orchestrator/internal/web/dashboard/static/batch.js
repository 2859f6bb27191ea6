// A batch: what is known of its targets, and the parts that show them.

import { act, refusalOf } from './api.js';
import { draw, h } from './dom.js';
import { count, grainText, naturally, outcomes, plain, sentence } from './format.js';
import { grid } from './grid.js';
import { folds } from './outputs.js';
import { panel } from './panel.js';
import { timeline } from './timeline.js';
import { field, progress, search, section } from './widgets.js';

const liveLength = 32_768; // Of each minion that runs.
const grainsAtOnce = 1000;

/** A progress bar draws its line again after each carriage return. @param {string} line */
const lastDrawn = (line) => line.slice(line.lastIndexOf('\r', line.replace(/\r{1,4}$/, '').length - 1) + 1) || line;

/** All that the parts show. */
export class Batch {
  /** @type {Summary | undefined} */ job;
  /** @type {Spec} */ spec = {};
  /** In order of id. @type {Map<string, Target>} */ targets = new Map();
  /** @type {PlannedCall[]} */ calls = [];
  /** @type {Output[]} */ outputs = [];
  /** What the running calls have written since the page was opened. @type {Map<string, { call: number, attempt: number, text: string, ends: number[] }>} */ live = new Map();
  /** Those whose grains have been fetched. @type {Map<string, Minion>} */ minions = new Map();

  /** @param {News} news */
  apply(news) {
    if (news.spec) { // The feed has started again, and tells all anew.
      this.spec = news.spec;
      this.calls = news.calls ?? [];
      this.outputs = [];
    }
    this.job = news.job ?? this.job;
    if (news.targets) {
      const known = news.spec ? new Map() : this.targets;
      this.targets = new Map(news.targets.map((id) => [id, known.get(id) ?? { id, outcome: 'pending', group: '', from: NaN, to: NaN }]));
    }
    for (const output of news.outputs ?? []) this.outputs.push(output);
    for (const output of news.live ?? []) this.#write(output);
    for (const [id, record] of Object.entries(news.minions ?? {})) {
      if (record.outcome !== 'running') this.live.delete(id);
      if (this.targets.has(id)) this.targets.set(id, { ...record, id, from: Date.parse(record.started ?? ''), to: Date.parse(record.ended ?? '') });
    }
  }

  /** @param {LiveOutput} output */
  #write(output) {
    const { call = 0, attempt = 0 } = output, stream = Number(!!output.stderr);
    let live = this.live.get(output.id);
    if (live?.call !== call || live.attempt !== attempt) this.live.set(output.id, live = { call, attempt, text: '', ends: [0, 0] });
    const text = live.text + (output.from > live.ends[stream] ? '[…]\n' : '') + output.text;
    live.text = text.split('\n').map(lastDrawn).join('\n').slice(-liveLength);
    live.ends[stream] = output.to;
  }

  #fetching = Promise.resolve();

  /** One fetch runs at a time, so that none asks for what another is getting. @param {string[]} ids */
  fetchGrains(ids) {
    const fetch = () => this.#fetchMissing(ids);
    return this.#fetching = this.#fetching.then(fetch, fetch);
  }

  /** @param {string[]} ids */
  async #fetchMissing(ids) {
    const missing = ids.filter((id) => !this.minions.has(id));
    for (let i = 0; i < missing.length; i += grainsAtOnce) {
      const { items } = await act('minions', { tgt: missing.slice(i, i + grainsAtOnce), tgt_type: 'list', grains: true });
      for (const minion of items) this.minions.set(minion.id, minion);
    }
  }

  /** @param {string} id @param {string} path Like rack or app:tier. */
  grain(id, path) {
    /** @type {unknown} */
    let value = this.minions.get(id)?.grains;
    for (const key of path.split(':')) value = value instanceof Object && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
    return value === undefined ? undefined : grainText(value);
  }
}

/** @param {import('./route.js').Route} route @param {() => number} leadingSince @returns {View} */
export function batchView(route, leadingSince) {
  const batch = new Batch(), detail = panel(batch, () => select(''));
  const cells = grid(batch, select), slots = timeline(batch, select, leadingSince), outputs = folds(batch, select);
  const totals = h('div', { class: 'totals' }), fault = h('p', { class: 'fault', role: 'alert' }), names = h('datalist', { id: 'grains' });
  const [groupBy, find] = [search('group', '', 'a grain'), search('find', route.get('find'), 'part of an id')];
  const spec = h('pre', { tabindex: 0 });
  let only = route.get('only'), behind = false;

  /** @param {string} id */
  function select(id) {
    route.note({ minion: id });
    cells.select(id);
    detail.open(id);
  }

  async function regroup() {
    const path = groupBy.value.trim(), ids = [...batch.targets.keys()];
    try {
      await batch.fetchGrains(path ? ids : ids.slice(0, 100)); // So many are enough for suggestions.
      draw(fault);
    } catch (error) {
      draw(fault, sentence(`the grains cannot be read: ${refusalOf(error).message}`));
    }
    const known = new Set([...batch.minions.values()].slice(0, 100).flatMap((minion) => Object.keys(minion.grains ?? {})));
    draw(names, [...known].sort(naturally).slice(0, 200).map((value) => h('option', { value })));
    if (path === groupBy.value.trim()) cells.groupBy(ids.some((id) => batch.grain(id, path) !== undefined) ? path : '');
  }

  function drawTotals() {
    const counts = batch.job?.counts;
    if (only && !counts?.[/** @type {Outcome} */ (only)]) narrow('');
    draw(totals, progress(counts), h('div', { class: 'legend' }, outcomes.map((outcome) => !!counts?.[outcome] && h('button', {
      'data-key': outcome, class: 'quiet', 'aria-pressed': String(only === outcome), title: 'Show only these',
      onclick: () => {
        narrow(only === outcome ? '' : outcome);
        drawTotals();
      },
    }, h('span', { class: `cell is-${outcome}` }), h('strong', {}, count(counts[outcome])), ` ${outcome}`))));
  }

  /** @param {string} outcome */
  function narrow(outcome) {
    only = outcome;
    route.note({ only, find: find.value.trim() });
    cells.narrow(only, find.value.trim());
  }

  /** These look at every target, so they keep to the page's clock and not to the feed's. */
  function tick() {
    if (behind || !batch.job?.ended) slots.draw();
    if (behind) outputs.draw();
    behind = false;
    detail.draw();
  }

  groupBy.setAttribute('list', names.id);
  groupBy.onfocus = regroup;
  groupBy.oninput = () => {
    route.note({ group: groupBy.value.trim() });
    regroup();
  };
  find.oninput = () => narrow(only);
  const root = h('div', {}, totals, h('div', { class: 'batch' }, h('div', { class: 'batch-main' },
    section('Minions', h('div', { class: 'filters' }, field('Group by', groupBy), field('Find', find), names), fault, cells.root),
    section('Slots', slots.root), section('Outputs', outputs.root),
    h('details', { class: 'spec' }, h('summary', {}, 'The spec, as it was submitted'), spec)), detail.root));
  return {
    root, tick,
    redraw() {
      behind = true;
      tick();
    },
    show(news) {
      if (!news.job) return;
      const first = !batch.job;
      batch.apply(news);
      if (first) draw(spec, plain(JSON.stringify(batch.spec, null, 2)));
      if (first) groupBy.value = route.get('group') || (batch.spec.group_by ?? Object.keys(batch.spec.max_per ?? {})[0] ?? '');
      if (first) narrow(only);
      else if (news.targets) cells.rebuild();
      else cells.update(Object.keys(news.minions ?? {}));
      if (news.targets && groupBy.value) regroup();
      if (first && route.get('minion')) select(route.get('minion'));
      drawTotals();
      behind = true;
      if (news.spec) tick();
      else detail.draw();
    },
  };
}
