// Routes, with their hits and history, and a box that tries a request against all of them.

/** @import {Explanation, Mount, Route, Schema, Topic} from '../lib/types.js' */
import { get, messageOf, post } from '../lib/api.js';
import { browse } from '../lib/catalog.js';
import { h, patch } from '../lib/dom.js';
import { count, counted, readable, rule } from '../lib/format.js';
import { bar, facts, heading, link, notice, section, tag } from '../lib/widgets.js';

/** @param {Route} route */
const methodsOf = (route) => [route.method ?? 'POST'].flat();

/** A starting point with the required fields. @param {Schema | undefined} schema @returns {unknown} */
function example(schema) {
  if (schema?.enum) return schema.enum[0];
  const type = [schema?.type ?? 'object'].flat()[0];
  if (type === 'object') {
    return Object.fromEntries((schema?.required ?? []).map((name) => [name, example(schema?.properties?.[name])]));
  }
  if (type === 'number' || type === 'integer') return Math.max(1, schema?.minimum ?? 1);
  return { string: 'text', boolean: true, array: [] }[type] ?? null;
}

/** @param {Explanation} answer */
function explanation(answer) {
  /** @param {string} panel @param {string} name @param {Node} mark @param {string[]} reasons */
  const line = (panel, name, mark, reasons) =>
    h('li', {}, mark, h('div', {}, link(panel, name), h('small', {}, reasons.map(readable).join('; '))));
  const unlisted =
    answer.total_routes + (answer.total_subscriptions ?? 0) - answer.routes.length - answer.subscriptions.length;
  return [
    answer.accepted
      ? notice(`Accepted. It would go to ${answer.topic}${answer.key ? `, with the key “${answer.key}”` : ''}.`, 'good')
      : notice(`Refused: ${answer.error}`),
    h(
      'ul',
      { class: 'verdicts' },
      answer.routes.map(({ name, wins, reason }) =>
        line('routes', name, wins ? tag('wins', 'good') : tag('passed over'), [reason]),
      ),
      answer.subscriptions.map(({ name, matches, reasons }) =>
        line('subscriptions', name, matches ? tag('notifies', 'good') : tag('stays quiet'), reasons),
      ),
    ),
    unlisted > 0 && h('p', { class: 'muted' }, `And ${count(unlisted)} more.`),
  ];
}

function tryIt() {
  const [method, path] = [h('input', { required: true, size: 7 }), h('input', { required: true, spellcheck: 'false' })];
  const headers = h('textarea', { rows: 1, spellcheck: 'false', placeholder: 'name: value' });
  const [payload, result] = [
    h('textarea', { rows: 5, spellcheck: 'false' }),
    h('div', { class: 'stack', role: 'status' }),
  ];
  let [filledFor, isEdited] = ['', false];

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const body = payload.value.trim() || '{}';
    try {
      JSON.parse(body);
    } catch (error) {
      return patch(result, notice(`The payload is not JSON: ${messageOf(error)}`));
    }
    const pairs = [...headers.value.matchAll(/^([^:\n]+):(.*)$/gm)].map(([, name, value]) => [
      name.trim(),
      value.trim(),
    ]);
    const context = path.value.trim();
    const request = JSON.stringify({ method: method.value.trim(), context, headers: Object.fromEntries(pairs) });
    try {
      // The payload goes as typed, so that long integers keep their digits.
      patch(result, explanation(await post(['explain'], `${request.slice(0, -1)},"payload":${body}}`)));
    } catch (error) {
      patch(result, notice(messageOf(error)));
    }
  }

  const form = h(
    'form',
    { class: 'try stack', onsubmit, oninput: () => (isEdited = true) },
    h('div', { class: 'row' }, h('label', {}, 'Method', method), h('label', { class: 'grow' }, 'Path under /in', path)),
    h('label', {}, 'Headers', headers),
    h('label', {}, 'Payload', payload),
    h(
      'div',
      { class: 'row' },
      h('button', { class: 'primary' }, 'Explain'),
      h('span', { class: 'muted' }, 'Nothing is published.'),
    ),
    result,
  );

  /** Fills the box once for each route, and never over what has been typed since. @param {Route} route */
  async function choose(route) {
    if (filledFor === route.name) return;
    [filledFor, isEdited] = [route.name, false];
    method.value = methodsOf(route)[0];
    path.value = route.context.replace(/\{\*?(.*?)\}/g, '$1');
    payload.value = '';
    patch(result);
    /** @type {Topic | undefined} */
    const topic = await get(['topics', route.topic]).catch(() => undefined);
    if (filledFor === route.name && !isEdited) payload.value = JSON.stringify(example(topic?.schema), null, 2);
  }
  return { element: section('Try it', form), choose };
}

/** @param {Route} route */
const detail = (route) => [
  h('header', {}, h('h2', { class: 'mono' }, route.name)),
  h(
    'ol',
    { class: 'steps' },
    h('li', {}, h('span', {}, 'On'), h('code', {}, `${methodsOf(route).join(', ')} /in${route.context}`)),
    route.when !== undefined && h('li', {}, h('span', {}, 'When'), h('code', {}, rule(route.when))),
    h('li', {}, h('span', {}, 'To'), link('topics', route.topic)),
    route.reply_topic && h('li', {}, h('span', {}, 'Reply'), link('topics', route.reply_topic)),
  ),
  facts({
    'Hits since start': count(route.status.hits ?? 0),
    Owner: route.owner,
    Priority: route.priority ?? 0,
    Flow: (route.flow ?? 'fire_and_forget').replaceAll('_', ' '),
    Timeout: route.timeout,
  }),
];

/** @type {Mount} */
export function routes(root, { signal }) {
  root.append(heading('Routes', 'The rules that pick a topic for each request.'));
  return browse(root, signal, {
    kind: 'routes',
    row: (/** @type {Route} */ route, page) => ({
      mark: counted(route.status.hits ?? 0, 'hit'),
      note: `${methodsOf(route).join(', ')} ${route.context}`,
      extra: bar((route.status.hits ?? 0) / Math.max(1, ...page.map((other) => other.status.hits ?? 0))),
    }),
    detail,
    tool: tryIt(),
  });
}
