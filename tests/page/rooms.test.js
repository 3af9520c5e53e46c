import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shop } from './shop.js';
import { Server, launch, until, visit } from './support.js';

/** Runs in the browser. The EventSource is left to itself; the WebSocket reconnects as an application would. */
function listen([eventsUrl, socketUrl]) {
  const heard = (window.heard = { events: [], socket: [], opened: { events: 0, socket: 0 } });
  const orderIds = (data) => JSON.parse(data).events?.map((event) => event.payload.orderId) ?? [data];
  const source = new EventSource(eventsUrl);
  source.onopen = () => (heard.opened.events += 1);
  source.onmessage = ({ data }) => heard.events.push(...orderIds(data));
  source.addEventListener('gap', ({ data }) => heard.events.push(data));

  const url = new URL(socketUrl, location.href.replace('http', 'ws'));
  (function connect() {
    const socket = new WebSocket(url);
    socket.onopen = () => (heard.opened.socket += 1);
    socket.onclose = () => setTimeout(connect, 200);
    socket.onmessage = ({ data }) => {
      url.searchParams.set('after', JSON.parse(data).cursor);
      heard.socket.push(...orderIds(data));
    };
  })();
}

test('an EventSource and a WebSocket each resume without a hole or a repeat, after a stop and after a kill', async (t) => {
  const [browser, server] = await Promise.all([launch(), Server.start(shop)]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const sent = [];
  const notified = async () => (await server.api('GET', '/subscriptions/desk')).status.notified;
  async function sendTen() {
    const before = await notified();
    for (let left = 10; left > 0; left -= 1) {
      sent.push(`o-${sent.length}`);
      await server.send('/orders', { orderId: sent.at(-1), amount: 5 });
    }
    await until('the room has them', async () => (await notified()) >= before + 10);
  }

  await visit(
    browser,
    server.url,
    async (page) => {
      const ticket = async () => (await server.api('POST', '/rooms/desk/tickets')).url;
      const caughtUp = () =>
        until('both have the last event', () =>
          page.evaluate(
            (last) => window.heard.events.includes(last) && window.heard.socket.includes(last),
            sent.at(-1),
          ),
        );
      await page.evaluate(listen, [await ticket(), await ticket()]);
      await sendTen();
      await caughtUp();
      for (const signal of ['SIGTERM', 'SIGKILL']) {
        await server.process.stop(signal);
        // It first comes back where the browser cannot find it, so these ten are certain to be missed and resumed.
        const home = server.url;
        await server.resume('http://127.0.0.1:0');
        await sendTen();
        await server.process.stop(signal);
        await server.resume(home);
        await sendTen();
        await caughtUp();
      }
      const { events, socket, opened } = await page.evaluate(() => window.heard);
      // Only the events of one key are in order, and each of these has its own.
      assert.deepEqual(events.toSorted(), sent.toSorted());
      assert.deepEqual(socket, events);
      assert.deepEqual(opened, { events: 3, socket: 3 });
    },
    { expected: /net::ERR_|WebSocket connection to/ },
  );
});
