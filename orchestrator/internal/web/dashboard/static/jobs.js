// The list of jobs.

import { draw, h } from './dom.js';
import { clock, elapsed, plain, tally, total } from './format.js';
import { badge, choice, empty, field, filters, jobLink, progress, search, table } from './widgets.js';

const statuses = ['unfinished', 'running', 'paused', 'waiting', 'queued', 'canceling', 'success', 'error', 'canceled'];

/** @param {URLSearchParams} query @param {() => void} changed @returns {Page<Table<Summary>>} */
export function jobsPage(query, changed) {
  let before = query.get('before') ?? '';
  const turnTo = (/** @type {string} */ jid) => {
    before = jid;
    changed();
  };
  const filter = filters(() => turnTo(''),
    field('Status', choice('status', query.get('status') ?? '', { '': 'any', ...Object.fromEntries(statuses.map((s) => [s, s])) })),
    field('Function', search('fun', query.get('fun') ?? '', 'cmd.*')),
    field('Minion', search('minion', query.get('minion') ?? '', 'web*')),
    field('User', search('user', query.get('user') ?? '', 'any')));
  const list = h('div', { class: 'results' });
  /** @type {Table<Summary> | undefined} */
  let jobs;

  function tick() {
    if (!jobs) return;
    const { rows } = jobs;
    draw(list,
      rows.length > 0 ? table(rows, (job) => job.jid, columns)
      : filter.inUse() || before ? empty('No job matches', 'Widen the filters. Each takes a part of a name, or a glob.')
      : empty('No jobs yet', "Start one with `brine run -b 2 '*' test.ping`, and it appears here at once."),
      h('div', { class: 'buttons' },
        before && h('button', { 'data-key': 'newest', onclick: () => turnTo('') }, 'Newest'),
        jobs.total > rows.length && h('button', { onclick: () => turnTo(rows[rows.length - 1].jid) }, 'Older')));
  }

  return {
    root: h('div', {}, h('h1', {}, 'Jobs'), filter.form, list),
    query: () => ({ ...filter.values(), before }),
    show(latest) {
      jobs = latest;
      tick();
    },
    tick,
  };
}

/** @type {Record<string, (job: Summary) => Child>} */
const columns = {
  Job: (job) => [
    jobLink(job.jid, h('span', { class: 'clipped' }, h('strong', {}, job.what), ' ', h('code', {}, plain(job.arguments)))),
    h('span', { class: 'faint clipped' }, [job.step && `step ${job.step}`, job.target && `on ${job.target}`, job.jid].filter(Boolean).join(' · ')),
  ],
  Status: (job) => badge(job.status),
  Progress(job) {
    const partial = job.workflow && !job.ended; // Its counts are those of the steps that have ended, and so no measure of what is left.
    const counted = tally(job.counts) && !['waiting', 'queued'].includes(job.status) && `${tally(job.counts)}${partial ? ' so far' : ''}`;
    return [total(job.counts) > 0 && !partial && progress(job.counts), h('span', { class: 'faint clipped' }, counted || job.reason)];
  },
  User: (job) => job.user,
  Received: (job) => clock(job.received),
  Took: elapsed,
};
