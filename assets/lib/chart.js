// A live line chart of the pulse's samples.

/** @import {Interval} from './pulse.js' */
import { h, svg } from './dom.js';
import { span } from './format.js';
import { pulse, recent } from './pulse.js';

const [WIDTH, HEIGHT] = [600, 120];

/** @typedef {{label: string, color: string, value: (interval: Interval) => number | undefined}} Series */

/** The next round number whose half is round too. @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * The first series is filled. The time axis widens with the history, so a fresh chart is not mostly blank.
 * @param {string} title @param {Series[]} series @param {(value: number) => string} format
 * @param {number} least The lowest that the top of the scale may be.
 */
export function chart(title, series, format, least) {
  const [{ samples }, lately] = [pulse, recent()];
  const intervals = samples.flatMap((_, place) => recent(undefined, place) ?? []);
  const now = samples.at(-1)?.at ?? 0;
  const seconds = Math.max(10, now - (intervals[0]?.to.at ?? now));
  const values = series.map(({ value }) => intervals.map(value));
  const top = roundUp(Math.max(least, ...values.flat().map((value) => (value ?? 0) * 1.05)));

  const lines = series.map(({ color }, place) => {
    // A stretch without values, such as latency without requests, breaks the line.
    /** @type {[string, string][][]} */
    const runs = [[]];
    values[place].forEach((value, step) => {
      const x = WIDTH * (1 - (now - intervals[step].to.at) / seconds);
      if (value === undefined) runs.push([]);
      else runs.at(-1)?.push([x.toFixed(1), (HEIGHT * (1 - value / top)).toFixed(1)]);
    });
    const drawn = runs.filter((run) => run.length);
    const area = drawn.map((run) => `M${run[0][0]},${HEIGHT} ${run.join(' ')}V${HEIGHT}`).join('');
    return svg(
      'g',
      { class: color },
      place === 0 && svg('path', { class: 'area', d: area }),
      svg('path', { class: 'line', d: drawn.map((run) => `M${run.join(' ')}h0`).join('') }),
    );
  });
  const legend = series.map(({ label, color, value }) => {
    const latest = lately && value(lately);
    return h('li', { class: color }, h('b', {}, latest !== undefined && format(latest)), label);
  });
  return h(
    'figure',
    { class: 'card chart', 'aria-label': title },
    h('figcaption', {}, h('h3', {}, title), h('ul', {}, legend)),
    h(
      'div',
      { class: 'scale', 'aria-hidden': 'true' },
      [top, top / 2, 0].map((mark) => h('span', {}, format(mark))),
    ),
    svg(
      'svg',
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' },
      svg('path', { class: 'grid', d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join('') }),
      lines.reverse(),
    ),
    h('div', { class: 'time', 'aria-hidden': 'true' }, h('span', {}, `${span(seconds)} ago`), h('span', {}, 'now')),
  );
}
