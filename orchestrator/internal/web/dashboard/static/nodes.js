// Providers, their loans and their machines.

import { h } from './dom.js';
import { clock, count, plain } from './format.js';
import { badge, empty, isRestricted, jobLink, listPage, pagedTable, section, someMinions, table } from './widgets.js';

/** @type {Open<NodesPage>} */
export function nodesPage(route) {
  return listPage('nodes', h('h1', {}, 'Providers'), ({ providers, loans, nodes }) => (providers.length + loans.total === 0 ? nothing() : [
    providers.length > 0 && table(providers, (provider) => provider.name, providerColumns),
    section('Loans', loans.total > 0 ? pagedTable(route, 'loans', loans, (loan) => loan.id, loanColumns)
      : empty('Nothing is borrowed', 'Ask with `brine nodes request --label LABEL`, or give a step `nodes`.')),
    nodes.total > 0 && section('Machines', pagedTable(route, 'nodes', nodes, (node) => node.id, machineColumns)),
  ]));
}

function nothing() {
  return isRestricted() ? empty('You have no loans', 'Your user sees only its own, and not the providers.')
    : empty('No providers or loans', 'A provider lends or makes machines for steps and for people. An admin adds one to the catalog.');
}

/** @type {Record<string, (provider: Provider) => Child>} */
const providerColumns = {
  Provider: (p) => [h('strong', {}, p.name), ' ', p.paused && badge('paused')],
  Kind: (p) => p.kind,
  Labels: (p) => p.labels.map((label) => h('span', { class: 'tag' }, label)),
  Launchers: (p) => p.kind === 'dynamic' && (p.launchers?.length ? someMinions(`launchers ${p.name}`, p.launchers, 5) : 'none is up'),
  Machines: (p) => count(p.instances) + (p.max_nodes ? ` of ${count(p.max_nodes)}` : ''),
  Cores: (p) => p.cores > 0 && count(p.cores),
  Memory: (p) => p.ram > 0 && `${count(p.ram)} MiB`,
};

/** @type {Record<string, (loan: Loan) => Child>} */
const loanColumns = {
  Request: ({ id, parent, step, request: { label = '', count: n = 1, labels = { [label]: n } } }) => [
    h('strong', {}, Object.entries(labels).map(([name, wanted]) => `${wanted} × ${name}`).join(', ')),
    h('div', { class: 'faint' }, parent ? jobLink(id, `step ${step}`) : id),
  ],
  State: (loan) => badge(loan.state),
  For: (loan) => loan.requestor,
  Provider: (loan) => loan.provider,
  Machines: (loan) => [loan.nodes && someMinions(loan.id, loan.nodes, 5), loan.reason && h('div', { class: 'faint' }, plain(loan.reason))],
  Requested: (loan) => clock(loan.requested),
  Expires: (loan) => loan.state === 'fulfilled' && loan.expires && clock(loan.expires),
};

/** @type {Record<string, (node: Machine) => Child>} */
const machineColumns = {
  Machine: (node) => [h('strong', {}, node.id), node.reason && h('div', { class: 'faint' }, plain(node.reason))],
  State: (node) => badge(node.state),
  Provider: (node) => node.provider,
  Label: (node) => h('span', { class: 'tag' }, node.label),
  Loan: (node) => node.holder && h('code', {}, node.holder),
  Since: (node) => clock(node.since),
};
