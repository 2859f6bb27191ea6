// The minions, and the keys that are not accepted.

import { Refusal, act } from './api.js';
import { confirm } from './dialog.js';
import { draw, h } from './dom.js';
import { clock, count, grainText, sentence } from './format.js';
import { action, badge, choice, empty, field, filters, isAdmin, isRestricted, listPage, minionLink, notice, pagedTable, prose, search, section } from './widgets.js';

/** @type {Open<MinionsPage>} */
export function minionsPage(route) {
  const keys = h('div');
  const form = filters(route,
    field('Target', search('target', route.get('target'), 'web* and G@os:Debian')),
    field('State', choice('state', route.get('state'), { '': 'any', up: 'up', down: 'down' })),
    route.get('site') && field('Site', search('site', route.get('site'), 'any')));
  return listPage('minions', [h('h1', {}, 'Minions'), keys, form], ({ minions, fault, notices = [], pending, refused }) => {
    draw(keys, pending.total > 0 && section('Pending keys', pagedTable(route, 'pending', pending, (key) => key.id, pendingColumns), h('h2', {}, 'Accepted')));
    return [
      notices.map(notice),
      fault ? h('p', { class: 'fault', role: 'alert', 'data-key': 'fault' }, prose(sentence(fault)))
      : minions.total > 0 ? [
        pagedTable(route, 'from', minions, (minion) => minion.id, minionColumns),
        minions.total <= minions.size && h('div', { class: 'buttons faint' }, count(minions.total, 'minion')),
      ]
      : ['target', 'state', 'site'].some((name) => route.get(name)) ? empty('No minion matches', 'Write a whole id, a glob like `web*`, or a compound target like `web* and G@role:db`.')
      : nobody(),
      refused.total > 0 && section('Denied and rejected keys', pagedTable(route, 'refused', refused, (key) => key.id + key.fingerprint, refusedColumns)),
    ];
  });
}

function nobody() {
  if (isRestricted()) return empty('No minions for you', 'You see only the minions that your rules allow. An admin can change those.');
  return empty('No minions yet', isAdmin()
    ? 'Make a token with `brine keys token`, and start `brine-minion --master HOST --token TOKEN` on a machine.' : 'An admin can add some.');
}

/** @param {Minion} minion */
export function stateTags(minion) {
  const tags = [
    minion.site_unreachable && 'its site is unreachable', minion.holds && 'held', minion.freezes && 'frozen',
    minion.pending_cleanups && `owes ${count(minion.pending_cleanups, 'cleanup')}`, minion.conflict && 'several agents have its key',
    minion.denied_keys && 'another key wants its id', minion.config_fault && 'on its last good config',
  ];
  return [badge(minion.up ? 'up' : 'down'), tags.map((tag) => !!tag && h('span', { class: 'tag' }, tag))];
}

/** @type {Record<string, (minion: Minion) => Child>} */
const minionColumns = {
  Minion: (minion) => [h('strong', {}, minionLink(minion.id)), minion.site && h('span', { class: 'faint' }, ` at ${minion.site}`)],
  State: stateTags,
  System: ({ grains = {} }) => h('span', { class: 'clamped' }, `${grainText(grains.os)} ${grainText(grains.osrelease)}`),
  Addresses: ({ grains = {} }) => h('span', { class: 'clamped' }, grainText(grains.ipv4)),
  Release: (minion) => h('span', { class: 'clamped' }, grainText(minion.release)),
};

/** @type {Record<string, (key: Key) => Child>} */
const keyColumns = {
  Minion: (key) => h('strong', {}, key.id),
  Fingerprint: (key) => h('code', {}, key.fingerprint),
  Since: (key) => clock(key.since),
};

/** @type {Record<string, (key: Key) => Child>} */
const pendingColumns = {
  ...keyColumns,
  Decision: (key) => (isAdmin() ? h('div', { class: 'buttons' },
    action('Accept', () => decide(key, 'Accept', `Check that the minion's log shows \`${key.fingerprint}\`. It will get every job that matches it.`)),
    action('Reject', () => decide(key, 'Reject', `It cannot ask again until \`brine keys delete ${key.id}\`.`)),
  ) : h('span', { class: 'faint' }, "an admin's")),
};

/** @type {Record<string, (key: Key) => Child>} */
const refusedColumns = {
  ...keyColumns,
  State: ({ id, state }) => [badge(state), h('div', { class: 'faint' }, prose(state === 'denied'
    ? `Another key has its id. If the machine was installed anew, \`brine keys replace ${id}\` gives it the id.`
    : `It can ask again after \`brine keys delete ${id}\`.`))],
};

/** The fingerprint goes with the id, so that only the key that was shown is changed. @param {Key} key @param {string} verb @param {string} text */
function decide(key, verb, text) {
  confirm({
    title: `${verb} the key of ${key.id}?`, text, verb, danger: verb === 'Reject',
    async run() {
      const changed = await act(verb === 'Accept' ? 'accept' : 'reject', { match: key.id, fingerprint: key.fingerprint });
      if (changed.length === 0) throw new Refusal('no_match', 'that key is no longer pending, or another minion has it; `brine keys list` shows how it stands');
    },
  });
}
