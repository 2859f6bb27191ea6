// The queue, and who waits for which lock.

import { draw, h } from './dom.js';
import { count } from './format.js';
import { badge, empty, jobLink, rest, section, table } from './widgets.js';

/** @returns {Page<QueuePage>} */
export function queuePage() {
  const results = h('div', { class: 'results' });
  return {
    root: h('div', {}, h('h1', {}, 'Queue'), results),
    show({ jobs, locks }) {
      draw(results,
        jobs.total > 0 ? table(jobs.rows, (job) => job.jid, jobColumns)
        : empty('Nothing runs or waits', 'A job is here until it ends. One with `--lock NAME` waits while another holds that lock.'),
        rest(jobs, 'brine queue list'),
        locks.total > 0 && section('Locks', table(locks.rows, (lock) => lock.name, lockColumns), rest(locks, 'brine queue locks')));
    },
  };
}

/** @param {JobOf[]} jobs @param {number} [all] */
function some(jobs, all = jobs.length) {
  const shown = jobs.slice(0, 3);
  return [
    shown.map((job) => h('div', {}, jobLink(job.jid), h('span', { class: 'faint' }, ` of ${job.user}`))),
    all > shown.length && h('div', { class: 'faint' }, `and ${count(all - shown.length)} more`),
  ];
}

/** @type {Record<string, (job: QueuedJob) => Child>} */
const jobColumns = {
  Job: (job) => [jobLink(job.jid, h('strong', { class: 'clipped' }, job.fun)), h('span', { class: 'faint' }, job.jid)],
  Status: (job) => badge(job.status),
  Place: (job) => job.place > 0 && count(job.place),
  Priority: (job) => job.priority,
  User: (job) => job.user,
  Locks: (job) => job.locks?.map((lock) => h('span', { class: 'tag' }, lock)),
  'Waits for': ({ waits_for: what, held_by: holders, due_to: ahead }) =>
    what && [h('div', {}, what, holders ? ', held by' : ahead && ', which goes first to'), some(holders ?? (ahead ? [ahead] : []))],
};

/** @type {Record<string, (lock: LockState) => Child>} */
const lockColumns = {
  Lock: (lock) => h('strong', {}, lock.name),
  Mode: (lock) => lock.mode ?? 'free',
  'Held by': (lock) => some(lock.holders, lock.holder_count),
  Waiting: (lock) => some(lock.waiters, lock.waiter_count),
};
