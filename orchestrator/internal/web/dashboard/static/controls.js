// The buttons that steer a job. Each asks first.

import { Refusal, act } from './api.js';
import { h } from './dom.js';
import { count } from './format.js';
import { confirm, field, mayAct } from './widgets.js';

/** @type {Outcome[]} */
const retriable = ['failed', 'interrupted', 'timedout', 'down', 'skipped', 'held'];

/** @param {Summary} job @param {() => Summary | undefined} latest The job as it is when the user has answered. */
export function controls(job, latest) {
  const button = (/** @type {string} */ text, /** @type {() => void} */ onclick, key = text, kind = '') => h('button', { 'data-key': key, class: kind, onclick }, text);
  if (!mayAct()) return [];
  if (job.ended) {
    const some = job.workflow ? job.status !== 'success' && !job.parent : retriable.some((outcome) => job.counts?.[outcome]);
    return [some && button('Retry', () => retry(job))];
  }
  const verb = job.reason_code === 'needs_approval' ? 'Approve' : 'Resume';
  return [
    job.status !== 'canceling' && [
      job.status === 'paused' ? button(verb, () => resume(job, verb, latest), 'Pause', 'primary') : button('Pause', () => pause(job)), // One key, to keep the focus.
      !job.workflow && button('Resize', () => resize(job)),
    ],
    button('Cancel', () => cancel(job)),
  ];
}

/** @param {Summary} job */
const parts = (job) => (job.workflow ? 'steps' : 'minions');

/** @param {Summary} job */
function pause(job) {
  confirm({
    title: 'Pause this job?', verb: 'Pause', text: `No more ${parts(job)} start until it is resumed. The calls that have begun go on.`,
    run: () => act('pause', { jid: job.jid }),
  });
}

/** @param {Summary} job @param {string} verb @param {() => Summary | undefined} latest */
function resume(job, verb, latest) {
  const pending = job.counts?.pending ?? 0;
  confirm({
    title: verb === 'Approve' ? 'Approve this stage?' : 'Resume this job?', verb,
    text: `It is ${job.reason_code === 'restored' ? 'paused: ' : ''}${job.reason}. ${pending > 0 && !job.workflow ? `Still to start: ${count(pending, 'minion')}.` : ''}`,
    async run() {
      if (latest()?.reason !== job.reason) throw new Refusal('too_late', 'the job has moved on since you were asked; go back and look again');
      await act('resume', { jid: job.jid, stage: job.stage });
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

/** @param {Summary} job */
function retry(job) {
  // One id for all tries of this dialog, so that a second click after an error starts no second job.
  const id = [...crypto.getRandomValues(new Uint32Array(4))].join('-');
  const present = job.workflow ? [] : retriable.filter((outcome) => job.counts?.[outcome]);
  confirm({
    title: 'Retry this job?', verb: 'Retry',
    text: job.workflow ? 'A new job carries on from the steps that did not pass.' : 'A new job runs the same calls on the minions that you choose. Those that timed out may still be running.',
    fields: present.map((outcome) => check(outcome, `${count(job.counts?.[outcome] ?? 0)} ${outcome}`, outcome === 'failed')),
    async run(values) {
      const outcomes = [...values.keys()];
      if (!job.workflow && outcomes.length === 0) throw new Refusal('invalid', 'choose some minions');
      location.hash = `#/jobs/${(await act('retry', { jid: job.jid, outcomes, request_id: id })).jid}`;
    },
  });
}

/** @param {string} name @param {string} text @param {boolean} checked */
function check(name, text, checked) {
  return h('label', { class: 'check' }, h('input', { type: 'checkbox', name, checked }), text);
}
