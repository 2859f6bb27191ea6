// The buttons that steer a job. Each asks first.

import { Refusal, act, isLeaderOld } from './api.js';
import { check, confirm } from './dialog.js';
import { h } from './dom.js';
import { count, sentence } from './format.js';
import { retryButton } from './retry.js';
import { address } from './route.js';
import { runAfterTestButton } from './runbooks.js';
import { action, field, mayAct, pageLink } from './widgets.js';

/** @param {Summary} job @param {Situation} situation @param {() => Summary | undefined} latest The job as it is when the user has answered. */
export function controls(job, situation, latest) {
  const review = job.reason_code === 'waiting_for_approval' && pageLink('Review', address('approvals', job.jid));
  if (!mayAct()) return [review];
  if (job.ended) return [job.test ? runAfterTestButton(job) : retryButton(job, situation.retries ?? [])];
  const first = { key: 'Pause', kind: 'primary' }; // One key for all three, to keep the focus.
  return [
    review,
    job.status !== 'canceling' && [
      job.reason_code === 'needs_approval' ? action('Approve', () => approveStage(job), first)
      : job.status === 'paused' ? action('Resume', () => resume(job, situation, latest), first)
      : action('Pause', () => pause(job)),
      !job.workflow && action('Resize', () => resize(job)),
    ],
    action('Cancel', () => cancel(job)),
  ];
}

/** @param {Summary} job */
const parts = (job) => (job.workflow ? 'steps or minions' : 'minions');

/** @param {Counts | null | undefined} counts */
const stillToStart = (counts) => (counts?.pending ? ` Still to start: ${count(counts.pending, 'minion')}.` : '');

/** @param {Summary} job */
function pause(job) {
  confirm({
    title: 'Pause this job?', verb: 'Pause', text: `No more ${parts(job)} start until it is resumed. The calls that have begun go on.`,
    run: () => act('pause', { jid: job.jid }),
  });
}

/**
 * The master refuses unless it is still this stage that waits.
 * @param {{ jid?: string, stage?: number, reason?: string, counts?: Counts | null }} job @param {string} [step] Its name, on a workflow's page.
 */
export function approveStage({ jid, stage, reason = '', counts }, step) {
  confirm({
    title: `Approve canary stage ${stage ?? ''}${step ? ` of step ${step}` : ''}?`, verb: 'Approve',
    text: sentence(`it is ${reason}`) + stillToStart(counts),
    async run() {
      if (!stage) throw new Refusal('invalid', 'the leader is too old to approve just this stage; use `brine jobs resume`');
      await act('resume', { jid, stage });
    },
  });
}

/** It approves no canary stage. @param {Summary} job @param {Situation} situation @param {() => Summary | undefined} latest */
function resume(job, { progress = [] }, latest) {
  const canaries = progress.filter((step) => step.reason_code === 'needs_approval').map((step) => step.name), old = isLeaderOld();
  confirm({
    title: 'Resume this job?', verb: 'Resume',
    text: sentence(`it is ${job.reason_code === 'restored' ? 'paused: ' : ''}${job.reason}`) + (job.workflow ? '' : stillToStart(job.counts)) +
      (old ? ' The leader is of the first release, so this also approves any canary stage that waits.'
      : canaries.length > 0 ? ` This does not approve the canaries of ${canaries.join(', ')}, which go on waiting.` : ''),
    async run() {
      if (latest()?.reason !== job.reason) throw new Refusal('too_late', 'the job has moved on since you were asked; go back and look again');
      await act('resume', { jid: job.jid, no_approve: !old || undefined });
    },
  });
}

/** @param {Summary} job */
function resize(job) {
  confirm({
    title: 'Resize the window', verb: 'Resize', text: 'Minions that run keep their slots.',
    fields: field('Minions at a time, like 10 or 25%', h('input', { name: 'batch', value: job.window, required: true, autocomplete: 'off' })),
    run: (values) => act('resize', { jid: job.jid, batch: String(values.get('batch')).trim() }),
  });
}

/** @param {Summary} job */
function cancel(job) {
  confirm({
    title: 'Cancel this job?', verb: 'Cancel the job', danger: true, text: `No more ${parts(job)} start. Minions that have begun finish their calls.`,
    fields: check('kill', 'Also kill the calls that run. Machines may be left drained.', false),
    run: (values) => act(values.has('kill') ? 'kill' : 'cancel', { jid: job.jid }),
  });
}
