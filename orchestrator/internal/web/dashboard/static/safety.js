// What keeps jobs from minions: freezes, holds, pending cleanups and policies.

import { h } from './dom.js';
import { clock, count, plain, sentence } from './format.js';
import { address } from './route.js';
import { badge, jobLink, listPage, pagedTable, prose, section, someMinions } from './widgets.js';

/** @type {Open<SafetyPage>} */
export function safetyPage(route) {
  /**
   * @template Row
   * @param {string} title @param {string} name @param {Table<Row>} page @param {(row: Row) => string} key
   * @param {Record<string, (row: Row) => Child>} columns @param {string} advice
   */
  const part = (title, name, page, key, columns, advice) => section(title,
    h('p', { class: 'faint' }, page.total === 0 && 'There are none. ', prose(advice)), page.total > 0 && pagedTable(route, name, page, key, columns));
  return listPage('safety', h('h1', {}, 'Safety'), ({ freezes, holds, cleanups, policies }) => [
    part('Freezes', 'freezes', freezes, (freeze) => freeze.name, freezeColumns,
      'Jobs that can change a frozen minion wait. `brine freezes remove NAME` ends a freeze.'),
    part('Holds', 'holds', holds, keyOf, holdColumns,
      'Jobs that can change a held minion leave it out. `brine holds remove TARGET` ends a hold.'),
    part('Pending cleanups', 'cleanups', cleanups, keyOf, cleanupColumns,
      'A minion that owes a cleanup may still be drained. `brine cleanups run TARGET` pays what it owes.'),
    policies.total > 0 && part('Policies', 'policies', policies, (policy) => policy.name, policyColumns, 'A policy binds every job on its minions.'),
  ]);
}

/** @param {Sharing<object>} row */
const keyOf = (row) => JSON.stringify(row.shared);

/** @param {Sharing<object>} row */
const minionsOf = (row) => [row.minions.length > 1 && h('strong', {}, count(row.minions.length, 'minion')), someMinions(keyOf(row), row.minions)];

/** @param {Restriction} restriction */
export const until = (restriction) => (restriction.until ? clock(restriction.until) : 'it is removed');

/** @type {Record<string, (freeze: Freeze) => Child>} */
const freezeColumns = {
  Freeze: ({ name }) => h('strong', {}, name),
  Target: ({ tgt }) => h('a', { href: address('minions', '', { target: tgt }) }, h('code', {}, tgt)),
  Reason: ({ reason }) => plain(reason),
  User: ({ user }) => user,
  Since: ({ since }) => clock(since),
  Until: until,
};

/** @type {Record<string, (row: Sharing<Restriction>) => Child>} */
const holdColumns = {
  Minions: minionsOf,
  Reason: ({ shared }) => plain(shared.reason),
  User: ({ shared }) => shared.user,
  Since: ({ shared }) => clock(shared.since),
  Until: ({ shared }) => until(shared),
};

/** @type {Record<string, (row: Sharing<Cleanup>) => Child>} */
const cleanupColumns = {
  Minions: minionsOf,
  Cleanup: ({ shared: { name, fun, run_on: host } }) => [h('strong', {}, name), h('div', { class: 'faint' }, fun, host && ` on ${host}`)],
  Why: ({ shared }) => sentence(shared.reason),
  'Left by': ({ shared }) => [jobLink(shared.jid), h('span', { class: 'faint' }, ` of ${shared.user}`)],
};

/** @type {Record<string, (policy: Policy) => Child>} */
const policyColumns = {
  Policy: ({ name }) => h('a', { href: address('catalog', `policy/${name}`) }, h('strong', {}, name)),
  Unavailable: ({ unavailable, minions }) => `${count(unavailable)} of ${count(minions)}`,
  Rules: ({ rules }) => rules.map((rule) => h('div', {}, plain(rule))),
  Now: ({ full, opens, gate }) => [
    full && h('div', {}, badge('full'), ` ${plain(full.join(', '))}`),
    opens && h('div', {}, badge('closed'), ` until ${clock(opens)}`),
    gate && gate.outcome !== 'ok' && h('div', {}, badge(gate.outcome), ` gate at ${clock(gate.time)} ${plain(gate.output ?? '')}`),
  ],
};
