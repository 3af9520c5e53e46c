// Signing in, the frame around the panels, and the address that chooses one.

/** @import {Grant, Mount, Place, Status} from './lib/types.js' */
import { Problem, get, messageOf, session } from './lib/api.js';
import { h, patch, svg } from './lib/dom.js';
import { compact } from './lib/format.js';
import { onPulse, pulse, startPulse, verdict } from './lib/pulse.js';
import { address, notice } from './lib/widgets.js';
import { deadLetters } from './panels/dead-letters.js';
import { lineage } from './panels/lineage.js';
import { outbox } from './panels/outbox.js';
import { overview } from './panels/overview.js';
import { routes } from './panels/routes.js';
import { subscriptions } from './panels/subscriptions.js';
import { tail } from './panels/tail.js';
import { topics } from './panels/topics.js';

const THEME_KEY = 'waybill.theme';

/**
 * `needs` is `catalog` for what a token limited to some topics may see too.
 * @type {{id: string, title: string, icon: string, mount: Mount, needs: 'catalog' | 'node' | 'admin',
 *   badge?: (status: Status) => number}[]}
 */
const PANELS = [
  { id: 'overview', title: 'Overview', mount: overview, needs: 'node', icon: 'M2 10h3l3-6 4 12 3-6h3' },
  { id: 'topics', title: 'Topics', mount: topics, needs: 'catalog', icon: 'M10 3l8 4-8 4-8-4zM2 12l8 4 8-4' },
  { id: 'routes', title: 'Routes', mount: routes, needs: 'catalog', icon: 'M2 10h5l5-5h6M7 10l5 5h6' },
  {
    id: 'subscriptions',
    title: 'Subscriptions',
    mount: subscriptions,
    needs: 'catalog',
    icon: 'M3 14h14l-2-3V8a5 5 0 0 0-10 0v3zM8 17h4',
  },
  {
    id: 'outbox',
    title: 'Outbox',
    mount: outbox,
    needs: 'node',
    badge: (status) => status.outbox.waiting,
    icon: 'M3 11v6h14v-6M10 12V3M6 7l4-4 4 4',
  },
  {
    id: 'dead-letters',
    title: 'Dead letters',
    mount: deadLetters,
    needs: 'node',
    badge: (status) => status.dead_letters,
    icon: 'M2 4h16v12H2zM2 5l8 6 8-6',
  },
  { id: 'tail', title: 'Live tail', mount: tail, needs: 'admin', icon: 'M3 5l5 5-5 5M10 15h7' },
  {
    id: 'lineage',
    title: 'Lineage',
    mount: lineage,
    needs: 'node',
    icon: 'M2 8h4v4H2zM14 2h4v4h-4zM14 14h4v4h-4zM6 10c5 0 3-6 8-6M6 10c5 0 3 6 8 6',
  },
];

/** Aborts when the current sign-in ends. */
let signedIn = new AbortController();

const brand = () => h('div', { class: 'brand' }, h('img', { src: '/assets/icon.svg', alt: '' }), 'Waybill');

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.theme = isDark ? 'light' : 'dark';
  localStorage.setItem(THEME_KEY, root.theme);
}

