// Schedules with their next times and misses, and triggers.

import { act } from './api.js';
import { approvalLines, commentField, digestLine } from './approvals.js';
import { confirm } from './dialog.js';
import { h } from './dom.js';
import { clock, count, plain, sentence } from './format.js';
import { address } from './route.js';
import { action, badge, empty, jobLink, listPage, pagedTable, prose, section, table } from './widgets.js';

/** @type {Open<SchedulesPage>} */
export function schedulesPage(route) {
  return listPage('schedules', h('h1', {}, 'Schedules'), ({ schedules, triggers }) => [
    schedules.total > 0 ? pagedTable(route, 'from', schedules, (schedule) => schedule.name, scheduleColumns)
    : empty('No schedules', 'A schedule runs a runbook at set times. An admin adds one with `brine catalog apply`.'),
    triggers.total > 0 && section('Triggers', pagedTable(route, 'triggers', triggers, (trigger) => trigger.name, triggerColumns)),
  ]);
}

/** @type {Open<SchedulePage>} */
export function schedulePage(route) {
  return listPage('schedule', null, ({ state, review }) => [
    h('div', { class: 'title' }, h('h1', {}, route.id), h('div', { class: 'buttons' }, action('Approve its jobs', () => approve(review)))),
    state && [
      h('p', { class: 'facts' }, h('span', {}, state.timing), h('span', {}, !state.paused && 'next at ', next(state)),
        h('span', {}, `${count(state.fired)} fired, ${count(state.missed)} missed`), h('span', {}, 'runs ', runbookLink(state))),
      section('Latest times', state.recent.length > 0
        ? table(state.recent.toReversed(), (due) => due.at, { Due: dueTimes, Result: result, Why: reasonOf })
        : empty('It has not been due yet', 'Each time that it is due will be here, with its job or why it was missed.')),
    ],
    section('What it does', [review.schedule, review.runbook].map(({ kind, name, version, applied_by: by, text = '', includes = {}, files = {} }) => [
      h('p', { class: 'faint' }, `The ${kind} ${name}, version ${version}, by ${by}`), h('pre', { class: 'whole', tabindex: 0 }, plain(text)),
      Object.entries(includes).map(([path, included]) => [h('p', { class: 'faint' }, `It includes ${plain(path)}`), h('pre', { class: 'whole', tabindex: 0 }, plain(included))]),
      Object.entries(files).map(([path, digest]) => h('p', { class: 'faint' }, `It has the file ${plain(path)}, `, h('code', {}, `sha256:${digest}`))),
    ]), digestLine(review.digest), approvalLines(review.approvals ?? [], review.digest)),
  ]);
}

/** @param {SchedulePage['review']} review */
function approve({ schedule, runbook, digest }) {
  confirm({
    title: `Approve the schedule ${schedule.name}?`, verb: 'Approve', fields: commentField(),
    text: `This approves every job of it for the policies that ask you, until it or the runbook ${runbook.name} changes.`,
    run: (values) => act('approve_schedule', { name: schedule.name, digest, comment: String(values.get('comment')).trim() }),
  });
}

/** @param {{ runbook: string }} owner */
const runbookLink = ({ runbook }) => h('a', { href: address('runbooks', runbook) }, runbook);

/** @param {{ reason?: string }} state */
const reasonOf = ({ reason }) => reason && h('div', { class: 'faint' }, prose(sentence(reason)));

/** @param {Schedule} schedule */
const next = (schedule) => (schedule.paused ? [badge('paused'), reasonOf(schedule)] : schedule.next ? clock(schedule.next) : 'never');

/** @param {DueTime} due */
const dueTimes = ({ at, until, missed = 0 }) => clock(at) + (missed > 1 && until ? ` to ${clock(until)}` : '');

/** @param {DueTime} due */
function result({ jid, status = 'unfinished', missed = 0 }) {
  const state = [badge(missed > 0 ? 'missed' : status), missed > 1 && ` ${count(missed)} times`];
  return jid ? jobLink(jid, state) : state;
}

/** @type {Record<string, (schedule: Schedule) => Child>} */
const scheduleColumns = {
  Schedule: ({ name, timing }) => [h('a', { href: address('schedules', name) }, h('strong', {}, name)), h('div', { class: 'faint' }, timing)],
  Runbook: runbookLink,
  Next: next,
  Last: ({ recent }) => recent.slice(-1).map((due) => [result(due), h('div', { class: 'faint' }, dueTimes(due)), reasonOf(due)]),
  Fired: ({ fired }) => count(fired),
  Missed: ({ missed }) => h(missed > 0 ? 'strong' : 'span', { class: missed > 0 && 'fault' }, count(missed)),
};

/** @type {Record<string, (trigger: Trigger) => Child>} */
const triggerColumns = {
  Trigger: ({ name, when }) => [h('a', { href: address('catalog', `trigger/${name}`) }, h('strong', {}, name)), h('div', { class: 'faint' }, when.join(', '))],
  Runbook: runbookLink,
  State: (t) => [
    badge(t.paused ? 'paused' : t.stopped ? 'stopped' : 'ready'), reasonOf(t),
    t.stopped_for && h('div', { class: 'faint' }, `Stopped for ${count(t.stopped_for.count, 'minion')}.`),
  ],
  Gathered: ({ gathered }) => count(gathered),
  Fired: ({ fired, last_jid: jid }) => [count(fired), jid && h('div', { class: 'faint' }, jobLink(jid, 'last job'))],
  Ignored: ({ ignored, last_ignored: reason }) => [count(ignored), reasonOf({ reason })],
};
