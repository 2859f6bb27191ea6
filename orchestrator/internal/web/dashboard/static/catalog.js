// The catalog's documents, and how each has changed.

import { h } from './dom.js';
import { clock, plain } from './format.js';
import { address } from './route.js';
import { choice, diff, empty, field, filters, listPage, notice, pagedTable, section } from './widgets.js';

const kinds = ['data', 'nodegroup', 'notifier', 'policy', 'provider', 'runbook', 'schedule', 'trigger'];

/** @type {Open<Table<CatalogDocument>>} */
export function catalogPage(route) {
  const form = filters(route, field('Kind', choice('kind', route.get('kind'), { '': 'any', ...Object.fromEntries(kinds.map((kind) => [kind, kind])) })));
  return listPage('catalog', [h('h1', {}, 'Catalog'), form], (documents) => (documents.total > 0
    ? pagedTable(route, 'from', documents, ({ kind, name }) => `${kind}/${name}`, {
      Document: ({ kind, name }) => [h('span', { class: 'tag' }, kind), ' ', h('a', { href: address('catalog', `${kind}/${name}`) }, h('strong', {}, name))],
      Description: ({ description = '' }) => plain(description),
      Version: ({ version }) => version,
      Applied: ({ applied }) => clock(applied),
      User: ({ applied_by: by }) => by,
    })
    : empty('No documents', 'An admin adds them with `brine catalog apply`.')));
}

/** @type {Open<{ items: CatalogDocument[], notices?: string[] }>} */
export function documentPage(route) {
  return listPage('document', h('h1', {}, route.id.replace('/', ' ')), ({ items, notices = [] }) => [
    items[0]?.text && h('pre', { class: 'whole', tabindex: 0 }, plain(items[0].text)),
    items.map((version) => section(`Version ${version.version}`,
      h('p', { class: 'faint' }, `${version.deleted ? 'Deleted' : 'Applied'} by ${version.applied_by} at ${clock(version.applied)}`),
      version.diff && h('div', { class: 'card' }, diff(version.diff)))),
    notices.map(notice),
  ]);
}
