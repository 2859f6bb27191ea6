// The list of jobs, and how any table shows a job.

import { h } from './dom.js';
import { clock, elapsed, plain, tally, total, withLocalTimes } from './format.js';
import { address } from './route.js';
import { badge, choice, empty, field, filters, isRestricted, jobLink, listPage, mayAct, pageLink, progress, search, table } from './widgets.js';

const statuses = ['unfinished', 'running', 'paused', 'waiting', 'queued', 'canceling', 'success', 'error', 'canceled'];

/** @type {Open<JobsPage>} */
export function jobsPage(route) {
  const form = filters(route,
    field('Search', search('search', route.get('search'), 'a command, a call, a step or a jid')),
    field('Status', choice('status', route.get('status'), { '': 'any', ...Object.fromEntries(statuses.map((s) => [s, s])) })),
    field('Minion', search('minion', route.get('minion'), 'web1 or web*')),
    field('User', search('user', route.get('user'), 'any')));
  return listPage('jobs', [h('h1', {}, 'Jobs'), form], (jobs) => [
    jobs.rows.length > 0 ? table(jobs.rows, (job) => job.jid, jobColumns)
    : route.query.size > 0 ? empty('No job matches', 'Minion and User take a whole name, or a glob like `web*`.')
    : empty('No jobs yet', advice()),
    olderAndNewer(route, jobs),
  ]);
}

function advice() {
  if (isRestricted()) return 'You see your own jobs here. Start one from a runbook, or with `brine run`.';
  return mayAct() ? "Start one with `brine run -b 2 '*' test.ping`, and it appears here at once." : 'A job appears here as soon as it is submitted.';
}

/** The query keeps where each newer page has ended, so that there is a way back. @param {import('./route.js').Route} route @param {JobsPage} jobs */
export function olderAndNewer(route, { rows, has_older: hasOlder }) {
  const cursors = route.get('before').split('-').filter(Boolean), turn = (/** @type {string[]} */ jids) => route.with({ before: jids.join('-') });
  return (hasOlder || cursors.length > 0) && h('div', { class: 'buttons' },
    cursors.length > 1 && pageLink('Newest', turn([])),
    pageLink('Newer', cursors.length > 0 && turn(cursors.slice(0, -1))),
    pageLink('Older', hasOlder && turn([...cursors, rows[rows.length - 1].jid])));
}

/** The status of a job or a step, but never "running" while all of it waits. @param {State & { stalled?: State }} job */
export function stateOf(job) {
  const { status, reason_code: code = '' } = job.status === 'running' && job.stalled || job;
  return ['needs_approval', 'waiting_for_approval'].includes(code) ? 'needs approval' : status;
}

/** @param {Cause} cause */
export function causeOf({ kind, name }) {
  const href = kind === 'runbook' ? address('runbooks', name) : !isRestricted() && (kind === 'schedule' ? address('schedules', name) : address('catalog', `${kind}/${name}`));
  return href ? h('a', { href }, `${kind} ${name}`) : `${kind} ${name}`;
}

/** Says what a job does, and where. @param {Summary} job @param {string} [href] */
export function jobCell(job, href = address('jobs', job.jid)) {
  return [
    h('a', { href, class: 'clamped' }, job.step && h('span', { class: 'tag' }, job.step), h('strong', {}, job.what), ' ', h('code', {}, plain(job.arguments))),
    h('span', { class: 'faint clamped' }, [job.target && `on ${job.target}`, job.cause && `${job.cause.kind} ${job.cause.name}`, job.retry_of && 'a retry', job.jid].filter(Boolean).join(' · ')),
  ];
}

/** @type {Record<string, (job: Summary) => Child>} */
export const jobColumns = {
  Job: (job) => jobCell(job),
  Status(job) {
    const retry = job.retries?.at(-1);
    return [badge(stateOf(job)), retry && h('div', { class: 'faint' }, jobLink(retry.jid, `retry: ${tally(retry.counts) || retry.status}`))];
  },
  Progress(job) {
    const partial = job.workflow && !job.ended; // Its counts are those of the steps that have ended, and so no measure of what is left.
    const counted = tally(job.counts) && !['waiting', 'queued'].includes(job.status) && `${tally(job.counts)}${partial ? ' so far' : ''}`;
    const text = job.stalled ? `step ${job.stalled.name} is ${job.stalled.reason}` : counted || job.reason;
    return [total(job.counts) > 0 && !partial && progress(job.counts), h('span', { class: 'faint clamped' }, withLocalTimes(plain(text)))];
  },
  User: (job) => job.user,
  Received: (job) => clock(job.received),
  Took: elapsed,
};
