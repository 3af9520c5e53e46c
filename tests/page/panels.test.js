import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, test } from 'node:test';
import { HELD, MARKUP, ORDERS, PANELS, orders, shop } from './shop.js';
import { Server, fact, launch, open, press, sees, until, visit } from './support.js';

let browser, server;
before(async () => ([browser, server] = await Promise.all([launch(), Server.start(shop)])));
after(() => Promise.all([browser.close(), server.close()]));

const inPanel = (panel, work, options) =>
  visit(browser, `${server.url}/#token=${server.token}`, (page) => open(page, panel).then(() => work(page)), options);
const choose = (page, name) => page.locator('.index').getByText(name, { exact: true }).click();

test('the overview goes from idle to flowing, and charts rate and latency', () =>
  inPanel('Overview', async (page) => {
    await sees(page, 'Nothing is arriving');
    await sees(page, 'All clear');
    await until('the flow and its latency show', async () => {
      await server.send('/orders', { orderId: 'o-1', amount: 5000 });
      return /Events are flowing[^]*\d m?s\s*median/.test(await page.getByRole('main').innerText());
    });
    assert.equal(await page.title(), 'Flowing · Overview · Waybill');
    assert.match(
      await page.getByRole('figure', { name: 'Events a second' }).locator('.good .line').getAttribute('d'),
      /^M[\d., ]+h0$/,
    );
  }));

test('a topic shows its contract, spread and readers, and markup in its purpose as text', () =>
  inPanel('Topics', async (page) => {
    await server.send('/orders', { orderId: 'o-2', amount: 5 });
    await page.getByRole('searchbox').fill('orders');
    await sees(page, '1–2 of 2');
    await choose(page, ORDERS);
    const sheet = page.getByRole('article');
    await sees(sheet, MARKUP);
    assert.equal(await page.locator('main script, main img').count(), 0);
    await sees(sheet.getByRole('row', { name: 'email' }), 'sensitive');
    await sees(sheet.getByRole('row', { name: 'orderId' }), 'required');
    await sees(sheet.locator('.spread'), /^1 record$/);
    assert.equal(await sheet.locator('.spread > div').count(), 3);
    await fact(page, 'Readers', 'Mailer');
    await sheet.getByRole('link', { name: 'email' }).click();
    await sees(page, 'email has 1 reader');
  }));

test('a route shows its hits and history, and the try-it box explains without publishing', () =>
  inPanel('Routes', async (page) => {
    await server.api('PUT', '/routes/returns', { ...orders, name: 'returns', context: '/returns', topic: HELD });
    await server.api('PUT', '/routes/returns', {
      ...orders,
      name: 'returns',
      context: '/returns',
      topic: HELD,
      priority: 2,
    });
    await server.send('/returns', { orderId: 'o-3', amount: 5 });
    await choose(page, 'returns');
    await sees(page, 'changed priority');
    await fact(page, 'Hits since start', /^1$/);
    await until('a payload is suggested', async () =>
      (await page.getByLabel('Payload').inputValue()).includes('orderId'),
    );
    await press(page, 'Explain');
    await sees(page, `Accepted. It would go to ${HELD}`);
    await page.getByLabel('Path under /in').fill('/orders');
    for (const [payload, ...texts] of [
      [
        '{"orderId": "o-4", "amount": 7}',
        `go to ${ORDERS}, with the key “o-4”`,
        'payload.amount > 1000 does not hold',
        'notifies',
      ],
      ['{"amount": 7}', /Refused: .*orderId/],
      ['{', 'The payload is not JSON'],
    ]) {
      await page.getByLabel('Payload').fill(payload);
      await press(page, 'Explain');
      for (const text of texts) await sees(page, text);
    }
    assert.equal(
      (await server.api('GET', `/topics/${HELD}/records?limit=10000`)).records.filter(
        (record) => record.value.payload.orderId === 'text',
      ).length,
      0,
    );
  }));

test('a subscription is paused, falls behind, resumes and sends a test', () =>
  inPanel('Subscriptions', async (page) => {
    await choose(page, 'desk');
    await sees(page, 'queue desk');
    await fact(page, 'Lag', '0 records');
    const { waiting } = (await server.api('GET', '/subscriptions/desk')).status;
    await press(page, 'Pause');
    await sees(page, 'desk is paused');
    await server.send('/orders', { orderId: 'o-5', amount: 5 });
    await fact(page, 'Lag', /^1 record$/);
    await press(page, 'Resume');
    await sees(page, 'desk goes on');
    await press(page, 'Send a test');
    await fact(page, 'Waiting', new RegExp(`^${waiting + 2}$`));
  }));

