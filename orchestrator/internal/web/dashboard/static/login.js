// Logging in, by a link, by a token, or through the company's provider.

import { finishSignOn, logIn, refusalOf, session, signOnOrigin, startSignOn } from './api.js';
import { draw, h } from './dom.js';
import { sentence } from './format.js';
import { field, prose } from './widgets.js';

const viewLife = 3_600_000;

/** Keeps the view that wants a login, for the link that brings one. That may open in another tab. @param {string} view */
export function keepView(view) {
  localStorage.setItem('view', JSON.stringify({ view, until: Date.now() + viewLife }));
}

/** @returns {string} */
export function takeView() {
  const { view, until } = JSON.parse(localStorage.getItem('view') ?? '{}');
  localStorage.removeItem('view');
  return view && Date.now() < until ? view : '#/jobs';
}

/** @param {{ link: string, signOnQuery: string, why?: string, done(): void }} options */
export function loginPage({ link, signOnQuery, why, done }) {
  const fault = h('p', { class: 'fault', role: 'alert' }, why);
  const name = h('input', { name: 'name', required: true, autocomplete: 'username', autocapitalize: 'off' });
  const token = h('input', { name: 'token', required: true, type: 'password', autocomplete: 'current-password' });
  const signOn = h('p', { class: 'signon', hidden: true });
  const submit = h('button', { class: 'primary' }, 'Log in');
  const form = h('form', {
    class: 'login card', hidden: !!(link || signOnQuery),
    onsubmit: (/** @type {Event} */ event) => {
      event.preventDefault();
      logIn({ name: name.value.trim(), token: token.value.trim() }).then(takeView).then(done, fail);
    },
  },
  h('h1', {}, 'Log in'), signOn,
  h('p', {}, prose('Run `brine ui` for a link that logs you in, or use a token from `brine users token NAME`.')),
  field('User', name), field('Token', token), fault, submit);

  /** @param {unknown} error */
  function fail(error) {
    form.hidden = false;
    draw(fault, prose(sentence(refusalOf(error).message)), session() && [' ', h('a', { href: location.hash, onclick: done }, `Go on as ${session()?.user}.`)]);
  }

  /** The provider sends people back to one origin, and the login has to start there. @param {string} origin */
  function offerSignOn(origin) {
    if (!origin) return;
    signOn.hidden = false;
    submit.classList.remove('primary');
    draw(signOn, origin === location.origin
      ? h('button', { type: 'button', class: 'primary', onclick: () => startSignOn().catch(fail) }, 'Log in with single sign-on')
      : h('a', { href: `${origin}/ui/${location.hash}` }, `Single sign-on is at ${origin}`));
  }

  if (link) logIn({ link }).then(done, fail);
  if (signOnQuery) finishSignOn(signOnQuery).then(done, fail);
  signOnOrigin().then(offerSignOn, () => {}); // Logging in will say what is wrong.
  return form;
}
