// A cell for each target. The cells are made once, and news changes only the classes of those that it names.

import { draw, h } from './dom.js';
import { count, naturally, tally } from './format.js';
import { empty } from './widgets.js';

const maxGroups = 200;
// Cells have names up to the first of these many targets, and are small from the second.
const maxNamed = 100, minSmall = 1500;

/** @typedef {{ ids: string[], counts: Counts, label: HTMLElement }} Group */

/** @param {import('./batch.js').Batch} batch @param {(id: string) => void} onSelect */
export function grid(batch, onSelect) {
  const root = h('div', { class: 'grid card', role: 'group', 'aria-label': 'Minions. The arrow keys move between them.' });
  /** @type {Map<string, { button: HTMLButtonElement, outcome: Outcome, group: Group }>} */
  const cells = new Map();
  /** @type {HTMLButtonElement[]} */
  let order = [];
  let grain = '', only = '', text = '', selected = '', current = '';

  /** @returns {[string, string[]][]} */
  function groups() {
    const ids = [...batch.targets.values()].filter((t) => t.id.includes(text) && (!only || t.outcome === only)).map((t) => t.id);
    if (!grain) return ids.length > 0 ? [['', ids]] : [];
    const all = [...Map.groupBy(ids, (id) => batch.grain(id, grain)?.slice(0, 200))]
      .sort(([a], [b]) => (a === undefined ? 1 : b === undefined ? -1 : naturally(a, b)))
      .map(([value, members]) => /** @type {[string, string[]]} */ ([value === undefined ? `no ${grain}` : `${grain} ${value}`, members]));
    const rest = all.splice(maxGroups);
    return rest.length > 0 ? [...all, [`${count(rest.length)} more values`, rest.flatMap(([, members]) => members)]] : all;
  }

  function rebuild() {
    const focused = root.contains(document.activeElement), parts = groups(), n = parts.reduce((sum, [, ids]) => sum + ids.length, 0);
    root.dataset.size = n <= maxNamed ? 'named' : n < minSmall ? 'medium' : 'small';
    root.classList.toggle('grouped', !!grain);
    cells.clear();
    root.replaceChildren(...parts.map(([name, ids]) => {
      /** @type {Group} */
      const group = { ids, counts: {}, label: h('span', { class: 'faint' }) };
      const buttons = ids.map((id) => {
        const button = h('button', { value: id, tabindex: -1 }, n <= maxNamed && h('span', {}, id));
        cells.set(id, { button, outcome: 'pending', group });
        return button;
      });
      group.counts.pending = ids.length;
      return h('div', { class: 'group' }, name && h('h3', {}, h('span', { title: name }, name), group.label), h('div', { class: 'cells' }, buttons));
    }));
    if (n === 0) {
      root.append(batch.targets.size > 0 ? empty('No minion matches', 'Clear the search, or choose another outcome.') : empty('No minions yet', 'This job is still to borrow its machines.'));
    }
    order = [...cells.values()].map((cell) => cell.button);
    paint([...cells.keys()]);
    rove(cells.has(current) ? current : order[0]?.value);
    cells.get(selected)?.button.setAttribute('aria-current', 'true');
    if (focused) cells.get(current)?.button.focus({ preventScroll: true });
  }

  /** @param {string[]} ids */
  function paint(ids) {
    /** @type {Set<Group>} */
    const touched = new Set();
    for (const id of ids) {
      const cell = cells.get(id), outcome = batch.targets.get(id)?.outcome;
      if (!cell || !outcome) continue;
      const { counts } = cell.group;
      counts[cell.outcome] = (counts[cell.outcome] ?? 0) - 1;
      counts[outcome] = (counts[outcome] ?? 0) + 1;
      cell.outcome = outcome;
      cell.button.className = `cell is-${outcome}`;
      cell.button.title = cell.button.ariaLabel = `${id}: ${outcome}`;
      touched.add(cell.group);
    }
    for (const group of touched) draw(group.label, tally(group.counts));
  }

  /** The whole grid is one stop for the Tab key. @param {string} [id] */
  function rove(id = '') {
    cells.get(current)?.button.setAttribute('tabindex', '-1');
    cells.get(current = id)?.button.setAttribute('tabindex', '0');
  }

  /** Returns the nearest cell in the next row up or down. @param {number} from @param {number} step */
  function across(from, step) {
    const { top, left } = order[from].getBoundingClientRect();
    let best = from, row = NaN, distance = Infinity;
    for (let i = from + step; order[i]; i += step) {
      const box = order[i].getBoundingClientRect();
      if (box.top === top) continue;
      if (Number.isNaN(row)) row = box.top;
      if (box.top !== row) break;
      if (Math.abs(box.left - left) < distance) [best, distance] = [i, Math.abs(box.left - left)];
    }
    return best;
  }

  root.onclick = (event) => {
    const button = /** @type {Element} */ (event.target).closest('button');
    if (button) onSelect(button.value);
  };
  root.onkeydown = (event) => {
    const at = order.indexOf(/** @type {HTMLButtonElement} */ (event.target));
    /** @type {Record<string, (() => number) | undefined>} */
    const moves = {
      ArrowLeft: () => at - 1, ArrowRight: () => at + 1, ArrowUp: () => across(at, -1), ArrowDown: () => across(at, 1), Home: () => 0, End: () => order.length - 1,
    };
    const move = moves[event.key];
    if (!move || at < 0 || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = order[move()] ?? order[at];
    rove(next.value);
    next.focus();
    if (selected) onSelect(next.value);
  };

  return {
    root, rebuild,
    /** @param {string[]} ids Those that have changed. */
    update(ids) {
      const misplaced = (/** @type {string} */ id) => cells.has(id) !== (id.includes(text) && batch.targets.get(id)?.outcome === only);
      if (only && ids.some(misplaced)) rebuild();
      else paint(ids);
    },
    /** @param {string} path */
    groupBy(path) {
      if (path === '' && grain === '') return;
      grain = path;
      rebuild();
    },
    /** @param {string} outcome @param {string} part */
    narrow(outcome, part) {
      [only, text] = [outcome, part];
      rebuild();
    },
    /** @param {string} id */
    select(id) {
      cells.get(selected)?.button.removeAttribute('aria-current');
      cells.get(selected = id)?.button.setAttribute('aria-current', 'true');
      if (cells.has(id)) rove(id);
    },
  };
}
