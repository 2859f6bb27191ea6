// The frame around every page: which one is shown, its feed, and how the masters stand.

import { follow, forget, logOut, refusalOf, session } from './api.js';
import { draw, h } from './dom.js';
import { count, sentence } from './format.js';
import { jobPage } from './job.js';
import { jobsPage } from './jobs.js';
import { loginPage } from './login.js';
import { minionsPage } from './minions.js';
import { nodesPage } from './nodes.js';
import { queuePage } from './queue.js';
import { empty, prose } from './widgets.js';

const [bar, banner, main] = ['bar', 'banner', 'page'].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));

/** A page is given its query, and a function to call when that has changed. @type {Map<string, [string, (query: URLSearchParams, changed: () => void) => Page<never>]>} */
const tabs = new Map([['jobs', ['Jobs', jobsPage]], ['queue', ['Queue', queuePage]], ['minions', ['Minions', minionsPage]], ['nodes', ['Providers', nodesPage]]]);

const loading = h('p', { class: 'loading' }, 'Loading…'), refused = h('div', { role: 'alert' });
/** @type {{ page: Page<never>, tab: string, jid: string } | undefined} */
let shown;
/** @type {Status | undefined} */
let status;
let feed = new AbortController();

/** @param {string} [why] Why the user has to log in again. */
function route(why) {
  const [path, query] = location.hash.replace(/^#\/?/, '').split('?'), [tab, rest = ''] = path.split('/');
  feed.abort();
  document.querySelector('dialog')?.close();
  shown = undefined;
  warn();
  const hasSecret = tab === 'login' || tab === 'signon';
  if (hasSecret) history.replaceState(null, '', '#/jobs'); // It is not kept in the history.
  if (hasSecret || !session()) {
    document.title = 'Log in · Brine';
    main.replaceChildren(loginPage({ link: tab === 'login' ? rest : '', signOnQuery: tab === 'signon' ? query : '', why, done: () => route() }));
    main.querySelector('input')?.focus();
  } else {
    const name = tabs.has(tab) ? tab : 'jobs', [title, open] = tabs.get(name) ?? ['', jobsPage], jid = tab === 'jobs' ? rest : '';
    document.title = `${title} · Brine`;
    shown = { tab: name, jid, page: jid ? jobPage() : open(new URLSearchParams(query), listen) };
    main.replaceChildren(shown.page.root, refused, loading);
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    listen();
  }
  drawBar();
}

/** Starts the page's feed afresh. A hidden tab has none, as a browser allows a site only six. */
function listen() {
  feed.abort();
  if (!shown || document.hidden) return;
  const { page, tab, jid } = shown;
  const query = new URLSearchParams(Object.entries(page.query?.() ?? {}).filter(([, value]) => value));
  if (!jid) history.replaceState(null, '', `#/${tab}${query.size ? `?${query}` : ''}`);
  draw(refused);
  feed = new AbortController();
  follow(jid ? `job?jid=${encodeURIComponent(jid)}` : `${tab}?${query}`, feed.signal, {
    status(latest) {
      status = latest;
      if (latest.leader) warn(latest.refusing && `No new jobs are taken: ${latest.refusing}`, false);
      else warn(`${sentence(latest.reason ?? '')} This page will catch up by itself.`);
      drawBar();
    },
    data(/** @type {never} */ data) {
      loading.remove();
      page.root.classList.remove('refused');
      page.show(data);
    },
    trouble(refusal) {
      if (refusal.code === 'unauthenticated') {
        forget();
        route('Your session has ended.');
      } else if (refusal.passing) {
        warn(`${sentence(refusal.message)} Jobs go on, and this page will catch up by itself.`);
      } else {
        loading.remove();
        page.root.classList.add('refused');
        draw(refused, empty(refusal.code === 'not_found' ? 'Not found' : 'This cannot be shown', sentence(refusal.message)));
      }
    },
  });
}

/** @param {string} [text] @param {boolean} [stale] Whether what the page shows may be out of date. */
function warn(text, stale = true) {
  const others = stale && text ? status?.masters?.filter((m) => m.url && m.url !== location.origin) ?? [] : [];
  draw(banner, text && h('p', {}, prose(text), others.length > 0 && [' Or log in at ', others.map((m) => [h('a', { href: `${m.url}/ui/${location.hash}` }, m.name), ' '])]));
  main.classList.toggle('stale', !!text && stale);
}

function drawBar() {
  const marks = new Map([['queue', [status?.jobs_waiting, 'waiting or paused']], ['minions', [status?.keys_pending, 'pending keys']]]);
  draw(bar,
    h('a', { class: 'brand', href: '#/jobs' }, h('img', { src: 'icon.svg', alt: '' }), 'Brine'),
    shown && [
      h('nav', { 'aria-label': 'Pages' }, [...tabs].map(([name, [title]]) => {
        const [n, what] = marks.get(name) ?? [];
        return h('a', { href: `#/${name}`, 'aria-current': name === shown?.tab && 'page' }, title,
          !!n && session()?.role !== 'restricted' && h('span', { class: 'mark', title: `${n} ${what}` }, count(Number(n))));
      })),
      h('span', { class: 'fleet' }, !!status?.leader && `${count(status.minions_up)} up · ${count(status.minions_down)} down · ${status.leader} leads`),
      h('button', {
        class: 'quiet',
        onclick: () => logOut().then(() => route(), (error) => warn(`You are still logged in: ${refusalOf(error).message}.`)),
      }, `Log out ${session()?.user}`),
    ]);
}

addEventListener('hashchange', () => route());
addEventListener('storage', () => route()); // Another tab has logged in or out.
document.addEventListener('visibilitychange', listen);
setInterval(() => document.hidden || main.classList.contains('stale') || shown?.page.tick?.(), 500);
route();
