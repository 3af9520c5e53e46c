// The small parts that panels are made of.

/** @import {Child} from './dom.js' */
/** @import {Tone} from './types.js' */
import { messageOf } from './api.js';
import { h, svg } from './dom.js';
import { count } from './format.js';

/** @param {string} panel @param {string} [name] @param {Record<string, string>} [query] */
export const address = (panel, name = '', query) =>
  `#/${panel}${name && `/${encodeURIComponent(name)}`}${query ? `?${new URLSearchParams(query)}` : ''}`;

/** @param {string} panel @param {string} name */
export const link = (panel, name) => h('a', { class: 'mono', href: address(panel, name) }, name);

/** @param {Child} text @param {Tone} [tone] */
export const tag = (text, tone = 'quiet') => h('span', { class: `tag ${tone}` }, text);

/** @param {string} title @param {string} about @param {Child[]} tools */
export const heading = (title, about, ...tools) =>
  h(
    'header',
    { class: 'heading' },
    h('div', {}, h('h1', {}, title), h('p', {}, about)),
    h('div', { class: 'row' }, ...tools),
  );

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h('section', { 'aria-label': title }, h('h3', {}, title), ...children);

/** @param {string} title @param {Child[]} hint */
export const empty = (title, ...hint) => h('div', { class: 'empty' }, h('strong', {}, title), h('p', {}, ...hint));

/** @param {string} message @param {Tone} [tone] */
export const notice = (message, tone = 'bad') => h('p', { class: `notice ${tone}` }, message);

/** The boxes of a waybill. Those without a value are left out. @param {Record<string, Child>} values */
export const facts = (values) =>
  h(
    'dl',
    { class: 'facts' },
    Object.entries(values).map(
      ([name, value]) => (value || value === 0) && h('div', {}, h('dt', {}, name), h('dd', {}, value)),
    ),
  );

/** On a phone each row becomes a card, whose cells are labelled. @param {string[]} columns @param {Child[][]} rows */
export const table = (columns, rows) =>
  h(
    'table',
    {},
    h(
      'thead',
      {},
      h(
        'tr',
        {},
        columns.map((name) => h('th', { scope: 'col' }, name)),
      ),
    ),
    h(
      'tbody',
      {},
      rows.map((row) =>
        h(
          'tr',
          {},
          row.map((cell, place) => h('td', { 'data-label': columns[place] }, cell)),
        ),
      ),
    ),
  );

/** The first of many, and how many more there are. @template T @param {T[]} items @param {(item: T) => Node} show */
export const some = (items, show, most = 24) => [
  ...items.slice(0, most).map(show),
  items.length > most && h('span', { class: 'muted' }, `and ${count(items.length - most)} more`),
];

/** @param {number} share From 0 to 1. @param {Tone} [tone] */
export const bar = (share, tone = 'good') =>
  svg(
    'svg',
    { class: `bar ${tone}`, 'aria-hidden': 'true' },
    svg('rect', { width: `${share > 0 ? Math.max(1, Math.min(100, share * 100)) : 0}%`, height: '100%' }),
  );

/** @param {string} label @param {(text: string) => void} onChange */
export function searchBox(label, onChange) {
  let timer = 0;
  const input = h('input', { type: 'search', 'aria-label': label, placeholder: label, spellcheck: 'false' });
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => onChange(input.value.trim()), 120);
  };
  return input;
}

/** @param {string} message @param {Tone} tone */
function toast(message, tone) {
  const shown = notice(message, tone);
  document.getElementById('toasts')?.append(shown);
  setTimeout(() => shown.remove(), 6000);
}

/** A button that tells how its work went, and does not start it twice. @param {string} label @param {() => Promise<string | void>} work */
export function action(label, work, kind = '') {
  /** @param {Event} event */
  async function onclick({ currentTarget }) {
    if (!currentTarget || busy.has(currentTarget)) return;
    busy.add(currentTarget);
    try {
      const outcome = await work();
      if (outcome) toast(outcome, 'good');
    } catch (error) {
      toast(messageOf(error), 'bad');
    }
    busy.delete(currentTarget);
  }
  return h('button', { type: 'button', class: kind, onclick }, label);
}

/** @type {WeakSet<EventTarget>} */
const busy = new WeakSet();

/** @param {string} question @param {string} consequence @param {string} yes @returns {Promise<boolean>} */
export function confirmed(question, consequence, yes) {
  /** @type {HTMLDialogElement} */
  const dialog = h(
    'dialog',
    { class: 'card', 'aria-label': question },
    h('h2', {}, question),
    h('p', {}, consequence),
    h(
      'div',
      { class: 'row' },
      h('button', { onclick: () => dialog.close() }, 'Cancel'),
      h('button', { class: 'danger', onclick: () => dialog.close('yes') }, yes),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    };
  });
}
