// Logging in, by a link or by a token.

import { logIn, refusalOf, session } from './api.js';
import { draw, h } from './dom.js';
import { sentence } from './format.js';
import { field, prose } from './widgets.js';

/** @param {{ link: string, why?: string, done(): void }} options */
export function loginPage({ link, why, done }) {
  const fault = h('p', { class: 'fault', role: 'alert' }, why);
  const name = h('input', { name: 'name', required: true, autocomplete: 'username', autocapitalize: 'off' });
  const token = h('input', { name: 'token', required: true, type: 'password', autocomplete: 'current-password' });
  const form = h('form', {
    class: 'login card', hidden: !!link,
    onsubmit: (/** @type {Event} */ event) => {
      event.preventDefault();
      logIn({ name: name.value.trim(), token: token.value.trim() }).then(done, fail);
    },
  },
  h('h1', {}, 'Log in'),
  h('p', {}, prose('Run `brine ui` for a link that logs you in, or use a token from `brine users token NAME`.')),
  field('User', name), field('Token', token), fault, h('button', { class: 'primary' }, 'Log in'));

  /** @param {unknown} error */
  function fail(error) {
    form.hidden = false;
    draw(fault, prose(sentence(refusalOf(error).message)), session() && [' ', h('a', { href: '#/', onclick: done }, `Go on as ${session()?.user}.`)]);
  }

  if (link) logIn({ link }).then(done, fail);
  return form;
}
