// What a job's failures have in common.

import { h } from './dom.js';
import { count, plain, quoted, sentence } from './format.js';
import { jobLink, prose, section } from './widgets.js';

/** @param {Why} why */
export function whySection({ step, step_jid: stepJID, findings, summary, notices = [] }) {
  const ofStep = step && stepJID && ['In step ', jobLink(stepJID, step), ': '];
  if (findings.length === 0) return h('p', { class: 'faint why', 'data-key': 'why' }, ofStep, prose(sentence(summary)));
  return section('What the failures have in common', h('div', { class: 'card why' },
    findings.map(({ text, jid, exclude, alike = [], more_alike: more }) => h('div', { class: 'finding' },
      h('p', {}, ofStep, h('strong', {}, sentence(text)), jid && [' ', jobLink(jid, 'See that job.')]),
      alike.length > 0 && h('p', { class: 'faint' }, `Just the same ones ${plain(alike.join('; '))}${more ? `, and share ${count(more, 'other thing')}` : ''}.`),
      exclude && h('p', { class: 'faint' }, 'To leave them out: ', h('code', { class: 'copy' }, `--exclude ${quoted(plain(exclude))}`)))),
    h('p', { class: 'faint' }, prose([summary, ...notices].map(sentence).join(' ')))));
}
