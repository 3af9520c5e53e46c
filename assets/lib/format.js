// Numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** How far the server's clock is ahead of the browser's. Edge clocks are often wrong, and ages must not be. */
let skew = 0;

/** @param {string} now */
export function setServerTime(now) {
  skew = Date.parse(now) - Date.now();
}

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** @param {number} value */
export const compact = (value) => short.format(value < 10 ? Math.round(value * 10) / 10 : Math.round(value));

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${Number((value / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} seconds */
export const latency = (seconds) =>
  seconds < 1 ? `${Number((seconds * 1000).toPrecision(2))} ms` : `${Number(seconds.toPrecision(2))} s`;

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${count(Math.round(seconds / 86_400))} days`;
}

/** In seconds. @param {string} time */
export const age = (time) => (Date.now() + skew - Date.parse(time)) / 1000;

/** @param {string} time */
export const ago = (time) => `${span(age(time))} ago`;

/** @param {string} time */
export const due = (time) => (age(time) > -1 ? 'now' : `in ${span(-age(time))}`);

/** @param {string} time */
export const clock = (time) =>
  new Date(time).toLocaleTimeString('en-GB', {
    hour: '2-digit',
    minute: '2-digit',
    second: '2-digit',
    fractionalSecondDigits: 3,
  });

/** A destination without the name of its subscription, for where that is shown already. @param {string} destination */
export const channelOf = (destination) => destination.replace(/^\S+: /, '');

const INFIX = ['==', '===', '!=', '!==', '>', '>=', '<', '<=', 'in', 'and', 'or', '+', '-', '*', '/', '%'];

/** A JSON Logic rule as an expression. @param {unknown} logic @param {boolean} [isInner] @returns {string} */
export function rule(logic, isInner = false) {
  if (Array.isArray(logic)) return `[${logic.map((item) => rule(item)).join(', ')}]`;
  const [only, ...others] = typeof logic === 'object' && logic ? Object.entries(logic) : [];
  if (!only || others.length) return JSON.stringify(logic);
  const [operator, given] = only;
  const operands = Array.isArray(given) ? given : [given];
  if (operator === 'var' && operands.length === 1 && typeof operands[0] === 'string') return operands[0] || '(item)';
  if (!INFIX.includes(operator) || operands.length < 2) {
    return `${operator}(${operands.map((operand) => rule(operand)).join(', ')})`;
  }
  const isJoin = operator === 'and' || operator === 'or';
  const isBare = (/** @type {unknown} */ operand) => isJoin && !('and' in Object(operand) || 'or' in Object(operand));
  const joined = operands.map((operand) => rule(operand, !isBare(operand))).join(` ${operator} `);
  return isInner ? `(${joined})` : joined;
}

/** Rewrites the rule that a reason from `explain` begins with. @param {string} reason */
export function readable(reason) {
  return reason.replace(/\{.*\}/, (logic) => {
    try {
      return rule(JSON.parse(logic));
    } catch {
      return logic;
    }
  });
}
