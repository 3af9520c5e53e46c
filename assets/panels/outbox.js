// What waits for Kafka, by topic and by entry.

/** @import {Mount, OutboxEntry, Status, Tone} from '../lib/types.js' */
import { get, poll } from '../lib/api.js';
import { chart } from '../lib/chart.js';
import { h, patch } from '../lib/dom.js';
import { ago, bytes, compact, count, due } from '../lib/format.js';
import { forecast, onPulse, pulse } from '../lib/pulse.js';
import { bar, empty, facts, heading, link, notice, section, table, tag } from '../lib/widgets.js';

const ROWS_MAX = 50;

/** @type {Record<string, [string, Tone]>} */
const STATUSES = {
  NOT_PROCESSING: ['Waiting', 'quiet'],
  RETRYING: ['Retrying', 'warn'],
  DELETE: ['Delivered', 'good'],
  DEAD: ['Dead', 'bad'],
};

/** @param {Status} status */
export function outboxGauge(status) {
  const { waiting, waiting_bytes: size, max_size: most, oldest } = status.outbox;
  return h(
    'section',
    { class: 'card gauge', 'aria-label': 'Outbox depth' },
    h('h3', {}, 'Outbox depth'),
    h('p', {}, h('b', {}, count(waiting)), ' waiting', h('span', {}, `${bytes(size)} of ${bytes(most)}`)),
    bar(size / most, size > most * 0.8 ? 'bad' : 'warn'),
    facts({
      'Oldest entry': oldest ? ago(oldest) : 'none',
      'At this pace': waiting ? (forecast(status) ?? 'measuring') : 'stays empty',
    }),
  );
}

/** @param {Status} status */
function backlogs({ outbox: { topics } }) {
  const held = topics.filter((topic) => topic.waiting).sort((a, b) => b.waiting - a.waiting);
  const rows = held
    .slice(0, ROWS_MAX)
    .map(({ topic, waiting, refused, oldest, error }) => [
      link('topics', topic),
      [count(waiting), bar(waiting / held[0].waiting, 'warn')],
      oldest && ago(oldest),
      error ?? (refused ? `Kafka refused ${count(refused)}` : 'In line for Kafka'),
    ]);
  const title = held.length > ROWS_MAX ? `The ${ROWS_MAX} fullest of ${count(held.length)} topics` : 'By topic';
  return (
    rows.length > 0 && h('div', { class: 'card' }, section(title, table(['Topic', 'Waiting', 'Oldest', 'Why'], rows)))
  );
}

/** @param {OutboxEntry} entry */
const row = (entry) => [
  h('code', {}, entry.id),
  link('topics', entry.topic),
  h('span', { title: entry.error ?? entry.status }, tag(...(STATUSES[entry.status] ?? [entry.status]))),
  entry.stored_at && ago(entry.stored_at),
  `${entry.retry_count} of ${entry.max_retries}`,
  entry.next_retry_at && due(entry.next_retry_at),
];

/** @type {Mount} */
export function outbox(root, { signal }) {
  const [summary, entries] = [h('div', { class: 'stack' }), h('div')];
  const choice = h(
    'select',
    { 'aria-label': 'Status', onchange: () => refresh() },
    h('option', { value: '' }, 'Any status'),
    Object.entries(STATUSES).map(([value, [label]]) => h('option', { value }, label)),
  );
  root.append(
    heading('Outbox', 'Events kept on this disk, encrypted and in order, until Kafka has them.'),
    summary,
    h(
      'section',
      { class: 'card', 'aria-label': 'Entries' },
      h('div', { class: 'row apart' }, h('h3', {}, 'Entries'), choice),
      entries,
    ),
  );
  onPulse(signal, () => {
    const { status } = pulse;
    if (!status) return;
    const flow = chart(
      'In and out, a second',
      [
        { label: 'stored', color: 'warn', value: (interval) => interval.rate('events_total{status="queued"') },
        { label: 'delivered', color: 'good', value: (interval) => interval.rate('outbox_delivered_total') },
      ],
      compact,
      2,
    );
    const outage =
      status.kafka.state === 'down' && notice('Kafka is out of reach. The outbox drains by itself when it is back.');
    patch(summary, outage, h('div', { class: 'pair' }, outboxGauge(status), flow), backlogs(status));
  });
  const refresh = poll(
    signal,
    3000,
    async (own) => {
      /** @type {{entries: OutboxEntry[]}} */
      const answer = await get(['outbox'], { status: choice.value, limit: ROWS_MAX }, own);
      const why = choice.value
        ? 'None has this status.'
        : 'Events are stored here only when they cannot go straight to their topic.';
      patch(
        entries,
        answer.entries.length
          ? table(['Event', 'Topic', 'Status', 'Stored', 'Refusals', 'Next try'], answer.entries.map(row))
          : empty('No entries', why),
        answer.entries.length === ROWS_MAX && h('p', { class: 'muted' }, `The first ${ROWS_MAX} are shown.`),
      );
    },
    (message) => patch(entries, notice(message)),
  );
  refresh();
}
