// Subscriptions: what each listens for, how far behind it is, and how its deliveries are going.

/** @import {Child} from '../lib/dom.js' */
/** @import {Lane, Mount, Subscription} from '../lib/types.js' */
import { post } from '../lib/api.js';
import { browse } from '../lib/catalog.js';
import { h } from '../lib/dom.js';
import { channelOf, compact, count, counted, due, rule } from '../lib/format.js';
import { action, facts, heading, link, section, some, table, tag } from '../lib/widgets.js';

/** @param {Subscription} subscription */
function mark({ status: { state, lag, deliveries } }) {
  if (state !== 'active') return tag(state, state === 'full' ? 'bad' : 'warn');
  if (deliveries.some((lane) => lane.error)) return tag('retrying', 'warn');
  if (lag === null) return tag('lag unknown');
  return lag ? tag(`${compact(lag)} behind`) : tag('up to date', 'good');
}

/** One term of a filter in words. @param {[string, unknown]} term @returns {string[]} */
function words([name, value]) {
  const [members, shown] = [Object.entries(Object(value)), JSON.stringify];
  if (name === 'when') return [rule(value)];
  if (name === 'property_filter') return members.map(([field, wanted]) => `${field} is ${shown(wanted)}`);
  if (name === 'property_changes') {
    const ends = (/** @type {object} */ change) =>
      Object.entries(change ?? {}).map(([end, state]) => ` ${end} ${shown(state)}`);
    return members.map(([field, change]) => `${field} changes${ends(change).join('')}`);
  }
  if (name === 'threshold') {
    const { field = 'the value', operator, value: line } = Object(value);
    return [`${field} ${operator} ${line}`];
  }
  return [`${name.replaceAll('_', ' ')} is ${Array.isArray(value) ? value.join(' or ') : shown(value)}`];
}

/** @param {Record<string, unknown>} channel */
function channelTag(channel) {
  const [[kind, target]] = Object.entries(channel);
  return h(
    'span',
    {},
    tag(kind),
    ' ',
    typeof target === 'string' && (kind === 'topic' ? link('topics', target) : h('code', {}, target)),
  );
}

/** @param {Lane} lane */
const laneRow = ({ destination, waiting, error, attempts, next_retry_at: next }) => [
  h('code', {}, channelOf(destination)),
  count(waiting),
  error
    ? [error, h('small', {}, `${counted(attempts, 'attempt')}${next ? `, the next ${due(next)}` : ''}`)]
    : tag(waiting ? 'on its way' : 'all delivered', waiting ? 'quiet' : 'good'),
];

/** @param {Subscription} subscription @param {(() => void) | false} refresh `false` leaves out the buttons. @returns {Child[]} */
function detail(subscription, refresh) {
  const { name, status, topic = [], filters = [], fields } = subscription;
  /** @param {string} label @param {string} verb @param {string} outcome */
  const button = (label, verb, outcome) =>
    action(label, async () => {
      await post(['subscriptions', name, verb]);
      if (refresh) refresh();
      return outcome;
    });
  const buttons = refresh && [
    status.state === 'paused'
      ? button('Resume', 'resume', `${name} goes on from where it was paused.`)
      : button('Pause', 'pause', `${name} is paused, and keeps its place.`),
    button('Send a test', 'test', 'A test notification is on its way.'),
  ];
  /** @param {string} label @param {Child} content */
  const step = (label, content) => h('li', {}, h('span', {}, label), h('div', { class: 'row' }, content));
  return [
    h(
      'header',
      {},
      h('div', {}, h('h2', { class: 'mono' }, name), h('p', {}, subscription.description)),
      h('div', { class: 'row' }, mark(subscription), buttons),
    ),
    h(
      'ol',
      { class: 'steps' },
      step('On', topic.length ? some(topic, (source) => link('topics', source)) : 'every topic of changes'),
      filters.map((filter, place) =>
        step(place ? 'Or' : 'When', h('code', {}, Object.entries(filter).flatMap(words).join(' and ') || 'always')),
      ),
      step('Send', fields ? h('code', {}, fields.join(', ') || 'no properties') : 'every field that is not sensitive'),
      step('To', subscription.channels.map(channelTag)),
    ),
    facts({
      Lag: status.lag === null ? 'unknown' : counted(status.lag, 'record'),
      'Notified since start': count(status.notified),
      Waiting: count(status.waiting),
      Owner: subscription.owner,
      Debounce: subscription.debounce,
      Cooldown: subscription.cooldown,
    }),
    section(
      'Deliveries',
      status.deliveries.length
        ? table(['Destination', 'Waiting', 'State'], status.deliveries.map(laneRow))
        : h('p', { class: 'muted' }, 'Rooms are told at once, so nothing waits.'),
    ),
  ];
}

/** @type {Mount} */
export function subscriptions(root, { signal, isAdmin }) {
  root.append(heading('Subscriptions', 'Who is told of which changes, and whether they are keeping up.'));
  return browse(root, signal, {
    kind: 'subscriptions',
    row: (/** @type {Subscription} */ subscription) => ({
      mark: mark(subscription),
      note: subscription.description ?? subscription.owner,
    }),
    detail: (subscription, refresh) => detail(subscription, isAdmin && refresh),
  });
}
