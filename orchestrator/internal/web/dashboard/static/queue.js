// The queue, and who waits for which lock.

import { h } from './dom.js';
import { count, plain, withLocalTimes } from './format.js';
import { jobCell, stateOf } from './jobs.js';
import { badge, empty, jobLink, listPage, pagedTable, section, some } from './widgets.js';

/** @type {Open<QueuePage>} */
export function queuePage(route) {
  return listPage('queue', h('h1', {}, 'Queue'), ({ running, waiting, summaries, locks }) => {
    const jobs = (/** @type {string} */ name, /** @type {Table<QueuedJob>} */ page) => pagedTable(route, name, page, (job) => job.jid, columnsWith(summaries));
    return [
      running.total + waiting.total === 0 && empty('Nothing runs or waits', 'A job is here until it ends. One with `--lock NAME` waits while another holds that lock.'),
      running.total > 0 && section('Running', jobs('running', running)),
      waiting.total > 0 && section('Waiting or paused', jobs('waiting', waiting)),
      locks.total > 0 && section('Locks', pagedTable(route, 'locks', locks, (lock) => lock.name, lockColumns)),
    ];
  });
}

/** @param {string} key @param {JobOf[]} jobs @param {number} [all] */
function someJobs(key, jobs, all = jobs.length) {
  return [
    some(key, jobs, 3, (job) => h('div', {}, jobLink(job.jid), h('span', { class: 'faint' }, ` of ${job.user}`))),
    all > jobs.length && h('div', { class: 'faint' }, `${count(all)} in all`),
  ];
}

/** Says what is in a job's way. @param {QueuedJob} job */
export function waitOf({ jid, waits_for: what, held_by: holders, due_to: ahead }, lead = '') {
  return what && [
    h('div', {}, lead, withLocalTimes(plain(what)), holders ? ', held by' : ahead && ', which goes first to'),
    someJobs(jid, holders ?? (ahead ? [ahead] : [])),
  ];
}

/** @param {QueuePage['summaries']} summaries @returns {Record<string, (job: QueuedJob) => Child>} */
function columnsWith(summaries) {
  return {
    Job: (job) => (summaries[job.jid] ? jobCell(summaries[job.jid]) : jobLink(job.jid, job.fun)),
    Status: (job) => badge(stateOf(summaries[job.jid] ?? job)),
    Place: (job) => job.place > 0 && count(job.place),
    Priority: (job) => job.priority,
    User: (job) => job.user,
    Locks: (job) => job.locks?.map((lock) => h('span', { class: 'tag' }, lock)),
    'Waits for': (job) => waitOf(job) || (summaries[job.jid]?.stalled && `step ${summaries[job.jid]?.stalled?.name}`),
  };
}

/** @type {Record<string, (lock: LockState) => Child>} */
const lockColumns = {
  Lock: (lock) => h('strong', {}, lock.name),
  Mode: (lock) => lock.mode ?? 'free',
  'Held by': (lock) => someJobs(`holders ${lock.name}`, lock.holders, lock.holder_count),
  Waiting: (lock) => someJobs(`waiters ${lock.name}`, lock.waiters, lock.waiter_count),
};
