// A cell for each target. The cells are made once, and news changes or hides only those that it names.

import { draw, h } from './dom.js';
import { count, naturally, tally } from './format.js';
import { empty } from './widgets.js';

const maxGroups = 200;
// Cells have names up to the first of these many targets, and are small from the second.
const maxNamed = 100, minSmall = 1500;

/** @typedef {{ counts: Counts, label: HTMLElement, root: HTMLElement }} Group */

/** @param {import('./batch.js').Batch} batch @param {(id: string) => void} onSelect */
export function grid(batch, onSelect) {
  const root = h('div', { class: 'grid card', role: 'group', 'aria-label': 'Minions. The arrow keys move between them.' });
  /** A cell that is hidden has no outcome. @type {Map<string, { button: HTMLButtonElement, outcome?: Outcome, group: Group }>} */
  const cells = new Map();
  const none = h('div');
  let grain = '', only = '', text = '', selected = '', current = '';
  // How many cells are shown, and between how many their size is good for.
  let shown = 0, fewest = 0, room = 0;

  const passes = (/** @type {string} */ id) => !only || batch.targets.get(id)?.outcome === only;
  const order = () => [...cells.values()].filter((cell) => cell.outcome).map((cell) => cell.button);

  /** @returns {[string, string[]][]} */
  function groups() {
    const ids = batch.targets.has(text) ? [text] : [...batch.targets.keys()].filter((id) => id.includes(text));
    if (!grain) return ids.length > 0 ? [['', ids]] : [];
    const all = [...Map.groupBy(ids, (id) => batch.grain(id, grain)?.slice(0, 200))]
      .sort(([a], [b]) => (a === undefined ? 1 : b === undefined ? -1 : naturally(a, b)))
      .map(([value, members]) => /** @type {[string, string[]]} */ ([value === undefined ? `no ${grain}` : `${grain} ${value}`, members]));
    // Those that the filter leaves empty come last, so that they take no place from the others.
    if (all.length > maxGroups) all.sort(([, a], [, b]) => Number(b.some(passes)) - Number(a.some(passes)));
    const rest = all.splice(maxGroups);
    return rest.length > 0 ? [...all, [`${count(rest.length)} more values`, rest.flatMap(([, members]) => members)]] : all;
  }

  function rebuild() {
    const focused = root.contains(document.activeElement), parts = groups(), n = parts.flatMap(([, ids]) => ids).filter(passes).length;
    [root.dataset.size, fewest, room] = n <= maxNamed ? ['named', 0, maxNamed] : n < minSmall ? ['medium', maxNamed / 2, minSmall - 1] : ['small', minSmall / 2, Infinity];
    root.classList.toggle('grouped', !!grain);
    // Ids that differ only at their end, or in the middle, are shown whole.
    root.style.setProperty('--letters', String(parts.flatMap(([, ids]) => ids).filter(passes).reduce((most, id) => Math.max(most, id.length), 0)));
    cells.clear();
    shown = 0;
    root.replaceChildren(none, ...parts.map(([name, ids]) => {
      /** @type {Group} */
      const group = { counts: {}, label: h('span', { class: 'faint' }), root: h('div', { class: 'group', hidden: true }) };
      const buttons = ids.map((id) => {
        const button = h('button', { class: 'cell', value: id, tabindex: -1, hidden: true });
        cells.set(id, { button, group });
        return button;
      });
      draw(group.root, name && h('h3', {}, h('span', { title: name }, name), group.label), h('div', { class: 'cells' }, buttons));
      return group.root;
    }));
    paint([...cells.keys()], focused);
    cells.get(selected)?.button.setAttribute('aria-current', 'true');
  }

  /** @param {string[]} ids @param {boolean} focused Whether the grid is to have the focus. */
  function paint(ids, focused) {
    /** @type {Set<Group>} */
    const touched = new Set();
    for (const id of ids) {
      const cell = cells.get(id), outcome = passes(id) ? batch.targets.get(id)?.outcome : undefined;
      if (!cell || cell.outcome === outcome) continue;
      const { button, group } = cell;
      if (cell.outcome) group.counts[cell.outcome] = (group.counts[cell.outcome] ?? 0) - 1;
      shown += Number(!!outcome) - Number(!!cell.outcome);
      cell.outcome = outcome;
      button.hidden = !outcome;
      touched.add(group);
      if (!outcome) continue;
      group.counts[outcome] = (group.counts[outcome] ?? 0) + 1;
      button.className = `cell is-${outcome}`;
      button.title = button.ariaLabel = `${id}: ${outcome}`;
      if (room === maxNamed && !button.firstChild) button.append(h('span', {}, id));
    }
    for (const group of touched) {
      draw(group.label, tally(group.counts));
      group.root.hidden = !Object.values(group.counts).some(Boolean);
    }
    none.hidden = shown > 0;
    draw(none, shown === 0 && (batch.targets.size > 0 ? empty('No minion matches', 'Clear the search, or choose another outcome.')
      : empty('No minions yet', 'This job is still to borrow its machines.')));
    rove(cells.get(current)?.outcome ? current : order()[0]?.value);
    if (focused && document.activeElement !== cells.get(current)?.button) cells.get(current)?.button.focus({ preventScroll: true });
  }

  /** The whole grid is one stop for the Tab key. @param {string} [id] */
  function rove(id = '') {
    cells.get(current)?.button.setAttribute('tabindex', '-1');
    cells.get(current = id)?.button.setAttribute('tabindex', '0');
  }

  /** Returns the nearest cell in the next row up or down. @param {HTMLElement[]} buttons @param {number} from @param {number} step */
  function across(buttons, from, step) {
    const { top, left } = buttons[from].getBoundingClientRect();
    let best = from, row = NaN, distance = Infinity;
    for (let i = from + step; buttons[i]; i += step) {
      const box = buttons[i].getBoundingClientRect();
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
    const buttons = order(), at = buttons.indexOf(/** @type {HTMLButtonElement} */ (event.target));
    /** @type {Record<string, (() => number) | undefined>} */
    const moves = {
      ArrowLeft: () => at - 1, ArrowRight: () => at + 1, ArrowUp: () => across(buttons, at, -1), ArrowDown: () => across(buttons, at, 1),
      Home: () => 0, End: () => buttons.length - 1,
    };
    const move = moves[event.key];
    if (!move || at < 0 || event.altKey || event.metaKey) return;
    event.preventDefault();
    const next = buttons[move()] ?? buttons[at];
    rove(next.value);
    next.focus();
    if (selected) onSelect(next.value);
  };

  return {
    root, rebuild,
    /** @param {string[]} ids Those that have changed. */
    update(ids) {
      paint(ids, root.contains(document.activeElement));
      if (shown < fewest || shown > room) rebuild();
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
      if (cells.get(id)?.outcome) rove(id);
    },
  };
}
