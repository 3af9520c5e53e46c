// The lineage graph, drawn: topics with their fields, their readers to the right, and what those feed further right.

/** @import {Drawing, Edge, Impact, Node as TopicNode, Reader} from './types.js' */
import { h, svg } from './dom.js';
import { count } from './format.js';
import { address } from './widgets.js';

// In pixels. The styles give heads, fields and readers these heights.
const [TOPIC_WIDTH, READER_WIDTH, GAP_X, GAP_Y] = [236, 180, 68, 14];
const [HEAD, FIELD, READER] = [52, 24, 48];
const [FIELDS_MAX, READERS_MAX] = [30, 10];

/** @typedef {{x: number, y: number, element: HTMLElement}} Box */

/** @param {Reader} reader */
const idOf = ({ kind, name }) => `${kind} ${name}`;
/** @param {Reader} reader @param {string} topic @param {string} field */
const readingOf = (reader, topic, field) => JSON.stringify([idOf(reader), topic, field]);

/**
 * @param {Drawing} drawing
 * @param {(topic: string, field: string) => void} onChoose The field is empty for a whole topic.
 */
export function graph(drawing, onChoose) {
  const edges = Map.groupBy(
    drawing.edges.filter(({ reader }) => reader.kind !== 'topic'),
    (edge) => edge.topic,
  );
  const nodes = new Map(drawing.topics.map((node) => [node.name, node]));
  const wires = svg('svg', { 'aria-hidden': 'true' });
  const element = h('div', { class: 'graph' }, wires);
  /** @type {Map<string, Box & {rows: Map<string, {y: number, button: HTMLElement}>}>} */
  const topics = new Map();
  /** @type {Map<string, Box>} */
  const readers = new Map();
  /** The first free height in each column. @type {number[]} */
  const floors = [];
  let width = 0;

  /** @param {HTMLElement} box @param {number} column @param {number} top @param {number} height @returns {Box} */
  function put(box, column, top, height) {
    const own = column % 2 ? READER_WIDTH : TOPIC_WIDTH;
    const x = Math.ceil(column / 2) * (TOPIC_WIDTH + GAP_X) + Math.floor(column / 2) * (READER_WIDTH + GAP_X);
    const y = Math.max(top, floors[column] ?? 0);
    [floors[column], width] = [y + height + GAP_Y, Math.max(width, x + own)];
    Object.assign(box.style, { left: `${x}px`, top: `${y}px`, width: `${own}px`, height: `${height}px` });
    element.append(box);
    return { x, y, element: box };
  }

  /** @param {TopicNode} node @param {number} column @param {number} top */
  function placeTopic({ name, fields, producers, owner }, column, top) {
    if (topics.has(name)) return;
    const own = edges.get(name) ?? [];
    const read = new Set(own.map((edge) => edge.field));
    /** @param {string} field @param {string} kind @param {string} label @param {string} note */
    const button = (field, kind, label, note) =>
      h(
        'button',
        {
          class: kind,
          title: label,
          'aria-label': field ? `${field} of ${name}` : name,
          onclick: () => onChoose(name, field),
        },
        h('b', {}, label),
        h('small', {}, note),
      );
    const kept =
      fields.length > FIELDS_MAX
        ? fields.toSorted((a, b) => Number(read.has(b.path)) - Number(read.has(a.path)))
        : fields;
    const rows = new Map(
      kept
        .slice(0, FIELDS_MAX)
        .map(({ path, types }, place) => [
          path,
          { y: HEAD + (place + 0.5) * FIELD, button: button(path, 'field', path, types.join(' | ')) },
        ]),
    );
    const rest =
      fields.length > FIELDS_MAX && h('small', { class: 'field' }, `and ${count(fields.length - FIELDS_MAX)} more`);
    const head = button('', 'head', name, producers.length ? `from ${producers.join(', ')}` : (owner ?? ''));
    const card = h(
      'div',
      { class: 'topic' },
      head,
      [...rows.values()].map((row) => row.button),
      rest,
    );
    const box = put(card, column, top, HEAD + (rows.size + Number(Boolean(rest))) * FIELD + 2);
    topics.set(name, { ...box, rows: rows.set('', { y: HEAD / 2, button: head }) });

    // Readers that feed other topics come first, so the paths that go on are never the ones left out.
    const feeds = (/** @type {Edge[]} */ reads) => Number(reads.some((edge) => edge.feeds.length));
    const byReader = [...Map.groupBy(own, (edge) => idOf(edge.reader))].sort(([, a], [, b]) => feeds(b) - feeds(a));
    for (const [id, reads] of byReader.slice(0, READERS_MAX)) {
      if (readers.has(id)) continue;
      const { kind, name: reader, owner: team } = reads[0].reader;
      const href =
        kind === 'consumer'
          ? address('lineage', '', { consumer: reader })
          : kind !== 'group' && address(`${kind}s`, reader);
      const pill = h(
        'a',
        { class: `reader ${kind}`, href, title: reader },
        h('b', {}, reader),
        h('small', {}, team ? `${kind} · ${team}` : kind),
      );
      const placed = put(pill, column + 1, box.y + 2, READER);
      readers.set(id, placed);
      for (const feed of reads.flatMap((edge) => edge.feeds)) {
        const fed = nodes.get(feed.topic);
        if (fed) placeTopic(fed, column + 2, placed.y - 2);
      }
    }
    if (byReader.length > READERS_MAX) {
      put(
        h('small', { class: 'rest' }, `and ${count(byReader.length - READERS_MAX)} more readers`),
        column + 1,
        box.y,
        FIELD,
      );
    }
  }

  // Sources before what they feed, and the most read first.
  const fed = new Set(drawing.edges.flatMap((edge) => edge.feeds.map((feed) => feed.topic)));
  const weight = (/** @type {TopicNode} */ { name }) => (fed.has(name) ? -1 : (edges.get(name)?.length ?? 0));
  for (const node of drawing.topics.toSorted((a, b) => weight(b) - weight(a))) placeTopic(node, 0, floors[1] ?? 0);
  Object.assign(element.style, { width: `${width}px`, height: `${Math.max(0, ...floors)}px` });

  /** The wires of each reading. @type {Map<string, SVGElement[]>} */
  const drawn = new Map();
  /** @param {number} x1 @param {number} y1 @param {number} x2 @param {number} y2 @param {string} source */
  const wire = (x1, y1, x2, y2, source) =>
    svg('path', { class: source, d: `M${x1},${y1}C${x1 + GAP_X * 0.6},${y1} ${x2 - GAP_X * 0.6},${y2} ${x2},${y2}` });
  /** A field that is not drawn is joined to its topic's head. @param {string} topic @param {string} field */
  const anchor = (topic, field) => {
    const box = topics.get(topic);
    return box && { x: box.x, y: box.y + (box.rows.get(field)?.y ?? HEAD / 2) };
  };
  // A reading that is both declared and observed is drawn as declared.
  const all = [...edges.values()].flat().filter((edge) => readers.has(idOf(edge.reader)));
  for (const [id, same] of Map.groupBy(all, (edge) => readingOf(edge.reader, edge.topic, edge.field))) {
    const { topic, field, reader, source } = same.find((edge) => edge.source !== 'observed') ?? same[0];
    const [from, to] = [anchor(topic, field), readers.get(idOf(reader))];
    if (!from || !to) continue;
    const onward = same.flatMap((edge) => edge.feeds).flatMap((feed) => anchor(feed.topic, feed.field) ?? []);
    drawn.set(id, [
      wire(from.x + TOPIC_WIDTH, from.y, to.x, to.y + READER / 2, source),
      ...onward.map((end) => wire(to.x + READER_WIDTH, to.y + READER / 2, end.x, end.y, source)),
    ]);
  }
  wires.append(...[...drawn.values()].flat());

  /** Lights up these readings and dims the rest; nothing resets it. @param {Pick<Impact['readers'][0], keyof Reader | 'topic' | 'fields'>[]} [readings] @param {[string, string]} [chosen] */
  function light(readings, chosen) {
    element.classList.toggle('asking', Boolean(readings));
    element.querySelectorAll('.lit').forEach((lit) => lit.classList.remove('lit'));
    element.querySelector('[aria-pressed]')?.removeAttribute('aria-pressed');
    if (chosen) topics.get(chosen[0])?.rows.get(chosen[1])?.button.setAttribute('aria-pressed', 'true');
    for (const reading of readings ?? []) {
      const parts = reading.fields.flatMap((field) => [
        topics.get(reading.topic)?.rows.get(field)?.button,
        ...(drawn.get(readingOf(reading, reading.topic, field)) ?? []),
      ]);
      [readers.get(idOf(reading))?.element, ...parts].forEach((part) => part?.classList.add('lit'));
    }
  }
  return { element, light };
}
