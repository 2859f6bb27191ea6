// One minion: how it stands, its jobs and its grains.

import { h } from './dom.js';
import { clock, grainText, plain } from './format.js';
import { jobCell, jobColumns, olderAndNewer, stateOf } from './jobs.js';
import { stateTags } from './minions.js';
import { address } from './route.js';
import { until } from './safety.js';
import { badge, empty, grainList, listPage, section, table } from './widgets.js';

/** @type {Open<MinionPage>} */
export function minionPage(route) {
  return listPage('minion', h('h1', {}, route.id), ({ minion, history, outcomes }) => [
    h('p', { class: 'facts' }, h('span', {}, stateTags(minion)), [
      !minion.up && minion.last_seen && `last seen at ${clock(minion.last_seen)}`,
      minion.site && `at the site ${minion.site}`,
      minion.release && `release ${grainText(minion.release)}`,
    ].map((fact) => fact && h('span', {}, fact))),
    minion.holds?.map((hold) => h('p', { class: 'notice' }, `Held by ${hold.user} until ${until(hold)}: ${plain(hold.reason)}`)),
    minion.freezes?.map((name) => h('p', { class: 'notice' }, 'Under the freeze ', h('a', { href: address('safety') }, name))),
    minion.config_fault && h('p', { class: 'notice' }, plain(minion.config_fault)),
    section('History', history.rows.length > 0 ? table(history.rows, (job) => job.jid, {
      Job: (job) => jobCell(job, address('jobs', job.jid, { minion: minion.id })),
      'Outcome here': (job) => (outcomes[job.jid] ? badge(outcomes[job.jid]) : h('span', { class: 'faint' }, job.jid in outcomes ? 'not chosen' : 'not known')),
      'Whole job': (job) => badge(stateOf(job)),
      User: jobColumns.User,
      Received: jobColumns.Received,
    }) : empty('No jobs', 'No job that you may see, and that is still kept, has had it as a target.'), olderAndNewer(route, history)),
    section('Grains', h('div', { class: 'card' }, grainList(minion))),
  ]);
}
