// The sites, with their relays.

import { h } from './dom.js';
import { clock, count, plain } from './format.js';
import { address } from './route.js';
import { badge, empty, listPage, pagedTable } from './widgets.js';

/** @type {Open<Table<Site>>} */
export function sitesPage(route) {
  return listPage('sites', h('h1', {}, 'Sites'), (sites) => (sites.total > 0
    ? pagedTable(route, 'from', sites, (site) => site.name, columns)
    : empty('No sites', 'A site is a group of minions that come through a relay. An admin adds one with `brine sites add`.')));
}

/** @type {Record<string, (site: Site) => Child>} */
const columns = {
  Site: ({ name, id }) => [h('strong', {}, name), h('div', { class: 'faint' }, 'ids ', h('code', {}, id))],
  State: ({ relays = [], unreachable }) => badge(relays.some((relay) => relay.up) ? 'up' : unreachable ? 'unreachable' : 'waiting'),
  Minions: ({ name, minions_up: up, minions_down: down }) => [
    h('a', { href: address('minions', '', { site: name, state: 'up' }) }, `${count(up)} up`), ', ',
    h('a', { href: address('minions', '', { site: name, state: 'down' }) }, `${count(down)} down`),
  ],
  Relays: ({ relays = [] }) => (relays.length === 0 ? 'none has connected'
    : relays.map(({ name, up, release }) => h('div', {}, badge(up ? 'up' : 'down'), ` ${plain(name)} `, h('span', { class: 'faint' }, plain(release))))),
  Added: ({ added, added_by: by }) => added && `${clock(added)} by ${by}`,
};