test('dead letters need attention, and are replayed or, once confirmed, discarded', async (t) => {
  let [status, taken] = [400, 0];
  const receiver = createServer((_, response) => {
    taken += Number(status === 200);
    response.writeHead(status, { connection: 'close' }).end();
  }).listen(0, '127.0.0.1');
  t.after(() => receiver.close());
  await once(receiver, 'listening');
  const webhook = { url: `http://127.0.0.1:${receiver.address().port}/` };
  await server.api('PUT', '/subscriptions/hook', {
    owner: 'team-shop',
    topic: HELD,
    filters: [{ property_filter: { note: 'never' } }],
    channels: [{ webhook }],
  });
  for (let sent = 0; sent < 3; sent += 1) await server.api('POST', '/subscriptions/hook/test');
  await inPanel('Overview', async (page) => {
    await page.getByRole('link', { name: '3 dead letters' }).click();
    await sees(page, 'answered 400');
    status = 200;
    await press(page.locator('tbody tr').first(), 'Replay');
    await sees(page, '2 dead letters, oldest first');
    await until('the receiver has it', () => taken === 1);
    await press(page, 'Discard all');
    await press(page.getByRole('dialog'), 'Cancel');
    await press(page.locator('tbody tr').first(), 'Discard');
    await press(page.getByRole('dialog'), 'Discard');
    await sees(page, '1 dead letter, oldest first');
    await press(page, 'Replay all');
    await sees(page, 'No dead letters');
    await until('the receiver has the other', () => taken === 2);
  });
});

test('the tail follows a topic, masks sensitive fields, and shows markup and numbers as they were written', () =>
  inPanel('Live tail', async (page) => {
    const answers = [];
    page.on(
      'requestfinished',
      (request) =>
        request.url().includes('/records') && answers.push(request.response().then((response) => response.text())),
    );
    await page.getByRole('link', { name: ORDERS }).click();
    await page.getByText('Reading the topic').waitFor({ state: 'detached' });
    await server.send(
      '/orders',
      `{"orderId": "o-6", "amount": 1.10, "serial": 9223372036854775809, "email": "ada@shop.example", "note": "${MARKUP}"}`,
    );
    await page.locator('summary', { hasText: 'o-6' }).click();
    const text = await page.locator('details[open] pre').innerText();
    for (const part of [MARKUP, '"amount": 1.10', '"serial": 9223372036854775809', '"email": •••'])
      assert.ok(text.includes(part), `${part} in ${text}`);
    assert.equal(await page.locator('main script, main img').count(), 0);
    const received = (await Promise.all(answers)).join();
    assert.ok(received.includes('o-6') && !received.includes('ada@'), received);

    await server.send('/orders', { orderId: 'o-7', amount: 5 });
    await press(page, 'Resume');
    await sees(page.locator('summary').first(), 'o-7');
    assert.equal(await page.locator('summary', { hasText: 'o-6' }).count(), 1);
  }));

test('a field in the lineage graph lights up its readers through every hop, and no others', () =>
  inPanel('Lineage', async (page) => {
    const lit = async () => (await page.locator('.reader.lit b').allInnerTexts()).sort();
    await press(page, `amount of ${ORDERS}`);
    await sees(page, 'by way of revenue-feed');
    assert.deepEqual(await lit(), ['Ledger', 'revenue-feed']);
    assert.equal(await page.locator('path.lit').count(), 3);
    await press(page, `email of ${ORDERS}`);
    await sees(page, 'email has 1 reader');
    assert.deepEqual(await lit(), ['Mailer']);
    await page.getByRole('link', { name: 'Ledger' }).click();
    await sees(page, 'Ledger reads 1 field');
    await page.getByRole('searchbox').fill('nowhere');
    await sees(page, 'Nothing to draw');
  }));

test('a long list is paged and searched by the server', async () => {
  await server.api('POST', '/apply', {
    routes: Array.from({ length: 60 }, (_, n) => ({ ...orders, name: `bulk-${100 + n}`, context: `/bulk/${n}` })),
  });
  await inPanel('Routes', async (page) => {
    await page.getByRole('searchbox').fill('BULK');
    await sees(page, '1–25 of 60');
    await press(page, 'Next');
    await sees(page, '26–50 of 60');
    await press(page, 'Next');
    await sees(page, '51–60 of 60');
    assert.equal(await page.locator('.index li').count(), 10);
    await sees(page.getByRole('article'), 'bulk-150');
  });
});

test('the keyboard reaches panels, the search and a resource, and a refresh keeps the focus', () =>
  inPanel('Overview', async (page) => {
    await page.keyboard.press('2');
    await sees(page, 'Partition spread');
    await page.keyboard.press('/');
    await page.keyboard.type('finance');
    await sees(page, '1–1 of 1');
    await page.keyboard.press('Tab');
    await server.api('PUT', `/topics/${shop.topics[2].name}`, { ...shop.topics[2], purpose: 'Totals' });
    await sees(page.locator('.index'), 'Totals');
    await page.keyboard.press('Enter');
    await page.waitForURL(/#\/topics\/shop.out.finance.revenue$/);
  }));

test('on a dark phone every panel fits the screen, and the chosen theme is kept', () =>
  inPanel(
    'Overview',
    async (page) => {
      const landmarks = [
        'All clear',
        ORDERS,
        '1–25',
        'revenue-feed',
        'No entries',
        'No dead letters',
        'Choose a topic',
        'Mailer',
      ];
      for (const [place, panel] of PANELS.entries()) {
        await open(page, panel);
        await sees(page.getByRole('main'), landmarks[place]);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, panel);
      }
      await open(page, 'Topics');
      await choose(page, ORDERS);
      await sees(page, 'Partition spread');
      await page.getByRole('link', { name: 'All topics' }).click();
      await sees(page, '1–5 of 5');

      const isDark = () =>
        page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)) < 128);
      assert.equal(await isDark(), true);
      await press(page, 'Theme');
      await page.reload();
      assert.equal(await isDark(), false);
    },
    { viewport: { width: 375, height: 740 }, isMobile: true, colorScheme: 'dark' },
  ));
