// The frame around every page: which one is shown, its feed, and how the masters stand.

import { follow, forget, isCurrent, logOut, refusalOf, session, setCurrent } from './api.js';
import { approvalPage, approvalsPage } from './approvals.js';
import { auditPage } from './audit.js';
import { catalogPage, documentPage } from './catalog.js';
import { draw, h } from './dom.js';
import { count, sentence } from './format.js';
import { jobPage } from './job.js';
import { jobsPage } from './jobs.js';
import { keepView, loginPage, takeView } from './login.js';
import { minionPage } from './minion.js';
import { minionsPage } from './minions.js';
import { nodesPage } from './nodes.js';
import { queuePage } from './queue.js';
import { Route } from './route.js';
import { runbookPage, runbooksPage } from './runbooks.js';
import { safetyPage } from './safety.js';
import { schedulePage, schedulesPage } from './schedules.js';
import { sitesPage } from './sites.js';
import { closeLists, empty, isRestricted, prose } from './widgets.js';

const [bar, banner, main] = ['bar', 'banner', 'page'].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));

/**
 * A tab has a list, and perhaps a page for one item. A restricted user is not offered a list that is of the whole fleet.
 * @type {Map<string, { title: string, list: Open, item?: Open, ofFleet?: boolean }>}
 */
const tabs = new Map([
  ['jobs', { title: 'Jobs', list: jobsPage, item: jobPage }],
  ['queue', { title: 'Queue', list: queuePage }],
  ['approvals', { title: 'Approvals', list: approvalsPage, item: approvalPage }],
  ['runbooks', { title: 'Runbooks', list: runbooksPage, item: runbookPage }],
  ['schedules', { title: 'Schedules', list: schedulesPage, item: schedulePage, ofFleet: true }],
  ['safety', { title: 'Safety', list: safetyPage }],
  ['minions', { title: 'Minions', list: minionsPage, item: minionPage }],
  ['sites', { title: 'Sites', list: sitesPage, ofFleet: true }],
  ['nodes', { title: 'Providers', list: nodesPage }],
  ['catalog', { title: 'Catalog', list: catalogPage, item: documentPage, ofFleet: true }],
  ['audit', { title: 'Audit', list: auditPage, ofFleet: true }],
]);

const loading = h('p', { class: 'loading' }, 'Loading…'), refused = h('div', { role: 'alert' });
/** @type {{ page: Page<never>, route: Route } | undefined} */
let shown;
/** @type {Status | undefined} */
let status;
let feed = new AbortController();

