// What could not be delivered, to replay or discard.

/** @import {DeadLetter, Mount} from '../lib/types.js' */
import { get, poll, post } from '../lib/api.js';
import { h, patch } from '../lib/dom.js';
import { ago, channelOf, count, counted } from '../lib/format.js';
import { action, confirmed, empty, heading, notice, table, tag } from '../lib/widgets.js';

const PAGE = 50;

/** @type {Mount} */
export function deadLetters(root, { signal, isAdmin }) {
  /** The number that each page up to this one comes after. */
  const starts = [0];
  const [tools, list] = [h('div', { class: 'row' }), h('div', { class: 'card' })];
  root.append(
    heading('Dead letters', 'What could not be delivered. Each stays until someone replays or discards it.', tools),
    list,
  );

  /** @param {'replay' | 'discard'} verb @param {{ids: string[]} | {all: true}} selection */
  async function handle(verb, selection) {
    /** @type {{done: number, left: number}} */
    const { done, left } = await post(['dead-letters', verb], JSON.stringify(selection));
    refresh();
    const outcome = `${verb === 'replay' ? 'Replayed' : 'Discarded'} ${counted(done, 'dead letter')}.`;
    if (left) throw new Error(`${outcome} ${count(left)} had nowhere to go, or nothing to send.`);
    return outcome;
  }

  /** @param {string} suffix @param {string} what @param {{ids: string[]} | {all: true}} selection */
  const buttons = (suffix, what, selection) => [
    action(`Replay${suffix}`, () => handle('replay', selection), suffix && 'primary'),
    action(`Discard${suffix}`, async () =>
      (await confirmed(
        `Discard ${what}?`,
        'What is discarded is never delivered, and cannot be brought back.',
        'Discard',
      ))
        ? handle('discard', selection)
        : undefined,
    ),
  ];

  /** @param {DeadLetter} letter */
  const row = (letter) => [
    [
      h('b', { class: 'mono' }, letter.source),
      h('small', {}, channelOf(letter.destination ?? '')),
      h('small', { class: 'mono' }, letter.id),
    ],
    tag(letter.kind, 'warn'),
    [letter.reason, letter.attempts > 0 && h('small', {}, `after ${counted(letter.attempts, 'attempt')}`)],
    ago(letter.died_at),
    isAdmin &&
      h(
        'div',
        { class: 'row tight' },
        buttons('', `this dead letter of ${letter.source}`, { ids: [String(letter.number)] }),
      ),
  ];

  const refresh = poll(
    signal,
    3000,
    async (own) => {
      /** @type {{dead_letters: DeadLetter[], total: number}} */
      const { dead_letters: found, total } = await get(
        ['dead-letters'],
        { after: starts.at(-1) ?? 0, limit: PAGE + 1 },
        own,
      );
      const turn = (/** @type {number | undefined} */ start) => {
        if (start === undefined) starts.pop();
        else starts.push(start);
        refresh();
      };
      if (!found.length && starts.length > 1) return turn(undefined);
      patch(tools, isAdmin && total > 0 && buttons(' all', 'every dead letter', { all: true }));
      if (!total)
        return patch(list, empty('No dead letters', 'Everything that was accepted is delivered, or on its way.'));
      const pager = h(
        'div',
        { class: 'pager' },
        h('span', {}, `${counted(total, 'dead letter')}, oldest first`),
        total > PAGE && [
          h('button', { disabled: starts.length === 1, onclick: () => turn(undefined) }, 'Previous'),
          h('button', { disabled: found.length <= PAGE, onclick: () => turn(found[PAGE - 1].number) }, 'Next'),
        ],
      );
      patch(list, table(['From', 'Kind', 'Why', 'Died', ''], found.slice(0, PAGE).map(row)), pager);
    },
    (message) => patch(list, notice(message)),
  );
  refresh();
}
