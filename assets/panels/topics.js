// Topics: the contract, drift from Kafka, the spread over partitions, and who writes and reads.

/** @import {Child} from '../lib/dom.js' */
/** @import {Mount, Schema, Topic, Visit} from '../lib/types.js' */
import { browse } from '../lib/catalog.js';
import { h } from '../lib/dom.js';
import { compact, count, counted } from '../lib/format.js';
import { json } from '../lib/json.js';
import { address, bar, facts, heading, link, notice, section, some, table, tag } from '../lib/widgets.js';

const FIELDS_MAX = 200;

/** @param {Schema | undefined} schema @returns {{path: string, schema: Schema, isRequired: boolean}[]} */
function fieldsOf(schema, prefix = '') {
  const members = Object.entries(schema?.properties ?? {}).flatMap(([name, member]) => {
    const path = prefix ? `${prefix}.${name}` : name;
    return [
      { path, schema: member, isRequired: schema?.required?.includes?.(name) ?? false },
      ...fieldsOf(member, path),
    ];
  });
  return schema?.items ? [...members, ...fieldsOf(schema.items, `${prefix}[]`)] : members;
}

/** @param {Schema} schema */
const typeOf = (schema) =>
  schema.enum?.map((choice) => JSON.stringify(choice)).join(' | ') ??
  `${[schema.type ?? 'any'].flat().join(' | ')}${schema.format ? ` (${schema.format})` : ''}`;

/** @param {Topic} topic @param {Visit} visit */
function contract({ name, schema, sensitive, key }, { seesNode }) {
  if (!schema) return section('Contract', h('p', { class: 'muted' }, 'It has no schema yet.'));
  const fields = fieldsOf(schema);
  const rows = fields
    .slice(0, FIELDS_MAX)
    .map(({ path, schema: member, isRequired }) => [
      seesNode
        ? h('a', { class: 'mono', href: address('lineage', name, { field: path }), title: 'Who reads it?' }, path)
        : h('code', {}, path),
      h('code', { class: 'muted' }, typeOf(member)),
      h(
        'span',
        { class: 'row tight' },
        key?.field === path && tag('key', 'good'),
        isRequired && tag('required'),
        sensitive?.includes(path) && tag('sensitive', 'warn'),
      ),
    ]);
  return section(
    'Contract',
    rows.length
      ? table(['Field', 'Type', ''], rows)
      : h('p', { class: 'muted' }, 'The schema lists no fields of its own.'),
    h(
      'details',
      {},
      h(
        'summary',
        {},
        fields.length > FIELDS_MAX ? `All ${count(fields.length)} fields, as JSON Schema` : 'As JSON Schema',
      ),
      json(schema),
    ),
  );
}

/** @param {Topic} topic */
function drift({ status: { kafka, storage } }) {
  if (storage === 'local') return undefined;
  const rows = kafka?.drift.map(({ setting, declared, actual }) => [
    h('code', {}, setting),
    declared,
    tag(actual, 'warn'),
  ]);
  const calm = !kafka
    ? 'Not known until Kafka answers.'
    : kafka.exists
      ? 'None: Kafka has it as declared.'
      : 'It is not on Kafka.';
  return section(
    'Drift',
    kafka?.error && notice(kafka.error, 'warn'),
    rows?.length ? table(['Setting', 'In the catalog', 'On Kafka'], rows) : h('p', { class: 'muted' }, calm),
  );
}

/** @param {Topic} topic */
function spread({ status: { spread: found } }) {
  if (!found)
    return section('Partition spread', h('p', { class: 'muted' }, 'Not known until the topic can be reached.'));
  const most = found.records.reduce((a, b) => Math.max(a, b), 1);
  const partition = (/** @type {[number, number]} */ [number, records]) => {
    const isHot = found.hot_partitions.includes(number);
    return h(
      'div',
      {},
      h('code', {}, `P${number}`),
      bar(records / most, isHot ? 'bad' : 'good'),
      h('span', {}, isHot && 'hot · ', counted(records, 'record')),
    );
  };
  return section('Partition spread', h('div', { class: 'spread' }, some([...found.records.entries()], partition, 64)));
}

/** @param {Topic} topic */
function marks({ status: { state, kafka, waiting } }) {
  return [
    state === 'draft' && tag('draft', 'warn'),
    kafka && (kafka.drift.length > 0 || kafka.error) && tag(kafka.error ? 'trouble' : 'drift', 'warn'),
    waiting > 0 && tag(`${compact(waiting)} waiting`, 'warn'),
  ];
}

/** @param {Topic} topic @param {Visit} visit @returns {Child[]} */
function detail(topic, visit) {
  const { name, status, key } = topic;
  const list = (/** @type {(Node | false)[]} */ items) =>
    items.some(Boolean) ? h('span', { class: 'row' }, items) : 'none';
  return [
    h(
      'header',
      {},
      h('div', {}, h('h2', { class: 'mono' }, name), h('p', {}, topic.purpose)),
      h(
        'div',
        { class: 'row' },
        marks(topic),
        visit.isAdmin && h('a', { class: 'button', href: address('tail', name) }, 'Tail it'),
        visit.seesNode && h('a', { class: 'button', href: address('lineage', name) }, 'See lineage'),
      ),
    ),
    status.lacking.length > 0 &&
      notice(`A draft takes no events. It still needs: ${status.lacking.join(', ')}.`, 'warn'),
    facts({
      Owner: topic.owner,
      Class: topic.classification ?? 'internal',
      Storage: status.storage,
      Retention: topic.retention,
      Format: topic.format,
      Key: key ? h('code', { title: key.rationale }, key.field ?? key.from) : 'none',
    }),
    facts({
      Producers: list(some(status.producers ?? [], (producer) => h('code', {}, producer))),
      Routes: list(some(status.routes ?? [], (route) => link('routes', route))),
      Readers: list(
        some(status.consumers ?? [], (reader) =>
          reader.kind === 'subscription'
            ? link('subscriptions', reader.name)
            : h('code', { title: reader.owner }, reader.name),
        ),
      ),
    }),
    spread(topic),
    drift(topic),
    contract(topic, visit),
  ];
}

/** @type {Mount} */
export function topics(root, visit) {
  root.append(heading('Topics', 'Where events go, and the contract that each must meet.'));
  return browse(root, visit.signal, {
    kind: 'topics',
    row: (/** @type {Topic} */ topic) => ({ mark: marks(topic), note: topic.purpose ?? topic.owner }),
    detail: (topic) => detail(topic, visit),
  });
}
