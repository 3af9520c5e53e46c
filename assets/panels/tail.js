// A topic's newest records as they arrive. The server masks sensitive fields, so they never reach the browser.

/** @import {Mount, Topic, TopicRecord} from '../lib/types.js' */
import { get, poll, text, url } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { clock } from '../lib/format.js';
import { json, parseExactly } from '../lib/json.js';
import { address, empty, heading, notice, searchBox, tag } from '../lib/widgets.js';

const [BATCH, ROWS_MAX, CHOICES_MAX] = [50, 200, 12];

/** @param {TopicRecord} record */
function row({ timestamp, partition, offset, key, headers, value }) {
  const { payload = value } = Object(value);
  const summary = h(
    'summary',
    {},
    h('time', { datetime: timestamp }, clock(timestamp)),
    h('span', { class: 'muted', title: 'Partition and offset' }, `${partition}:${offset}`),
    h('b', {}, typeof key === 'string' ? key : key ? '(binary)' : '–'),
    json(payload, true),
  );
  const details = h('details', {}, summary);
  details.addEventListener('toggle', () => details.append(json({ key, headers, value })), { once: true });
  return details;
}

/** @type {Mount} */
export function tail(root, { signal }) {
  let [topic, search, next, isPaused, isLive] = ['', '', '', false, false];
  const [choices, state, rows] = [h('div', { class: 'row choices' }), h('div'), h('div', { class: 'records' })];
  const toggle = h('button', { onclick: () => setPaused(!isPaused) }, 'Pause');
  const title = h('div', { class: 'row' });
  const feed = h(
    'section',
    { class: 'card', 'aria-label': 'Records' },
    h('div', { class: 'row apart' }, title, toggle),
    state,
    rows,
  );
  const box = searchBox('Find a topic', (typed) => {
    search = typed;
    refreshChoices();
  });
  root.append(
    heading('Live tail', 'The newest records, with sensitive fields masked. On a fast topic it skips ahead.', box),
    choices,
    feed,
  );
  // A record that is being read must not scroll away.
  rows.addEventListener(
    'toggle',
    ({ target }) => target instanceof HTMLDetailsElement && target.open && setPaused(true),
    true,
  );

  /** @param {Node} mark */
  const entitle = (mark) => patch(title, h('h2', { class: 'mono' }, topic), mark);

  /** @param {boolean} value */
  function setPaused(value) {
    [isPaused, isLive] = [value, false];
    toggle.textContent = isPaused ? 'Resume' : 'Pause';
    entitle(isPaused ? tag('paused', 'warn') : tag('connecting'));
    follow();
  }

  const refreshChoices = poll(
    signal,
    10_000,
    async (own) => {
      /** @type {{topics: Topic[], total: number}} */
      const { topics, total } = await get(['topics'], { q: search, limit: CHOICES_MAX }, own);
      const choice = (/** @type {Topic} */ { name }) =>
        h('a', { class: 'button mono', href: address('tail', name), 'aria-current': name === topic && 'true' }, name);
      const more = total > CHOICES_MAX ? 'Search to find the others.' : !total && 'No topic matches.';
      patch(choices, topics.map(choice), more && h('span', { class: 'muted' }, more));
    },
    (message) => patch(choices, notice(message)),
  );

  const follow = poll(
    signal,
    250,
    async (own) => {
      if (!topic || isPaused) return;
      const query = { from: next || 'recent', limit: BATCH, wait: next && isLive ? '10s' : '', mask: 'true' };
      /** @type {{records: TopicRecord[], next: string}} */
      const page = parseExactly(await text(url(['topics', topic, 'records'], query), { signal: own }));
      // A full batch means that the topic is faster than anyone reads, so the tail jumps to its end.
      const isBehind = Boolean(next) && page.records.length >= BATCH;
      if (!next) rows.replaceChildren();
      next = isBehind ? '' : page.next;
      rows.prepend(
        ...page.records
          .toSorted((a, b) => Date.parse(a.timestamp) - Date.parse(b.timestamp))
          .map(row)
          .reverse(),
      );
      while (rows.children.length > ROWS_MAX) rows.lastChild?.remove();
      isLive = true;
      entitle(tag('live', 'good'));
      patch(state, !rows.firstChild && empty('No records yet', 'They appear here the moment that they arrive.'));
    },
    (message) => {
      isLive = false;
      entitle(tag('trying again', 'warn'));
      patch(state, notice(message));
    },
    true,
  );

  return ({ name }) => {
    [topic, next] = [name, ''];
    rows.replaceChildren();
    toggle.hidden = title.hidden = !name;
    patch(
      state,
      name
        ? empty('Reading the topic…')
        : empty('Choose a topic', 'Its newest records are shown, and then each new one.'),
    );
    setPaused(false);
    refreshChoices();
  };
}
