// A workflow as its graph. Each step is in the column after the last of those that it needs.

import { approveStage } from './controls.js';
import { draw, h, svg } from './dom.js';
import { plain, tally, total, withLocalTimes } from './format.js';
import { stateOf } from './jobs.js';
import { action, badge, empty, jobLink, mayAct, progress, prose, section, some } from './widgets.js';

const gap = { x: 48, y: 14 }, rollback = '(rollback)';

/** A box has room for the longest name. @param {string[]} names */
function boxFor(names) {
  const letter = 7.9, padding = 28, length = letter * Math.max(0, ...names.map((name) => name.length));
  const width = Math.min(Math.max(216, length + padding), 320);
  return { width, height: 66 + 19 * Math.max(Math.ceil(length / (width - padding) - 0.001), 1) };
}

/**
 * Places steps, which come after those that they need. An undo or a rollback comes after all.
 * @param {string[]} order @param {Map<string, string[]>} needs @param {string[]} later @param {{ width: number, height: number }} box
 */
function arrange(order, needs, later, box) {
  /** @type {Map<string, { column: number, row: number }>} */
  const places = new Map();
  /** @type {string[][]} */
  const columns = [];
  const before = (/** @type {string} */ name) => (needs.get(name) ?? []).flatMap((need) => places.get(need) ?? []);
  for (const name of order) {
    const column = Math.max(0, ...before(name).map((place) => place.column + 1));
    places.set(name, { column, row: 0 });
    (columns[column] ??= []).push(name);
  }
  if (later.length > 0) columns.push(later);
  /** The rows that a longer edge runs along, by column. @type {Set<number>[]} */
  const crossed = columns.map(() => new Set());
  columns.forEach((names, column) => {
    // Near those that it needs, so that few edges cross.
    const pull = new Map(names.map((name) => [name, before(name).reduce((sum, place, _, all) => sum + place.row / all.length, 0)]));
    let row = 0;
    for (const name of names.toSorted((a, b) => (pull.get(a) ?? 0) - (pull.get(b) ?? 0))) {
      while (crossed[column].has(row)) row++;
      places.set(name, { column, row: row++ });
    }
    for (const [name, wanted] of needs) {
      for (const from of wanted.map((need) => places.get(need)).filter((place) => place?.column === column)) {
        for (let between = column + 1; between < (places.get(name)?.column ?? 0); between++) crossed[between].add(from?.row ?? 0);
      }
    }
  });
  return new Map([...places].map(([name, { column, row }]) => [name, { x: column * (box.width + gap.x), y: row * (box.height + gap.y) }]));
}

/** @returns {View} */
export function flowView() {
  const graph = h('div', { class: 'graph card', tabindex: 0, role: 'group', 'aria-label': 'Steps' }), troubles = h('div');
  /** @type {Map<string, Step>} */
  let steps = new Map();
  /** @type {Map<string, string[]>} */
  let needs = new Map();
  /** @type {string[]} */
  let order = [];
  /** @type {StepState[]} */
  let underWay = [];
  let box = boxFor([]), places = arrange(order, needs, [], box), ended = false, paused = false;

  /** @param {string} name @param {Step & { stalled?: Step }} step */
  function node(name, step) {
    const { x, y } = places.get(name) ?? { x: 0, y: 0 }, needed = needs.get(name);
    const detail = step.kept ? 'kept from an earlier job' : tally(step.counts) || plain(step.reason ?? ''), state = stateOf(step);
    return h(step.jid ? 'a' : 'div', {
      'data-key': name, class: `step is-${state.replace(' ', '-')}`, href: step.jid && `#/jobs/${step.jid}`, title: [name, needed && `needs ${needed.join(', ')}`].filter(Boolean).join(' '),
      style: `left: ${x}px; top: ${y}px; width: ${box.width}px; height: ${box.height}px;`,
    }, h('strong', {}, name), total(step.counts) > 0 && progress(step.counts),
    h('span', { class: 'faint clipped', title: detail }, badge(state), ` ${detail}`, step.provider && ` · ${step.provider}`));
  }

  /** An edge keeps to its first step's row until the last gap. @param {string} first @param {string} then */
  function edge(first, then) {
    const [a, b] = [places.get(first), places.get(then)];
    if (!a || !b) return null;
    const [from, to, bend] = [a.y + box.height / 2, b.y + box.height / 2, b.x - gap.x / 2];
    return svg('path', { class: steps.get(first)?.status === 'success' && 'passed', d: `M${a.x + box.width} ${from}H${b.x - gap.x}C${bend} ${from} ${bend} ${to} ${b.x} ${to}` });
  }

  /** @param {[string, Step]} named */
  function trouble([name, step]) {
    const mayApprove = step.reason_code === 'needs_approval' && mayAct() && !paused;
    return h('div', { class: `reason title is-${step.status}`, 'data-key': name },
      h('span', {}, jobLink(step.jid ?? '', name), ': ', prose(withLocalTimes(plain(step.reason ?? '')))),
      mayApprove && action('Approve', () => approveStage(step, name), { kind: 'primary' }));
  }

  function redraw() {
    // The progress may have crossed the news of a step's end.
    const isOver = (/** @type {string} */ name) => ended || ['success', 'error', 'canceled'].includes(steps.get(name.split('/')[0])?.status ?? '');
    const all = new Map([...steps, ...underWay.filter((step) => !isOver(step.name)).map((step) => /** @type {[string, Step]} */ ([step.name, step]))]);
    const width = Math.max(0, ...[...places.values()].map((p) => p.x)) + box.width, height = Math.max(0, ...[...places.values()].map((p) => p.y)) + box.height;
    draw(graph, steps.size === 0 ? empty('No steps', 'This job has nothing to run or to undo so far.') : h('div', { style: `width: ${width}px; height: ${height}px;` },
      svg('svg', { width, height, 'aria-hidden': 'true' }, [...needs].flatMap(([name, wanted]) => wanted.map((need) => edge(need, name)))),
      [...steps.keys()].map((name) => node(name, all.get(name) ?? { status: 'pending' }))));
    const back = all.get(rollback), backSteps = [...all.keys()].filter((name) => name.startsWith(`${rollback}/`)).map((name) => name.slice(rollback.length + 1));
    const troubled = [...all].filter(([, step]) => step.jid && step.reason && ['error', 'paused', 'waiting', 'queued'].includes(step.status));
    draw(troubles,
      back?.jid && !isOver(rollback) && h('h3', { class: 'reason is-waiting', 'data-key': rollback }, 'Rolling back', backSteps.length > 0 && `, now ${backSteps.join(', ')}`, '. ', jobLink(back.jid, 'Follow the rollback.')),
      some('troubles', troubled, 20, trouble));
  }

  return {
    redraw, root: h('div', {}, troubles, section('Steps', graph)),
    show(news) {
      if (news.spec) { // The feed has started again.
        order = news.order ?? [];
        needs = new Map(Object.entries(news.needs ?? {}));
        steps = new Map(order.map((name) => [name, { status: 'pending' }]));
      }
      for (const [name, step] of Object.entries(news.steps ?? {})) steps.set(name, step);
      if (news.situation) underWay = news.situation.progress ?? [];
      if (news.job) [ended, paused] = [!!news.job.ended, news.job.status === 'paused'];
      if (news.spec || places.size !== steps.size) {
        box = boxFor([...steps.keys()]);
        places = arrange(order, needs, [...steps.keys()].slice(order.length), box);
      }
      redraw();
    },
  };
}
