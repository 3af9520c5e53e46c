// Whether events are flowing, where they are held up, and what needs attention.

/** @import {Child} from '../lib/dom.js' */
/** @import {Attention, Mount, Status, Tone} from '../lib/types.js' */
import { chart } from '../lib/chart.js';
import { h, patch } from '../lib/dom.js';
import { age, compact, count, counted, latency, span } from '../lib/format.js';
import { onPulse, pulse, recent, verdict } from '../lib/pulse.js';
import { address, empty, facts, tag } from '../lib/widgets.js';
import { outboxGauge } from './outbox.js';

/** @param {Attention} item */
function placeOf({ about, name }) {
  if (about === 'kafka' || about === 'outbox') return address('outbox');
  if (about === 'dead_letters') return address('dead-letters');
  if (about === 'consumer' && name) return address('lineage', '', { consumer: name });
  return (about === 'topic' || about === 'subscription') && address(`${about}s`, name ?? '');
}

/** @param {Attention[]} items */
function attention(items) {
  const entry = (/** @type {Attention} */ item) => {
    const href = placeOf(item);
    const mark = tag(item.about.replace('_', ' '), item.level === 'error' ? 'bad' : 'warn');
    return h('li', {}, mark, href ? h('a', { href }, item.message) : h('span', {}, item.message));
  };
  const sorted = items.toSorted((a, b) => Number(b.level === 'error') - Number(a.level === 'error'));
  return h(
    'section',
    { class: 'card attention', 'aria-label': 'Needs attention' },
    h('h3', {}, 'Needs attention'),
    items.length
      ? h('ul', {}, sorted.map(entry))
      : empty('All clear', 'Drift, stuck deliveries and dead letters show up here.'),
  );
}

/** An event's way as a railway line, whose track moves where events do. @param {Status} status */
function journey({ kafka, outbox, deliveries, rooms, catalog }) {
  const lately = pulse.error ? undefined : recent();
  const rate = (/** @type {string} */ name) => lately?.rate(name) ?? 0;
  const [accepted, refused, notified] = [rate('events_total'), rate('refusals_total'), rate('notifications_total')];
  const isDown = kafka.state === 'down';
  const pace = (/** @type {number} */ value) => (lately ? [compact(value), h('small', {}, ' /s')] : '–');
  const moving = (/** @type {number} */ value) => (value > 0 ? 'moving' : 'still');
  /** @param {string} name @param {Child} figure @param {string} note @param {Tone} tone @param {string} track */
  const stop = (name, figure, note, tone, track) =>
    h('li', { class: `${tone} ${track}` }, h('h3', {}, name), h('b', {}, figure), h('span', {}, note));
  return h(
    'ol',
    { class: 'journey', 'aria-label': 'The way of an event' },
    stop(
      'Accepted',
      pace(accepted),
      refused ? `${compact(refused)} a second refused` : 'none refused',
      accepted ? 'good' : 'quiet',
      moving(accepted),
    ),
    stop(
      'Outbox',
      count(outbox.waiting),
      outbox.oldest ? `waiting, for up to ${span(age(outbox.oldest))}` : 'waiting',
      outbox.waiting ? 'warn' : accepted ? 'good' : 'quiet',
      isDown ? 'cut' : moving(accepted + rate('outbox_delivered_total')),
    ),
    stop(
      'Kafka',
      { up: 'Up', down: 'Down', none: 'Not used' }[kafka.state],
      kafka.brokers ?? 'every topic is local',
      isDown ? 'bad' : kafka.state === 'up' || accepted ? 'good' : 'quiet',
      moving(rate('subscription_records_total')),
    ),
    stop(
      'Notified',
      pace(notified),
      `by ${counted(catalog.subscriptions, 'subscription')}`,
      notified ? 'good' : 'quiet',
      moving(notified),
    ),
    stop(
      'Deliveries',
      count(deliveries.waiting),
      `waiting · ${counted(rooms.listeners, 'listener')}`,
      notified ? 'good' : 'quiet',
      'last',
    ),
  );
}

/** @type {Mount} */
export function overview(root, { signal }) {
  onPulse(signal, () => {
    const [{ status }, { word, tone, title, detail }] = [pulse, verdict()];
    const hero = h(
      'section',
      { class: 'card hero' },
      h(
        'header',
        {},
        h('div', {}, h('h1', {}, title), h('p', {}, detail)),
        h('span', { class: `stamp ${tone}`, 'aria-hidden': 'true' }, word),
      ),
      status && journey(status),
    );
    if (!status) return patch(root, hero);
    const rates = chart(
      'Events a second',
      [
        { label: 'accepted', color: 'good', value: (interval) => interval.rate('events_total') },
        { label: 'notified', color: 'cool', value: (interval) => interval.rate('notifications_total') },
        { label: 'refused', color: 'bad', value: (interval) => interval.rate('refusals_total') },
      ],
      compact,
      2,
    );
    const times = chart(
      'Time to answer',
      [
        { label: 'median', color: 'cool', value: (interval) => interval.latency(0.5) },
        { label: '99th percentile', color: 'accent', value: (interval) => interval.latency(0.99) },
      ],
      latency,
      0.001,
    );
    const total = (/** @type {'topics' | 'routes' | 'subscriptions'} */ kind) =>
      h('a', { href: address(kind) }, count(status.catalog[kind]));
    patch(
      root,
      hero,
      h('div', { class: 'pair' }, rates, times),
      h('div', { class: 'pair' }, attention(status.attention), outboxGauge(status)),
      facts({
        Topics: total('topics'),
        Routes: total('routes'),
        Subscriptions: total('subscriptions'),
        Revision: count(status.catalog.revision),
        Cluster: status.cluster,
        Node: h('code', {}, status.node),
        'Up for': span(age(status.started_at)),
        Version: status.version,
      }),
    );
  });
}
