// A kind of resource as a searchable list beside the chosen one. The server searches and pages, so the catalog's
// size costs the browser nothing.

/** @import {Child} from './dom.js' */
/** @import {Place, Resource, Version} from './types.js' */
import { get, poll } from './api.js';
import { h, patch } from './dom.js';
import { ago, count } from './format.js';
import { json } from './json.js';
import { address, empty, notice, searchBox, section } from './widgets.js';

const PAGE = 25;
const REFRESH_MS = 3000;
const VERSIONS_MAX = 20;
/** Matches the width at which the styles put the list and the resource side by side. */
const isWide = () => matchMedia('(min-width: 1000px)').matches;

/** @param {Version[]} versions Newest first. */
function history(versions) {
  const entry = (/** @type {Version} */ { revision, action, author, at, resource }, /** @type {number} */ place) => {
    const before = versions[place + 1]?.resource;
    const names = before && resource ? [...new Set(Object.keys({ ...before, ...resource }))] : [];
    const changed = names.filter((name) => JSON.stringify(before?.[name]) !== JSON.stringify(resource?.[name]));
    const summary = h(
      'summary',
      {},
      h('b', {}, `Revision ${revision}`),
      changed.length ? ` changed ${changed.join(', ')}` : ` ${action}d it`,
      h('span', { class: 'muted' }, ` · ${author}, ${ago(at)}`),
    );
    return h('details', {}, summary, json(resource));
  };
  return (
    versions.length > 0 &&
    section('History', h('div', { class: 'history' }, versions.slice(0, VERSIONS_MAX).map(entry)))
  );
}

/**
 * @template {Resource} T
 * @param {HTMLElement} root @param {AbortSignal} signal
 * @param {object} view
 * @param {string} view.kind Its name in the API and in the address.
 * @param {(item: T, page: T[]) => {mark: Child, note: Child, extra?: Child}} view.row
 * @param {(item: T, refresh: () => void) => Child[]} view.detail
 * @param {{element: HTMLElement, choose: (item: T) => void}} [view.tool] Sits under the resource, and is not refreshed.
 * @returns {(place: Place) => void}
 */
export function browse(root, signal, { kind, row, detail, tool }) {
  let [search, offset, asked, chosen] = ['', 0, '', ''];
  /** @type {{items: T[], total: number} | undefined} */
  let page;
  /** @type {{revision?: number, versions: Version[]} | undefined} */
  let known;
  const [list, body, past] = [h('div'), h('div', { class: 'stack' }), h('div')];
  const back = h('a', { class: 'back', href: address(kind) }, `← All ${kind}`);
  const sheet = h(
    'article',
    { class: 'card sheet stack', tabindex: -1, hidden: true },
    back,
    body,
    tool?.element,
    past,
  );
  const box = searchBox('Find by name or owner', (text) => {
    search = text;
    turn(0);
  });
  const split = h('div', { class: 'split' }, h('div', { class: 'card index' }, box, list), sheet);
  root.append(split);

  /** @param {number} to */
  function turn(to) {
    offset = to;
    refreshList();
  }

  function drawList() {
    if (!page) return;
    const { items, total } = page;
    const entry = (/** @type {T} */ item) => {
      const { mark, note, extra } = row(item, items);
      const attributes = { href: address(kind, item.name), 'aria-current': item.name === chosen && 'true' };
      return h(
        'li',
        {},
        h('a', attributes, h('b', { class: 'mono' }, item.name), h('span', {}, mark), h('small', {}, note), extra),
      );
    };
    const pager = h(
      'div',
      { class: 'pager' },
      h('span', {}, `${count(offset + 1)}–${count(offset + items.length)} of ${count(total)}`),
      total > PAGE && [
        h('button', { disabled: offset === 0, onclick: () => turn(offset - PAGE) }, 'Previous'),
        h('button', { disabled: offset + PAGE >= total, onclick: () => turn(offset + PAGE) }, 'Next'),
      ],
    );
    if (total) patch(list, h('ul', { 'aria-label': kind }, items.map(entry)), pager);
    else if (search) patch(list, empty('Nothing matches', `No name or owner holds “${search}”.`));
    else
      patch(
        list,
        empty(`No ${kind} yet`, 'Describe them in a catalog file, then run ', h('code', {}, 'waybill apply FILE'), '.'),
      );
  }

  const refreshList = poll(
    signal,
    REFRESH_MS,
    async (own) => {
      /** @type {Record<string, T[]> & {total: number}} */
      const answer = await get([kind], { q: search, offset, limit: PAGE }, own);
      if (offset && offset >= answer.total) return turn(0);
      page = { items: answer[kind], total: answer.total };
      choose();
    },
    (message) => patch(list, notice(message)),
  );

  const refreshSheet = poll(
    signal,
    REFRESH_MS,
    async (own) => {
      if (!chosen) return;
      /** @type {T} */
      const item = await get([kind, chosen], {}, own);
      const { revision, file } = item.status;
      const refresh = () => [refreshList(), refreshSheet()];
      patch(body, ...detail(item, refresh));
      sheet.removeAttribute('aria-busy');
      tool?.choose(item);
      // What is built in has no revision, and no history.
      if (revision && known?.revision !== revision) {
        /** @type {{history: Version[]}} */
        const answer = await get([kind, chosen, 'history'], {}, own);
        known = { revision, versions: answer.history };
      }
      patch(
        past,
        history(known?.versions ?? []),
        file && h('p', { class: 'muted' }, `It belongs to the file ${file}.`),
      );
    },
    (message) => {
      sheet.removeAttribute('aria-busy');
      patch(body, notice(message));
      patch(past);
    },
  );

  /** With room for both, the first that someone declared is shown until another is asked for. */
  function choose() {
    const first = page?.items.find((item) => item.status.revision) ?? page?.items[0];
    const name = asked || (isWide() && first?.name) || '';
    split.classList.toggle('asked', Boolean(asked));
    sheet.hidden = !name;
    if (name !== chosen) {
      [chosen, known] = [name, undefined];
      sheet.setAttribute('aria-busy', 'true');
      refreshSheet();
    }
    drawList();
  }

  refreshList();
  return ({ name }) => {
    asked = name;
    choose();
    if (name && !isWide()) sheet.focus();
  };
}
