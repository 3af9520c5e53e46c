/**
 * The API's answers, as far as the console reads them, and what a panel is.
 *
 * @typedef {'good' | 'warn' | 'bad' | 'quiet'} Tone
 * @typedef {{name: string, role: string, contexts: string[], topics: string[], rooms: string[]}} Grant
 *
 * @typedef {{name: string, query: URLSearchParams}} Place What the address says after the panel's id.
 * @typedef {{signal: AbortSignal, isAdmin: boolean, seesNode: boolean}} Visit `signal` aborts when the panel is left.
 *   `seesNode` is false for a token that is limited to some topics.
 * @typedef {(root: HTMLElement, visit: Visit) => ((place: Place) => void) | void} Mount
 *
 * @typedef {{topic: string, waiting: number, refused: number, delivered: number, waiting_bytes: number,
 *   oldest: string | null, error: string | null}} Backlog
 * @typedef {{level: string, about: string, name: string | null, message: string}} Attention
 * @typedef {{version: string, node: string, cluster: string | null, started_at: string, now: string,
 *   kafka: {state: 'none' | 'up' | 'down', brokers: string | null, error: string | null},
 *   outbox: {waiting: number, delivered: number, waiting_bytes: number, max_size: number, oldest: string | null,
 *     topics: Backlog[]},
 *   dead_letters: number, deliveries: {waiting: number}, rooms: {listeners: number},
 *   catalog: {revision: number, topics: number, routes: number, subscriptions: number, consumers: number},
 *   store: {file_bytes: number, has_room: boolean}, attention: Attention[]}} Status
 *
 * @typedef {{revision?: number, changed_at?: string, changed_by?: string, file?: string | null}} Provenance
 * @typedef {{name: string, owner?: string, status: Provenance}} Resource
 * @typedef {{revision: number, author: string, at: string, action: string,
 *   resource: Record<string, unknown> | null}} Version
 * @typedef {{kind: string, name: string, owner: string | null}} Reader
 * @typedef {{type?: string | string[], enum?: unknown[], format?: string, required?: string[],
 *   properties?: Record<string, Schema>, items?: Schema, minimum?: number}} Schema
 * @typedef {Resource & {purpose?: string, classification?: string, retention?: string, format?: string,
 *   schema?: Schema, sensitive?: string[], key?: {field?: string, from?: string, rationale?: string},
 *   status: {state: string, lacking: string[], storage: string, partitions: number, waiting: number,
 *     kafka: {exists: boolean, error: string | null, drift: {setting: string, declared: string, actual: string}[]} | null,
 *     consumers?: Reader[], producers?: string[], routes?: string[],
 *     spread?: {records: number[], hot_partitions: number[]} | null}}} Topic
 * @typedef {Resource & {context: string, method?: string | string[], priority?: number, when?: unknown, topic: string,
 *   flow?: string, reply_topic?: string, timeout?: string, status: {hits: number | null}}} Route
 * @typedef {{destination: string, waiting: number, attempts: number, error: string | null,
 *   next_retry_at: string | null}} Lane
 * @typedef {Resource & {description?: string, topic?: string[], filters?: Record<string, unknown>[], fields?: string[],
 *   debounce?: string, cooldown?: string, channels: Record<string, unknown>[],
 *   status: {state: string, lag: number | null, notified: number, waiting: number, deliveries: Lane[]}}} Subscription
 * @typedef {{accepted: boolean, error: string | null, topic: string | null, key?: string | null, total_routes: number,
 *   routes: {name: string, wins: boolean, reason: string}[], total_subscriptions?: number,
 *   subscriptions: {name: string, matches: boolean, reasons: string[]}[]}} Explanation
 *
 * @typedef {{id: string, topic: string, status: string, retry_count: number, max_retries: number,
 *   next_retry_at: string | null, stored_at: string | null, bytes: number, error: string | null}} OutboxEntry
 * @typedef {{number: number, id: string, kind: string, source: string, destination: string | null, reason: string,
 *   attempts: number, died_at: string}} DeadLetter
 * @typedef {{partition: unknown, offset: unknown, timestamp: string, key: unknown, headers: unknown,
 *   value: unknown}} TopicRecord
 *
 * @typedef {{name: string, owner: string | null, producers: string[], fields: {path: string, types: string[]}[]}} Node
 * @typedef {{topic: string, field: string, reader: Reader, source: string, feeds: {topic: string, field: string}[]}} Edge
 * @typedef {{topics: Node[], edges: Edge[], total_topics: number}} Drawing
 * @typedef {{readers: (Reader & {topic: string, fields: string[], sources: string[], via: string[], stale: boolean})[],
 *   unaffected: string[], warning: string | null}} Impact
 */
export {};
