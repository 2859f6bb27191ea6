// A job's page: its heading, and beneath that a batch or a workflow.

import { batchView } from './batch.js';
import { controls } from './controls.js';
import { draw, h } from './dom.js';
import { flowView } from './flow.js';
import { clock, count, elapsed, plain, sentence } from './format.js';
import { badge, jobLink, notice, section } from './widgets.js';

const maxNotes = 100;
/** Whether a job's reason is only its counts, which the page shows anyway. */
const onlyCounts = (/** @type {Summary} */ job) => !job.workflow && ['all_ok', 'not_all_ok'].includes(job.reason_code);

/** @returns {Page<News>} */
export function jobPage() {
  const head = h('div', { class: 'job-head', tabindex: -1 }), history = h('div'), root = h('div', {}, head, history);
  /** @type {Summary | undefined} */
  let job;
  /** @type {Page<News> | undefined} */
  let view;
  /** @type {Note[]} */
  let notes = [];

  function drawHead() {
    if (!job) return;
    document.title = `${job.status} · ${job.what} · Brine`;
    draw(head,
      h('div', { class: 'title' },
        h('h1', {}, job.what, ' ', h('code', {}, plain(job.arguments))),
        h('div', { class: 'buttons' }, controls(job, () => job))),
      h('p', { class: 'facts' }, h('span', { role: 'status' }, badge(job.status)), facts(job).map((fact) => fact && h('span', {}, fact))),
      job.reason && !onlyCounts(job) && h('p', { class: `reason is-${job.status}`, 'data-key': 'reason' }, sentence(plain(job.reason))),
      job.notices?.map(notice));
  }

  return {
    root,
    show(news) {
      if (news.spec) notes = []; // The feed has started again.
      job = news.job ?? job;
      if (!view) head.after((view = job?.workflow ? flowView() : batchView()).root);
      notes = notes.concat(news.notes ?? []).filter((note, i, all) => note.text !== all[i - 1]?.text).slice(-maxNotes);
      drawHead();
      view.show(news);
      draw(history, notes.length > 0 && section('History',
        h('ol', { class: 'card notes' }, notes.map((note) => h('li', {}, h('span', { class: 'faint' }, clock(note.at)), h('span', {}, sentence(plain(note.text))))))));
    },
    tick() {
      drawHead();
      view?.tick?.();
    },
  };
}

/** @param {Summary} job @returns {Child[]} */
function facts(job) {
  return [
    job.target && ['on ', h('code', { class: 'target' }, job.target)],
    !!job.window && `${count(job.window)} at a time`,
    `by ${job.user} at ${clock(job.received)}`,
    job.started && `${job.ended ? 'took' : 'for'} ${elapsed(job)}`,
    job.priority !== 0 && `priority ${job.priority}`,
    job.parent && [`step ${job.step} of `, jobLink(job.parent, 'its workflow')],
    job.retry_of && ['a retry of ', jobLink(job.retry_of)],
    h('code', {}, job.jid),
  ];
}