/** @param {string} [why] Why the user has to log in again. */
function open(why) {
  const route = new Route(location.hash, listen);
  feed.abort();
  document.querySelector('dialog')?.close();
  closeLists();
  shown = undefined;
  warn();
  const hasSecret = route.tab === 'login' || route.tab === 'signon';
  if (hasSecret) history.replaceState(null, '', takeView()); // The secret is not kept in the history.
  if (hasSecret || !session()) {
    if (!hasSecret) keepView(location.hash);
    document.title = 'Log in · Brine';
    main.replaceChildren(loginPage({
      link: route.tab === 'login' ? route.id : '', signOnQuery: route.tab === 'signon' ? String(route.query) : '', why, done: () => open(),
    }));
    main.querySelector('input')?.focus();
  } else {
    const tab = tabs.get(route.tab);
    if (!tab) return location.replace('#/jobs');
    document.title = [route.id, tab.title, 'Brine'].filter(Boolean).join(' · ');
    shown = { route, page: (route.id && tab.item ? tab.item : tab.list)(route) };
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
  if (!shown) return;
  const { page, route } = shown, proof = session()?.proof;
  let hasData = false, hasLeader = true;

  /** Nothing can be done on a page that may be out of date. */
  function judge() {
    if (isCurrent() === (hasData && hasLeader)) return;
    setCurrent(hasData && hasLeader);
    page.redraw();
  }

  judge();
  if (document.hidden) return;
  draw(refused);
  feed = new AbortController();
  follow(`${page.feed}?${new URLSearchParams([['id', route.id], ...route.query])}`, feed.signal, {
    status(latest) {
      hasLeader = !!latest.leader;
      status = hasLeader ? latest : status;
      if (hasLeader) warn(latest.refusing && `No new jobs are taken: ${latest.refusing}`, false);
      else warn(`${sentence(latest.reason ?? '')} No minion starts until a master leads. This page will catch up by itself.`);
      judge();
      page.status?.(latest);
      drawBar();
    },
    data(/** @type {never} */ data) {
      loading.remove();
      page.root.classList.remove('refused');
      hasData = page.show(data) !== false || hasData;
      judge();
    },
    trouble(refusal) {
      hasData = false;
      judge();
      if (refusal.code === 'unauthenticated') {
        if (session()?.proof === proof) forget(); // Or else another tab has logged in since.
        open('Your session has ended.');
      } else if (refusal.passing) {
        warn(`${sentence(refusal.message)} ${fateOfJobs(refusal.code)} This page will catch up by itself.`);
      } else {
        loading.remove();
        page.root.classList.add('refused');
        draw(refused, empty(refusal.code === 'not_found' ? 'Not found' : 'This cannot be shown', sentence(refusal.message)));
      }
    },
  });
}

/** Says no more than a page that is cut off can know. @param {string} code */
function fateOfJobs(code) {
  if (code === 'too_many' || code === 'internal') return '';
  if (code !== 'unreachable' || !status) return 'No minion starts while no master leads.';
  return (status.size ?? status.masters?.length ?? 1) > 1
    ? 'Jobs go on if most of the masters are up.'
    : 'It is the only master, so if it is down no minion starts until it is back. Calls that have begun go on.';
}

/** @param {string} [text] @param {boolean} [stale] Whether what the page shows may be out of date. */
function warn(text, stale = true) {
  const others = stale && text ? status?.masters?.filter((m) => m.url && m.url !== location.origin) ?? [] : [];
  draw(banner, text && h('p', {}, prose(text), others.length > 0 && [' Or log in at ', others.map((m) => [h('a', { href: `${m.url}/ui/${location.hash}` }, m.name), ' '])]));
  main.classList.toggle('stale', !!text && stale);
  if (text && stale) drawBar();
}

function drawBar() {
  const marks = new Map([
    ['queue', [status?.jobs_waiting, 'waiting or paused']],
    ['safety', [(status?.freezes?.length ?? 0) + (status?.minions_held ?? 0) + (status?.cleanups_pending ?? 0), 'freezes, holds and pending cleanups']],
    ['minions', [status?.keys_pending, 'pending keys']],
  ]);
  draw(bar,
    h('a', { class: 'brand', href: '#/jobs' }, h('img', { src: 'icon.svg', alt: '' }), 'Brine'),
    shown && [
      h('nav', { 'aria-label': 'Pages' }, [...tabs].map(([name, { title, ofFleet }]) => {
        const [n, what] = marks.get(name) ?? [];
        return !(ofFleet && isRestricted()) && h('a', { href: `#/${name}`, 'aria-current': name === shown?.route.tab && 'page' }, title,
          !!n && !isRestricted() && h('span', { class: 'mark', title: `${n} ${what}` }, count(Number(n))));
      })),
      h('span', { class: 'fleet', title: status && `${status.leader} leads` },
        status && !main.classList.contains('stale') && `${count(status.minions_up)} up · ${count(status.minions_down)} down`),
      h('button', {
        class: 'quiet clipped',
        onclick: () => logOut().then(() => open(), (error) => warn(`You are still logged in: ${refusalOf(error).message}.`, false)),
      }, `Log out ${session()?.user}`),
    ]);
}

addEventListener('hashchange', ({ oldURL, newURL }) => {
  if (shown && new URL(newURL).hash.startsWith('#/login/')) keepView(new URL(oldURL).hash); // A link was pasted over this view.
  open();
});
addEventListener('storage', ({ key }) => (key ?? 'session') === 'session' && open()); // Another tab has logged in or out.
addEventListener('redraw', () => shown?.page.redraw());
document.addEventListener('visibilitychange', listen);
setInterval(() => isCurrent() && !document.hidden && (shown?.page.tick ?? shown?.page.redraw)?.(), 500);
open();
