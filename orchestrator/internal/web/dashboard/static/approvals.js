// What waits for a person's approval, and all that one approval is for.

import { act } from './api.js';
import { confirm } from './dialog.js';
import { h } from './dom.js';
import { clock, count, plain, sentence } from './format.js';
import { jobCell, stateOf } from './jobs.js';
import { address } from './route.js';
import { action, badge, empty, field, jobLink, listPage, pageLink, pagedTable, prose, section, someMinions } from './widgets.js';

/** A canary stage is judged by its results, which are on its job's page. @param {Summary} job */
const pageFor = (job) => address(job.stage ? 'jobs' : 'approvals', job.jid);

/** @type {Open<Table<Summary>>} */
export function approvalsPage(route) {
  return listPage('approvals', h('h1', {}, 'Approvals'), (jobs) => (jobs.total > 0
    ? pagedTable(route, 'from', jobs, (job) => job.jid, {
      Job: (job) => jobCell(job, pageFor(job)),
      'Waits for': (job) => prose(sentence(job.reason)),
      User: (job) => job.user,
      Received: (job) => clock(job.received),
      Decision: (job) => pageLink(job.stage ? `See stage ${job.stage}` : 'Review', pageFor(job)),
    })
    : empty('Nothing waits for approval', 'A job is here while a policy wants approvals for it, or after a canary stage of a job with `--approve`.')));
}

/** @type {Open<ApprovalPage>} */
export function approvalPage(route) {
  return listPage('approval', null, ({ job, review, work = '' }) => [
    h('div', { class: 'title' },
      h('h1', {}, job ? [job.what, ' ', h('code', {}, plain(job.arguments))] : 'Approval'),
      review && job?.reason_code === 'waiting_for_approval' && h('div', { class: 'buttons' },
        action('Approve', () => decide(job, review, 'Approve'), { kind: 'primary' }), action('Reject', () => decide(job, review, 'Reject')))),
    h('p', { class: 'facts' }, job && [badge(stateOf(job)), h('span', {}, `by ${job.user} at ${clock(job.received)}`)], jobLink(route.id)),
    job?.reason && h('p', { class: `reason is-${job.status}`, 'data-key': 'reason' }, prose(sentence(job.reason))),
    review && [
      section('Approvals', h('div', { class: 'card' },
        review.needs.map(({ policy, count: n, from, given }) => h('p', {}, `The policy ${policy} needs ${n} of ${from?.join(', ') ?? 'the admins'}, and has ${given.length}.`)),
        review.needs.length === 0 && h('p', {}, 'No policy wants an approval for it.'),
        approvalLines(review.approvals, review.digest))),
      section(count(review.items.length, 'minion'), h('div', { class: 'card' }, someMinions('targets', review.items, 100))),
      section('What it does', h('pre', { class: 'whole', tabindex: 0 }, plain(work)), digestLine(review.digest)),
    ],
  ]);
}

/** @param {Approval[]} approvals @param {string} digest */
export function approvalLines(approvals, digest) {
  return approvals.map(({ user, time, comment, digest: approved }) =>
    h('p', { class: 'approval' }, `Approved by ${user} at ${clock(time)}`, approved !== digest && ', before it was changed', comment && `: ${plain(comment)}`));
}

/** @param {string} digest */
export function digestLine(digest) {
  return h('p', { class: 'faint' }, 'An approval is for just this, whose digest is ', h('code', {}, digest), '.');
}

export function commentField() {
  return field('Comment, such as a ticket', h('input', { name: 'comment', autocomplete: 'off' }));
}

/** The digest goes with the answer, so that it is only for what was shown. @param {Summary} job @param {Review} review @param {'Approve' | 'Reject'} verb */
function decide(job, { jid, digest, items }, verb) {
  confirm({
    title: `${verb} this job?`, verb, danger: verb === 'Reject', fields: commentField(),
    text: `It is ${job.what} on ${count(items.length, 'minion')}, by ${job.user}. ${verb === 'Approve' ? 'It starts once it has all its approvals.' : 'This cancels it.'}`,
    async run(values) {
      await act(verb === 'Approve' ? 'approve' : 'reject_job', { jid, digest, comment: String(values.get('comment')).trim() });
      location.hash = verb === 'Approve' ? address('jobs', jid) : address('approvals');
    },
  });
}
