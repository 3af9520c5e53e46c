// The node's status and counters, sampled for as long as someone is signed in, and what they add up to.

/** @import {Status, Tone} from './types.js' */
import { get, messageOf, pause, text } from './api.js';
import { age, compact, counted, setServerTime, span } from './format.js';

const HISTORY_SECONDS = 300;
/** Figures and the points of charts are means over this long, so that they do not flicker. */
const RECENT_SECONDS = 5;
/** A backlog drains in bursts, so it is judged over longer. */
const TREND_SECONDS = 20;

/** @typedef {{at: number, metrics: Map<string, number>, waiting: number, waitingBytes: number}} Sample `at` is in seconds. */

/** @type {{status?: Status, error?: string, samples: Sample[]}} */
export const pulse = { samples: [] };
const beats = new EventTarget();

/** Calls `listener` now, and after each sample. @param {AbortSignal} signal @param {() => void} listener */
export function onPulse(signal, listener) {
  beats.addEventListener('beat', listener, { signal });
  listener();
}

/** @param {string} exposition Prometheus's text format. */
const parse = (exposition) =>
  new Map([...exposition.matchAll(/^(waybill_.+) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));

/** @param {AbortSignal} signal */
export async function startPulse(signal) {
  Object.assign(pulse, { status: undefined, error: undefined, samples: [] });
  while (!signal.aborted) {
    try {
      const [status, metrics] = await Promise.all([
        /** @type {Promise<Status>} */ (get(['status'], {}, signal)),
        text('/metrics', { signal }),
      ]);
      const at = performance.now() / 1000;
      // Counters begin again with the server.
      const kept = status.started_at === pulse.status?.started_at ? pulse.samples : [];
      const { waiting, waiting_bytes: waitingBytes } = status.outbox;
      const samples = kept.filter((sample, place) => at - sample.at < HISTORY_SECONDS || place === kept.length - 1);
      samples.push({ at, metrics: parse(metrics), waiting, waitingBytes });
      setServerTime(status.now);
      Object.assign(pulse, { status, samples, error: undefined });
    } catch (error) {
      if (signal.aborted) return;
      pulse.error = messageOf(error);
    }
    beats.dispatchEvent(new Event('beat'));
    await pause(pulse.samples.length < 10 ? 1000 : 2000);
  }
}

/** What happened between two samples. */
export class Interval {
  /** @param {Sample} from @param {Sample} to */
  constructor(from, to) {
    this.from = from;
    this.to = to;
    this.seconds = to.at - from.at;
  }

  /** The growth of each series whose name begins so. @param {string} prefix @returns {[string, number][]} */
  growth(prefix) {
    const series = [...this.to.metrics].filter(([name]) => name.startsWith(`waybill_${prefix}`));
    return series.map(([name, value]) => [name, Math.max(0, value - (this.from.metrics.get(name) ?? 0))]);
  }

  /** For each second. @param {string} prefix */
  rate(prefix) {
    return this.growth(prefix).reduce((sum, [, grown]) => sum + grown, 0) / this.seconds;
  }

  /** A quantile of the time to answer, in seconds, estimated within its bucket. @param {number} quantile */
  latency(quantile) {
    const buckets = this.growth('request_seconds_bucket');
    const rank = quantile * (buckets.at(-1)?.[1] ?? 0);
    let [floor, below] = [0, 0];
    for (const [name, within] of rank ? buckets : []) {
      const ceiling = Number(/le="(.+?)"/.exec(name)?.[1]);
      if (Number.isNaN(ceiling)) return floor;
      if (within >= rank) return floor + ((ceiling - floor) * (rank - below)) / (within - below);
      [floor, below] = [ceiling, within];
    }
    return undefined;
  }
}

/** The few seconds up to a sample, by default the last. There must be one before it. */
export function recent(seconds = RECENT_SECONDS, place = pulse.samples.length - 1) {
  const [earlier, last] = [pulse.samples.slice(0, place), pulse.samples.at(place)];
  const first = earlier.find((sample) => last && last.at - sample.at <= seconds) ?? earlier.at(-1);
  return first && last && new Interval(first, last);
}

/** When the outbox will be full or drained, at the pace of the last moments. @param {Status} status */
export function forecast({ outbox }) {
  const lately = recent(TREND_SECONDS);
  if (!outbox.waiting || !lately) return undefined;
  const [entries, size] = [lately.to.waiting - lately.from.waiting, lately.to.waitingBytes - lately.from.waitingBytes];
  if (entries < 0) return `drained in about ${span((outbox.waiting * lately.seconds) / -entries)}`;
  if (size > 0) return `full in about ${span(((outbox.max_size - outbox.waiting_bytes) * lately.seconds) / size)}`;
  return 'neither growing nor draining';
}

/** Whether events are flowing, in a word and a sentence. @returns {{word: string, tone: Tone, title: string, detail: string}} */
export function verdict() {
  const [{ status, error }, lately] = [pulse, recent()];
  /** @param {string} word @param {Tone} tone @param {string} title @param {string} detail */
  const say = (word, tone, title, detail) => ({ word, tone, title, detail });
  if (error)
    return say(
      'No answer',
      'bad',
      'The console cannot reach Waybill',
      `${error} What is shown is the last that was known.`,
    );
  if (!status) return say('Listening', 'quiet', 'Asking Waybill how it is', '');
  const { outbox, kafka } = status;
  const [accepted, refused] = [lately?.rate('events_total') ?? 0, lately?.rate('refusals_total') ?? 0];
  const outlook = forecast(status);
  const held = outbox.waiting
    ? `The outbox keeps ${counted(outbox.waiting, 'event')} safe${outlook ? `, and at this pace is ${outlook}` : ''}.`
    : 'Nothing is waiting. New events will be kept in the outbox.';
  const isBehind = outbox.oldest !== null && age(outbox.oldest) > 5;
  const errors = status.attention.filter(({ level }) => level === 'error');
  const broken = errors.find(({ about }) => about === 'store');
  if (broken) return say('Refusing', 'bad', 'Events cannot be stored', `${broken.message}.`);
  if (lately?.rate('refusals_total{code="full"'))
    return say('Refusing', 'bad', 'There is no room for new events', `Callers are told to try again. ${held}`);
  if (kafka.state === 'down') return say('Holding', 'bad', 'Kafka is out of reach', held);
  if (
    outbox.topics.some((topic) => topic.error) ||
    (isBehind && lately && !recent(TREND_SECONDS)?.rate('outbox_delivered_total'))
  ) {
    return say('Holding', 'warn', 'Some events are not getting through', held);
  }
  if (!lately) return say('Listening', 'quiet', 'Measuring the flow', 'This takes a second.');
  if (refused > accepted) {
    const [[series]] = lately.growth('refusals_total').sort((a, b) => b[1] - a[1]);
    const detail = `${compact(refused)} a second, most of them as ${/code="(.+?)"/.exec(series)?.[1]}.`;
    return say('Refusing', 'warn', 'Most requests are being refused', detail);
  }
  if (isBehind) return say('Catching up', 'warn', 'The backlog is being delivered', held);
  const read = lately.rate('subscription_records_total');
  const trouble = errors.length > 0 && `${errors[0].message}.`;
  if (!accepted && !read) {
    return say(
      'Idle',
      trouble ? 'warn' : 'quiet',
      'Nothing is arriving',
      trouble || `Waybill is ready. No event came in the last ${span(lately.seconds)}.`,
    );
  }
  if (trouble) return say('Flowing', 'warn', 'Events are flowing, but something is wrong', trouble);
  const pace = accepted ? `Waybill accepts ${compact(accepted)}` : `Subscriptions read ${compact(read)}`;
  return say('Flowing', 'good', 'Events are flowing', `${pace} a second, and nothing is held up in the outbox.`);
}
