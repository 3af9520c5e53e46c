import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { ORDERS, shop } from './shop.js';
import { Server, closedPort, fact, launch, open, sees, until, visit } from './support.js';

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

async function withoutKafka(t, settings = '') {
  const server = await Server.start(shop, `[kafka]\nbrokers = "127.0.0.1:${await closedPort()}"\n${settings}`);
  t.after(() => server.close());
  return server;
}

test('with Kafka down the console says so, and shows the backlog and when it will fill the outbox', async (t) => {
  const server = await withoutKafka(t);
  await visit(browser, `${server.url}/#token=${server.token}`, async (page) => {
    await page.getByRole('heading', { name: 'Kafka is out of reach' }).waitFor();
    const { id } = await server.send('/orders', { orderId: 'o-1', amount: 5 });
    await sees(page, 'The outbox keeps 1 event safe');
    await fact(page, 'At this pace', 'full in about');
    await fact(page, 'Oldest entry', 'ago');
    await open(page, 'Outbox');
    await sees(page.getByRole('row', { name: id }), /Waiting|Retrying/);
    await sees(page.getByRole('region', { name: 'By topic' }), ORDERS);
    await page.getByLabel('Status').selectOption('Delivered');
    await sees(page, 'None has this status');
    await page.getByRole('link', { name: ORDERS }).click();
    await sees(page.getByRole('article'), '1 waiting');
    await sees(page, 'Not known until Kafka answers');
    await open(page, 'Subscriptions');
    await fact(page, 'Lag', 'unknown');
  });
});

test('a full outbox reads as refusing, and a stopped server as no answer until it is back', async (t) => {
  const server = await withoutKafka(t, '[outbox]\nmax_size = "1MiB"');
  await visit(
    browser,
    `${server.url}/#token=${server.token}`,
    async (page) => {
      await until('the refusals show', async () => {
        await (
          await server.request('POST', '/in/orders', { orderId: 'o-1', amount: 5, note: 'x'.repeat(100_000) })
        ).text();
        return page.getByText('There is no room for new events').isVisible();
      });
      await server.process.stop('SIGKILL');
      await sees(page, 'The console cannot reach Waybill');
      await server.resume();
      await page.getByRole('heading', { name: 'Kafka is out of reach' }).waitFor();
    },
    { expected: /net::ERR_/ },
  );
});

test('forecasts and percentiles follow from the samples', async (t) => {
  const server = await Server.start();
  t.after(() => server.close());
  await visit(browser, server.url, async (page) => {
    const found = await page.evaluate(async () => {
      const { forecast, pulse, recent } = await import('/assets/lib/pulse.js');
      const sample = (at, waiting, counts) => ({
        at,
        waiting,
        waitingBytes: waiting * 10,
        metrics: new Map(
          ['0.01', '0.02', '+Inf'].map((le, place) => [`waybill_request_seconds_bucket{le="${le}"}`, counts[place]]),
        ),
      });
      const outlook = (earlier) => {
        pulse.samples = [sample(0, earlier, [7, 7, 7]), sample(2, 600, [57, 107, 107])];
        return forecast({ outbox: { waiting: 600, waiting_bytes: 6000, max_size: 66_000 } });
      };
      return [
        outlook(640),
        outlook(560),
        outlook(600),
        ...[0.5, 0.99].map((quantile) => recent().latency(quantile).toFixed(4)),
      ];
    });
    assert.deepEqual(found, [
      'drained in about 30 s',
      'full in about 5 min',
      'neither growing nor draining',
      '0.0100',
      '0.0198',
    ]);
  });
});

test('a backlog that drains in bursts reads as catching up, and one that has stopped as holding', async (t) => {
  const server = await Server.start();
  t.after(() => server.close());
  const status = await server.api('GET', '/status');
  Object.assign(status.outbox, { waiting: 600, oldest: '2001-01-01T00:00:00Z' });
  await visit(browser, server.url, async (page) => {
    const words = await page.evaluate(async (behind) => {
      const { pulse, verdict } = await import('/assets/lib/pulse.js');
      const sample = (at, delivered) => ({
        at,
        waiting: 600,
        waitingBytes: 0,
        metrics: new Map([['waybill_outbox_delivered_total', delivered]]),
      });
      return [10, 40].map((quiet) => {
        Object.assign(pulse, {
          status: behind,
          samples: [sample(0, 0), sample(2, 500), sample(quiet - 2, 500), sample(quiet, 500)],
        });
        return verdict().word;
      });
    }, status);
    assert.deepEqual(words, ['Catching up', 'Holding']);
  });
});
