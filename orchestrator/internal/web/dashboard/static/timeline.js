// A row for each slot and a bar for each minion that has held it. Stragglers and failures are drawn strong, and the usual ones pale.

import { now } from './api.js';
import { draw, h } from './dom.js';
import { count, duration } from './format.js';
import { empty, some } from './widgets.js';

const rowHeight = 22, maxHeight = 260, axisHeight = 22, maxListed = 8;

/** @typedef {{ target: Target, slot: number, from: number, to: number, slow: boolean }} Bar */

/**
 * Puts each minion in a slot that was free when it started. The master does not number its slots, so this is one way that it could have gone.
 * @param {Iterable<Target>} targets @param {number} end @param {number} leadingSince
 */
function arrange(targets, end, leadingSince) {
  /** @type {Bar[]} */
  const bars = [];
  for (const target of targets) {
    if (target.from) bars.push({ target, slot: 0, from: target.from, to: target.to || Math.max(end, target.from), slow: false });
  }
  bars.sort((a, b) => a.from - b.from);
  const byEnd = bars.filter((bar) => bar.target.to).sort((a, b) => a.to - b.to), placed = new Set();
  let slots = 0, freed = 0;
  for (const bar of bars) {
    const first = byEnd[freed];
    bar.slot = first && first.to <= bar.from && placed.has(first) ? byEnd[freed++].slot : slots++;
    placed.add(bar);
  }
  // A slot that was held while no master led says nothing of its minion.
  const timed = byEnd.filter((bar) => !bar.target.recovered);
  const median = Float64Array.from(timed, (bar) => bar.to - bar.from).sort()[(timed.length - 1) >> 1];
  const untimed = bars.filter((bar) => (bar.target.to ? bar.target.recovered : bar.from < leadingSince));
  for (const bar of bars) bar.slow = timed.length >= 3 && bar.to - bar.from > Math.max(3 * median, median + 500);
  for (const bar of untimed) bar.slow = false;
  return { bars, slots, median, untimed: untimed.length };
}

/** Returns a round time between ticks, for at most so many. @param {number} span @param {number} most */
function tickStep(span, most) {
  const round = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200].map((s) => 1000 * s)];
  return round.find((step) => span / step <= most) ?? 86_400_000 * Math.ceil(span / most / 86_400_000);
}

/** @param {import('./batch.js').Batch} batch @param {(id: string) => void} onSelect @param {() => number} leadingSince */
export function timeline(batch, onSelect, leadingSince) {
  const canvas = h('canvas', { role: 'img' }), words = h('div'), root = h('div', { class: 'timeline card' }, canvas, words);
  /** The last drawn is on top. @type {{ bar: Bar, x: number, y: number, width: number, height: number }[]} */
  let boxes = [];
  let width = 0;

  function redraw() {
    const { job } = batch;
    const end = job?.ended ? Date.parse(job.ended) : now(), { bars, slots, median, untimed } = arrange(batch.targets.values(), end, leadingSince());
    if ((canvas.hidden = bars.length === 0)) return draw(words, empty('No minion has started', 'Each will have a bar here for as long as it holds its slot.'));
    const slow = bars.filter((bar) => bar.slow).sort((a, b) => b.to - b.from - (a.to - a.from));
    const outage = untimed > 0 ? `${count(untimed, 'minion')} held a slot while no master led, and cannot be timed. ` : '';
    const summary = `${count(slots, 'slot')}. ${outage}${median === undefined ? '' : `The median is ${duration(median)}. `}` +
      (slow.length > 0 ? `${count(slow.length, 'straggler')}, at over three times that:` : median === undefined ? '' : 'No stragglers.');
    canvas.ariaLabel = `Timeline of ${summary}`;
    draw(words, h('p', { class: 'chips' }, h('span', { class: 'faint' }, summary), some('stragglers', slow, maxListed, ({ target, from, to }) =>
      h('button', { 'data-key': target.id, class: 'chip', onclick: () => onSelect(target.id) }, target.id, h('span', { class: 'faint' }, ` ${duration(to - from)}`)))));
    paint(bars, slots, bars.some((bar) => !bar.target.to) ? end : bars.reduce((last, bar) => Math.max(last, bar.to), 0));
  }

  /** @param {Bar[]} bars @param {number} slots @param {number} end */
  function paint(bars, slots, end) {
    const row = Math.min(rowHeight, maxHeight / slots), height = row * slots, start = bars[0].from, span = Math.max(end - start, 1);
    canvas.style.height = `${height + axisHeight}px`;
    width = canvas.clientWidth;
    canvas.width = width * devicePixelRatio;
    canvas.height = (height + axisHeight) * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d')), style = getComputedStyle(canvas);
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.fontFamily}`;
    pen.textBaseline = 'middle';
    for (let t = 0, step = tickStep(span, width / 90); t <= span; t += step) {
      const x = Math.min(Math.round(t / span * width), width - 1), label = t === 0 ? '0' : duration(t).replace(/\.0| 0 \w+$/, '');
      pen.fillStyle = colour('line');
      pen.fillRect(x, 0, 1, height + 5);
      pen.fillStyle = colour('faint');
      pen.fillText(label, Math.max(0, Math.min(x - pen.measureText(label).width / 2, width - pen.measureText(label).width)), height + 14);
    }
    const gap = row >= 6 ? 2 : 0, strong = (/** @type {Bar} */ bar) => bar.slow || !['ok', 'running'].includes(bar.target.outcome);
    boxes = [];
    for (const [kind, alike] of [...Map.groupBy(bars, (bar) => `${Number(strong(bar))}${bar.target.outcome}`)].sort(([a], [b]) => a.localeCompare(b))) {
      const bold = kind[0] === '1', [fill, ink] = (kind === '1ok' ? ['text', 'card'] : [kind.slice(1), bold ? 'on-colour' : 'text']).map(colour);
      for (const bar of alike) {
        const length = (bar.to - bar.from) / span * width;
        const box = { bar, x: (bar.from - start) / span * width, y: bar.slot * row, width: length > 4 ? length - 1 : Math.max(length, bold ? 2 : 0.5), height: Math.max(row - gap, bold ? 2 : 0) };
        pen.globalAlpha = bold ? 1 : 0.3;
        pen.fillStyle = fill;
        pen.fillRect(box.x, box.y, box.width, box.height);
        if (box.height >= 12 && box.width > 30 && pen.measureText(bar.target.id).width < box.width - 8) {
          pen.globalAlpha = 1;
          pen.fillStyle = ink;
          pen.fillText(bar.target.id, box.x + 4, box.y + box.height / 2 + 0.5);
        }
        boxes.push(box);
      }
    }
  }

  /** @param {MouseEvent} event */
  const under = ({ offsetX: x, offsetY: y }) => boxes.findLast((b) => x >= b.x - 1 && x <= b.x + b.width + 1 && y >= b.y && y <= b.y + b.height + 1)?.bar;
  canvas.onmousemove = (event) => {
    const bar = under(event);
    canvas.title = bar ? `${bar.target.id}: ${bar.target.outcome}, ${duration(bar.to - bar.from)}` : '';
  };
  canvas.onclick = (event) => {
    const bar = under(event);
    if (bar) onSelect(bar.target.id);
  };
  new ResizeObserver(() => requestAnimationFrame(() => canvas.clientWidth !== width && redraw())).observe(root);
  const scheme = matchMedia('(prefers-color-scheme: dark)');
  scheme.onchange = () => (root.isConnected ? redraw() : (scheme.onchange = null));
  return { root, draw: redraw };
}
