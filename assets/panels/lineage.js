// The lineage graph. Choosing a field lights up who reads it, through every hop.

/** @import {Child} from '../lib/dom.js' */
/** @import {Drawing, Impact, Mount, Place} from '../lib/types.js' */
import { Problem, get } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { count, counted } from '../lib/format.js';
import { graph } from '../lib/graph.js';
import { address, empty, heading, notice, searchBox, some, tag } from '../lib/widgets.js';

const TOPICS_MAX = 12;

/** @param {string} subject @param {Impact} impact */
function impactOf(subject, { readers, unaffected, warning }) {
  const entry = (/** @type {Impact['readers'][0]} */ { kind, name, owner, via, sources, stale }) =>
    h(
      'li',
      {},
      h('b', { class: 'mono' }, kind === 'topic' ? `The key of ${name}` : name),
      stale && tag('stale', 'warn'),
      h(
        'small',
        {},
        [owner, sources.join(' and '), via.length && `by way of ${via.join(', ')}`].filter(Boolean).join(' · '),
      ),
    );
  return [
    h(
      'h2',
      {},
      h('code', {}, subject),
      readers.length ? ` has ${counted(readers.length, 'reader')}` : ' has no known reader',
    ),
    warning && notice(warning, 'warn'),
    h('ul', {}, some(readers, entry)),
    unaffected.length > 0 &&
      h(
        'p',
        { class: 'row muted' },
        'Not affected:',
        some(unaffected, (name) => h('code', {}, name), 8),
      ),
  ];
}

/** @type {Mount} */
export function lineage(root, { signal }) {
  /** @type {{search: string, drawing: Drawing, view: ReturnType<typeof graph>} | undefined} */
  let shown;
  let [search, asking] = ['', new AbortController()];
  const [canvas, caption] = [h('div', { class: 'canvas' }, empty('Drawing…')), h('p', { class: 'muted' })];
  const answer = h('div', { class: 'stack', 'aria-live': 'polite' });
  const clear = h('a', { class: 'button', href: address('lineage') }, 'Clear');
  const drawer = h('section', { class: 'card impact', 'aria-label': 'Impact', hidden: true }, answer, clear);
  const box = searchBox('Find topics', (text) => {
    search = text;
    history.replaceState(null, '', address('lineage'));
    show({ name: '', query: new URLSearchParams() });
  });
  const key = h(
    'p',
    { class: 'key muted' },
    h('span', {}, 'declared or derived'),
    h('span', { class: 'observed' }, 'only observed'),
  );
  root.append(
    heading('Lineage', 'Choose a field to light up everyone whom a change to it would reach.', box),
    h('div', { class: 'card' }, h('div', { class: 'row apart' }, caption, key), canvas),
    drawer,
  );

  /** @param {AbortSignal} own @param {string} [wanted] A topic to search for, unless it is drawn already. */
  async function draw(own, wanted) {
    if (wanted && !shown?.drawing.topics.some(({ name }) => name === wanted)) box.value = search = wanted;
    if (shown?.search === search) return shown.view;
    /** @type {Drawing} */
    const drawing = await get(['lineage', 'graph'], { q: search, limit: TOPICS_MAX }, own);
    const view = graph(
      drawing,
      (topic, field) => (location.hash = address('lineage', topic, field ? { field } : undefined)),
    );
    const [drawn, total] = [drawing.topics.length, drawing.total_topics];
    patch(
      caption,
      drawn < total ? `${count(drawn)} of ${counted(total, 'topic')}. Search to see others.` : counted(total, 'topic'),
    );
    const why = search
      ? `No topic’s name holds “${search}”.`
      : 'Topics appear here with their fields, and with whoever reads them.';
    canvas.replaceChildren(drawn ? view.element : empty('Nothing to draw', why));
    shown = { search, drawing, view };
    return view;
  }

  /** @param {Place} place @param {AbortSignal} own @returns {Promise<Child[] | undefined>} */
  async function ask({ name, query }, own) {
    const [field, consumer] = [query.get('field') ?? '', query.get('consumer')];
    if (name) {
      /** @type {Impact} */
      const impact = await get(['lineage', 'impact'], { topic: name, field }, own);
      const view = await draw(own, name);
      view.light(impact.readers, [name, field]);
      return impactOf(field || name, impact);
    }
    if (!consumer) return void (await draw(own)).light();
    /** @type {{fields: {topic: string, field: string, sources: string[]}[]}} */
    const { fields } = await get(['lineage', 'fields', consumer], {}, own);
    const view = await draw(own, fields[0]?.topic);
    view.light(
      fields.map((use) => ({ kind: 'consumer', name: consumer, owner: null, topic: use.topic, fields: [use.field] })),
    );
    const entry = (/** @type {typeof fields[0]} */ use) =>
      h(
        'li',
        {},
        h('b', { class: 'mono' }, use.field),
        !use.sources.includes('declared') && tag('not declared', 'warn'),
        h('small', {}, use.topic),
      );
    return [
      h('h2', {}, h('code', {}, consumer), ` reads ${counted(fields.length, 'field')}`),
      h('ul', {}, some(fields, entry)),
    ];
  }

  /** @param {Place} place */
  async function show(place) {
    asking.abort();
    asking = new AbortController();
    const own = AbortSignal.any([signal, asking.signal]);
    canvas.setAttribute('aria-busy', 'true');
    const content = await ask(place, own).catch((error) => {
      if (!(error instanceof Problem)) throw error;
      return [notice(error.message)];
    });
    if (own.aborted) return;
    canvas.removeAttribute('aria-busy');
    if (!shown) canvas.replaceChildren();
    drawer.hidden = !content;
    patch(answer, ...(content ?? []));
  }
  return show;
}