/** @param {string} [message] */
function showSignIn(message) {
  signedIn.abort();
  const input = h('input', {
    id: 'token',
    type: 'password',
    required: true,
    autocomplete: 'off',
    pattern: '\\s*[!-~]+\\s*',
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    session.keep(input.value.trim());
    enter();
  };
  const form = h(
    'form',
    { class: 'card stack', onsubmit },
    brand(),
    h('h1', {}, 'Sign in to this node'),
    h('label', {}, 'Token', input),
    message && h('div', { role: 'alert' }, notice(message)),
    h('button', { class: 'primary' }, 'Sign in'),
    h(
      'p',
      { class: 'muted' },
      'The first token is in ',
      h('code', {}, 'admin.token'),
      ', in the data folder. For one that can only look, run ',
      h('code', {}, 'waybill token create NAME --role read'),
      '.',
    ),
  );
  document.title = 'Sign in · Waybill';
  document.body.replaceChildren(h('main', { class: 'gate' }, form));
  input.focus();
}

/** @param {string} [message] */
function signOut(message) {
  session.forget();
  showSignIn(message);
}

/** @param {Grant} grant */
function showConsole(grant) {
  signedIn.abort();
  signedIn = new AbortController();
  const { signal } = signedIn;
  const isAdmin = grant.role === 'admin';
  const seesNode = isAdmin || ![grant.contexts, grant.topics, grant.rooms].some((limits) => limits.length);
  const panels = PANELS.filter(({ needs }) => ({ catalog: true, node: seesNode, admin: isAdmin })[needs]);
  const [nav, state, main] = [
    h('nav', { 'aria-label': 'Panels' }),
    h('div', { role: 'status' }),
    h('main', { tabindex: -1 }),
  ];
  const account = h(
    'footer',
    {},
    h('p', {}, h('b', {}, grant.name), isAdmin ? ' · full access' : ' · read-only'),
    h('button', { onclick: switchTheme }, 'Theme'),
    h('button', { onclick: () => signOut() }, 'Sign out'),
  );
  document.body.replaceChildren(
    h('button', { class: 'skip', onclick: () => main.focus() }, 'Skip to the panel'),
    h('div', { class: 'frame' }, h('aside', {}, brand(), state, nav, account), main),
    h('div', { id: 'toasts', role: 'status' }),
  );

  let [current, visit] = [panels[0], new AbortController()];
  /** @type {((place: Place) => void) | void} */
  let show;

  function drawFrame() {
    const { word, tone } = verdict();
    const entry = (/** @type {typeof current} */ panel, /** @type {number} */ place) => {
      const badge = pulse.status && seesNode && panel.badge?.(pulse.status);
      return h(
        'a',
        { href: address(panel.id), 'aria-current': panel === current && 'page', 'aria-keyshortcuts': place + 1 },
        svg('svg', { viewBox: '0 0 20 20', 'aria-hidden': 'true' }, svg('path', { d: panel.icon })),
        panel.title,
        badge ? h('b', {}, compact(badge)) : h('kbd', { 'aria-hidden': 'true' }, place + 1),
      );
    };
    patch(nav, panels.map(entry));
    patch(state, seesNode && h('span', { class: `signal ${tone}` }, word));
    document.title = `${seesNode ? `${word} · ` : ''}${current.title} · Waybill`;
  }

  function follow() {
    const [, id, name = '', query] = /^#\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?/.exec(location.hash) ?? [];
    const panel = panels.find((known) => known.id === id) ?? panels[0];
    if (panel !== current || !main.firstChild) {
      visit.abort();
      [current, visit] = [panel, new AbortController()];
      main.replaceChildren();
      show = panel.mount(main, { signal: AbortSignal.any([signal, visit.signal]), isAdmin, seesNode });
      main.focus({ preventScroll: true });
      scrollTo(0, 0);
      drawFrame();
      nav.querySelector('[aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'center' });
    }
    // Unlike `decodeURIComponent`, this does not throw on a stray `%`.
    show?.({ name: new URLSearchParams(`name=${name}`).get('name') ?? '', query: new URLSearchParams(query) });
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const isTyping = event.target instanceof Element && event.target.closest('input, textarea, select, dialog');
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const panel = panels[Number(event.key) - 1];
    if (panel) location.hash = address(panel.id);
    if (event.key === '/') {
      event.preventDefault();
      main.querySelector('input')?.focus();
    }
  }

  if (seesNode) startPulse(signal);
  addEventListener('hashchange', follow, { signal });
  addEventListener('keydown', onKey, { signal });
  follow();
  onPulse(signal, drawFrame);
}

async function enter() {
  if (!session.token()) return showSignIn();
  const wrongRole = 'The console needs a token with the role admin or read.';
  try {
    /** @type {Grant} */
    const grant = await get(['whoami']);
    if (['admin', 'read'].includes(grant.role)) showConsole(grant);
    else signOut(wrongRole);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (error.status === 403) signOut(wrongRole);
    else if (error.status !== 401) showSignIn(messageOf(error));
  }
}

/** Moves a token from the link to the session, so that it stays out of the history and of copied addresses. */
function takeLinkedToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) {
    session.keep(token);
    history.replaceState(null, '', location.pathname);
  }
  return Boolean(token);
}

const theme = localStorage.getItem(THEME_KEY);
if (theme) document.documentElement.dataset.theme = theme;
session.addEventListener('refused', () => signOut('Waybill does not know this token. It may have been revoked.'));
addEventListener('hashchange', () => takeLinkedToken() && enter());
takeLinkedToken();
enter();
