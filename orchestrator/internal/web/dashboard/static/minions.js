// The minions with their grains, and the keys that wait to be accepted.

import { Refusal, act, session } from './api.js';
import { draw, h } from './dom.js';
import { clock, count, grainText } from './format.js';
import { badge, choice, confirm, empty, field, filters, grainList, notice, rest, search, section, table } from './widgets.js';

/** @param {URLSearchParams} query @param {() => void} changed @returns {Page<MinionsPage>} */
export function minionsPage(query, changed) {
  let first = query.get('from') ?? '';
  const turnTo = (/** @type {number} */ from) => {
    first = from > 0 ? String(from) : '';
    changed();
  };
  const filter = filters(() => turnTo(0),
    field('Target', search('target', query.get('target') ?? '', 'web* and G@os:Debian')),
    field('State', choice('state', query.get('state') ?? '', { '': 'any', up: 'up', down: 'down' })));
  const keys = h('div'), results = h('div', { class: 'results' });
  return {
    root: h('div', {}, h('h1', {}, 'Minions'), keys, filter.form, results),
    query: () => ({ ...filter.values(), from: first }),
    show({ minions, from, size, pending, notices = [] }) {
      const to = from + minions.rows.length;
      draw(keys, pending.total > 0 && section('Pending keys', table(pending.rows, (key) => key.id, keyColumns), rest(pending, 'brine keys list'), h('h2', {}, 'Accepted')));
      draw(results, notices.map(notice),
        minions.total > 0 ? [
          table(minions.rows, (minion) => minion.id, minionColumns),
          h('div', { class: 'buttons' },
            h('span', { class: 'faint' }, minions.total > size ? `${count(from + 1)} to ${count(to)} of ${count(minions.total)}` : count(minions.total, 'minion')),
            minions.total > size && [
              h('button', { disabled: from === 0, onclick: () => turnTo(from - size) }, 'Previous'),
              h('button', { disabled: to >= minions.total, onclick: () => turnTo(to) }, 'Next'),
            ]),
        ]
        : filter.inUse() ? empty('No minion matches', 'Write a part of an id, or a compound target like `web* and G@role:db`.')
        : empty('No minions yet', 'Make a token with `brine keys token`, and start `brine-minion --master HOST --token TOKEN` on a machine.'));
    },
  };
}

/** @type {Record<string, (minion: Minion) => Child>} */
const minionColumns = {
  Minion: (minion) => h('details', {}, h('summary', {}, h('strong', {}, minion.id)),
    !!minion.config_fault && h('p', { class: 'notice' }, minion.config_fault),
    grainList(minion)),
  State: (minion) => [
    badge(minion.up ? 'up' : 'down'),
    minion.conflict && h('span', { class: 'tag' }, 'several agents have its key'),
    !!minion.config_fault && h('span', { class: 'tag' }, 'on its last good config'),
  ],
  System: ({ grains = {} }) => h('span', { class: 'clipped' }, `${grainText(grains.os)} ${grainText(grains.osrelease)}`),
  Addresses: ({ grains = {} }) => h('span', { class: 'clipped' }, grainText(grains.ipv4)),
  Release: (minion) => h('span', { class: 'clipped' }, grainText(minion.release)),
};

/** @type {Record<string, (key: Key) => Child>} */
const keyColumns = {
  Minion: (key) => h('strong', {}, key.id),
  Fingerprint: (key) => h('code', {}, key.fingerprint),
  Since: (key) => clock(key.since),
  Decision: (key) => (session()?.role === 'admin' ? h('div', { class: 'buttons' },
    h('button', { onclick: () => decide(key, 'Accept', `Check that the minion's log shows \`${key.fingerprint}\`. It will get every job that matches it.`) }, 'Accept'),
    h('button', { onclick: () => decide(key, 'Reject', `It cannot ask again until \`brine keys delete ${key.id}\`.`) }, 'Reject'),
  ) : h('span', { class: 'faint' }, "an admin's")),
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
