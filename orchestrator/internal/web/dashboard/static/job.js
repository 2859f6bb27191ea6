// A job's page: its heading, and beneath that a batch or a workflow.

import { batchView } from './batch.js';
import { controls } from './controls.js';
import { draw, h } from './dom.js';
import { flowView } from './flow.js';
import { clock, count, elapsed, plain, sentence } from './format.js';
import { causeOf, stateOf } from './jobs.js';
import { waitOf } from './queue.js';
import { retryNotes } from './retry.js';
import { address } from './route.js';
import { whySection } from './why.js';
import { badge, jobLink, notice, prose, section, someMinions } from './widgets.js';

const maxNotes = 100;
/** Whether a job's reason is only its counts, which the page shows anyway. */
const onlyCounts = (/** @type {Summary} */ job) => !job.workflow && ['all_ok', 'not_all_ok'].includes(job.reason_code);

/** @type {Open<News>} */
export function jobPage(route) {
  const head = h('div', { class: 'job-head', tabindex: -1 }), history = h('div'), root = h('div', {}, head, history);
  /** @type {Summary | undefined} */
  let job;
  /** @type {View | undefined} */
  let view;
  /** @type {Note[]} */
  let notes = [];
  /** @type {Situation} */
  let situation = {};
  /** @type {Why | undefined} */
  let why;
  let leadingSince = 0;

  function drawHead() {
    if (!job) return;
    const state = stateOf({ ...job, stalled: situation.stalled }), { queued } = job.ended ? {} : situation;
    document.title = `${state} · ${job.what} · Brine`;
    draw(head,
      h('div', { class: 'title' },
        h('h1', {}, job.what, ' ', h('code', {}, plain(job.arguments))),
        h('div', { class: 'buttons' }, controls(job, situation, () => job))),
      h('p', { class: 'facts' }, h('span', { role: 'status' }, badge(state)), facts(job).map((fact) => fact && h('span', {}, fact))),
      job.reason && !onlyCounts(job) && h('p', { class: `reason is-${job.status}`, 'data-key': 'reason' }, prose(sentence(job.reason))),
      queued?.waits_for && (!job.reason || queued.held_by || queued.due_to) &&
        h('div', { class: 'reason is-waiting', 'data-key': 'wait' }, waitOf(queued, 'It waits for ')),
      retryNotes(situation.retries ?? []),
      job.pending_cleanups && h('div', { class: 'reason is-waiting', 'data-key': 'cleanups' },
        `It has left cleanups pending on ${count(job.pending_cleanups.count, 'minion')}. `, h('a', { href: address('safety') }, 'See which still are.'),
        someMinions('cleanups', job.pending_cleanups.minions)),
      job.notices?.map(notice),
      why && whySection(why));
  }

  return {
    root, feed: 'job',
    status(status) {
      leadingSince = Date.parse(status.leading_since ?? '') || leadingSince;
    },
    show(news) {
      if (news.spec) notes = []; // The feed has started again.
      job = news.job ?? job;
      situation = news.situation ?? situation;
      why = news.why ?? why;
      if (!job) return false;
      if (!view) head.after((view = job.workflow ? flowView() : batchView(route, () => leadingSince)).root);
      notes = notes.concat(news.notes ?? []).filter((note, i, all) => note.text !== all[i - 1]?.text).slice(-maxNotes);
      drawHead();
      view.show(news);
      draw(history, notes.length > 0 && section('History',
        h('ol', { class: 'card notes' }, notes.map((note) => h('li', {}, h('span', { class: 'faint' }, clock(note.at)), h('span', {}, sentence(note.text)))))));
      return !!news.job;
    },
    tick() {
      drawHead();
      view?.tick?.();
    },
    redraw() {
      drawHead();
      view?.redraw();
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
    job.changed !== undefined && `${count(job.changed)} ${job.test ? 'would change' : 'changed'}`,
    job.priority !== 0 && `priority ${job.priority}`,
    job.cause && ['from ', causeOf(job.cause)],
    job.parent && [`step ${job.step} of `, jobLink(job.parent, 'its workflow')],
    job.retry_of && ['a retry of ', jobLink(job.retry_of)],
    h('code', {}, job.jid),
  ];
}
