// Retrying a job, after the master has said what that will do.

import { Refusal, act, isLeaderOld, session } from './api.js';
import { check, confirm, requestID } from './dialog.js';
import { h } from './dom.js';
import { count, plain, tally } from './format.js';
import { address } from './route.js';
import { action, badge, isRestricted, jobLink, notice, pageLink } from './widgets.js';

/** @type {Outcome[]} */
const retriable = ['failed', 'interrupted', 'timedout', 'down', 'skipped', 'held'];
const maxNamed = 12;

/** @param {Summary} job @param {Retry[]} retries */
export function retryButton(job, retries) {
  const some = job.workflow ? job.status !== 'success' : retriable.some((outcome) => job.counts?.[outcome]);
  if (!some) return null;
  // A step alone would run outside its workflow's locks and record.
  if (job.parent) return pageLink('Retry in its workflow', address('jobs', job.parent));
  return action(retries.length > 0 ? 'Retry again' : 'Retry', () => retry(job), { key: 'Retry' });
}

/** @param {Retry[]} retries */
export function retryNotes(retries) {
  return retries.map(({ jid, user, status, counts }) => h('p', { class: `reason retried is-${status}`, 'data-key': jid },
    `Retried by ${user} as `, isRestricted() && user !== session()?.user ? h('code', {}, jid) : jobLink(jid), ' ', badge(status), ` ${tally(counts)}`));
}

/** @param {Summary} job */
function retry(job) {
  const id = requestID(), present = job.workflow ? [] : retriable.filter((outcome) => job.counts?.[outcome]);

  /** @param {FormData} values */
  function requestOf(values) {
    const outcomes = [...values.keys()];
    if (!job.workflow && outcomes.length === 0) throw new Refusal('invalid', 'choose some minions');
    return { jid: job.jid, outcomes, request_id: id };
  }

  confirm({
    title: 'Retry this job?', verb: 'Retry',
    text: job.workflow ? 'A new job carries on from the steps that did not pass.' : 'A new job runs the same calls, from the first, on the minions that you choose.',
    fields: present.map((outcome) => check(outcome, `${count(job.counts?.[outcome] ?? 0)} ${outcome}`, outcome === 'failed')),
    async preview(values) {
      const request = requestOf(values);
      if (isLeaderOld()) return notice('the leader is of the first release, and cannot say what will run; it uses the window that the job was submitted with');
      const { batch, workflow } = await act('plan_retry', request), plan = batch ?? workflow;
      return [
        batch && batchPlan(batch), workflow && flowPlan(workflow),
        values.has('timedout') && notice('those that timed out may still be running'),
        plan?.bindings?.map(({ kind, name, rules }) => notice(`the ${kind} ${name} binds it: ${rules.join('; ')}`)),
        plan?.notices?.map(notice),
      ];
    },
    async run(values) {
      location.hash = address('jobs', (await act('retry', requestOf(values))).jid);
    },
  });
}

/** @param {string[]} ids @param {number} [all] */
function names(ids, all = ids.length) {
  const shown = ids.slice(0, maxNamed);
  return shown.join(', ') + (all > shown.length ? ` … (${count(all)} in all)` : '');
}

/** @param {BatchPlan} plan */
function batchPlan({ items, stages, stop }) {
  const idsOf = (/** @type {(minion: PlannedMinion) => unknown} */ test) => items.filter(test).map((minion) => minion.id);
  const running = idsOf((m) => m.place), held = idsOf((m) => m.held), down = idsOf((m) => !m.up && !m.held);
  const rounds = Map.groupBy(items.filter((m) => m.place), (m) => m.round); // They allow for max_per and group_by too.
  const most = [...rounds.values()].reduce((size, round) => Math.max(size, round.length), 0);
  const pace = running.length > 1 ? (most < running.length ? `, ${count(most)} at a time` : ', all at once') : '';
  const canaries = stages?.filter((size) => size < running.length) ?? [];
  return [
    h('p', {}, h('strong', {}, `It runs on ${count(running.length, 'minion')}${pace}`),
      canaries.length > 0 && `, after canary stages of ${canaries.join(', ')}`, running.length > 0 ? `: ${names(running)}` : '.'),
    down.length > 0 && h('p', {}, `Down now, and run only if they come back in time: ${names(down)}`),
    held.length > 0 && h('p', {}, `Held, and left out: ${names(held)}`),
    stop && notice(`nothing would start, as it would be ${stop}`),
  ];
}

/** @param {FlowPlan} plan */
function flowPlan({ steps }) {
  return h('ul', {}, steps.map(({ name, action: what, reason, minions = [], count: all = 0 }) =>
    h('li', {}, h('strong', {}, `${what} ${name}`), all > 0 && ` on ${names(minions, all)}`, h('span', { class: 'faint' }, ` ${plain(reason)}`))));
}
