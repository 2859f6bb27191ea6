// The audit trail, the newest first.

import { h } from './dom.js';
import { clock, count, plain } from './format.js';
import { badge, choice, empty, field, filters, jobLink, listPage, notice, pagedTable, search } from './widgets.js';

const periods = { '1h': 'last hour', '': 'last day', '7d': 'last 7 days', '30d': 'last 30 days', all: 'all that is kept' };
const shortDetail = 160;

/** @type {Open<AuditPage>} */
export function auditPage(route) {
  const text = (/** @type {string} */ label, /** @type {string} */ name, /** @type {string} */ example) => field(label, search(name, route.get(name), example));
  const form = filters(route,
    field('Period', choice('period', route.get('period'), periods)), field('Show', choice('show', route.get('show'), { '': 'all', refused: 'refusals' })),
    text('User', 'user', 'any'), text('Action', 'action', 'jobs.*'), text('Name', 'name', 'a minion, a user …'), text('Job', 'jid', 'a jid'));
  return listPage('audit', [h('h1', {}, 'Audit'), form], ({ entries, has_older: hasOlder }) => (entries.total > 0
    ? [
      pagedTable(route, 'from', entries, (entry) => entry.time, columns),
      hasOlder && notice('older entries match too; narrow the filters, or use `brine audit`'),
    ]
    : empty('No entry matches', 'Choose a longer period. User, Action and Name take a whole name, or a glob like `jobs.*`.')));
}

/** @type {Record<string, (entry: AuditEntry) => Child>} */
const columns = {
  Time: ({ time }) => clock(time),
  User: ({ user }) => plain(user),
  Action: ({ action, refused, count: times = 0 }) => [h('strong', {}, plain(action)), ' ', refused && badge('refused'), times > 1 && ` ${count(times)} times`],
  About: ({ name, jid }) => [name && h('div', {}, plain(name)), jid && jobLink(jid)],
  Detail: ({ detail = '' }) => (detail.length <= shortDetail ? plain(detail)
    : h('details', {}, h('summary', {}, `${plain(detail.slice(0, shortDetail))}…`), h('pre', { tabindex: 0 }, plain(detail)))),
};
