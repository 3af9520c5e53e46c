// JSON shown in colour, with numbers as they were written.

import { h } from './dom.js';

const MASK = '•••';
/** Past this many values the rest is cut, so that a 1 MB event cannot freeze the page. */
const VALUES_MAX = 2000;

/** A number's text. As a float, 9223372036854775809 would lose digits and 1.10 its zero. */
class Numeral {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  toString() {
    return this.text;
  }
}

/** @template T @param {string} text @returns {T} */
export function parseExactly(text) {
  /** @param {string} _ @param {unknown} value @param {{source?: string}} [context] */
  const keep = (_, value, context) =>
    typeof value === 'number' ? new Numeral(context?.source ?? String(value)) : value;
  return JSON.parse(text, keep);
}

/** @param {unknown} root @param {boolean} [isOneLine] */
export function json(root, isOneLine = false) {
  const out = h(isOneLine ? 'code' : 'pre', { class: 'json' });
  let left = isOneLine ? 40 : VALUES_MAX;
  /** @param {unknown} value @param {string} indent */
  function write(value, indent) {
    left -= 1;
    if (value === MASK) return out.append(h('span', { class: 'masked', title: 'A sensitive field' }, MASK));
    if (typeof value === 'string') {
      return out.append(h('span', { class: 'string' }, JSON.stringify(isOneLine ? value.slice(0, 200) : value)));
    }
    if (typeof value !== 'object' || !value || value instanceof Numeral) {
      return out.append(h('span', { class: 'literal' }, String(value)));
    }
    const [isList, members] = [Array.isArray(value), Object.entries(value)];
    const [inner, outer] = isOneLine || !members.length ? ['', ''] : [`\n${indent}  `, `\n${indent}`];
    out.append(isList ? '[' : '{');
    for (const [place, [name, member]] of members.entries()) {
      out.append(place ? `,${inner || ' '}` : inner);
      if (left <= 0) {
        out.append('…');
        break;
      }
      if (!isList) out.append(h('span', { class: 'name' }, JSON.stringify(name)), ': ');
      write(member, `${indent}  `);
    }
    out.append(outer, isList ? ']' : '}');
  }
  write(root, '');
  return out;
}
