import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { HELD, ORDERS, PANELS, shop } from './shop.js';
import { Server, launch, open, press, run, sees, visit } from './support.js';

let browser, server;
before(async () => ([browser, server] = await Promise.all([launch(), Server.start(shop)])));
after(() => Promise.all([browser.close(), server.close()]));

async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await press(page, 'Sign in');
}

async function panelsOf(page) {
  await page.getByRole('navigation').waitFor();
  return (await page.getByRole('navigation').getByRole('link').allTextContents()).map((text) =>
    text.replace(/\d+$/, ''),
  );
}

test('a token signs in at the address that was asked for, until signing out', () =>
  visit(browser, `${server.url}/#/topics/${ORDERS}`, async (page) => {
    await signIn(page, server.token);
    await sees(page, 'Partition spread');
    assert.deepEqual(await panelsOf(page), PANELS);
    await page.reload();
    await press(page, 'Sign out');
    await sees(page, 'Sign in to this node');
    assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
  }));

test('an unknown, unfit or revoked token is turned away with the reason', () =>
  visit(
    browser,
    server.url,
    async (page) => {
      await signIn(page, 'wb_unknown');
      await sees(page, 'does not know this token');
      await signIn(page, await server.newToken({ name: 'caller', role: 'send' }));
      await sees(page, 'needs a token with the role admin or read');
      await signIn(page, await server.newToken({ name: 'leaver', role: 'read' }));
      await sees(page, 'read-only');
      await server.api('DELETE', '/tokens/leaver');
      await sees(page, 'It may have been revoked');
    },
    { expected: /status of 40[13]/ },
  ));

test('a read token gets every panel but the tail, and no button that changes anything', async () =>
  visit(browser, `${server.url}/#token=${await server.newToken({ name: 'viewer', role: 'read' })}`, async (page) => {
    const panels = await panelsOf(page);
    assert.deepEqual(
      panels,
      PANELS.filter((panel) => panel !== 'Live tail'),
    );
    const landmarks = [
      'All clear',
      'Partition spread',
      'History',
      'queue desk',
      'No entries',
      'No dead letters',
      'Mailer',
    ];
    for (const [place, panel] of panels.entries()) {
      await open(page, panel);
      await sees(page.getByRole('main'), landmarks[place]);
      assert.equal(await page.getByText(/^(Pause|Send a test|Tail it)$/).count(), 0, panel);
    }
    await page.goto(`${server.url}/#/tail/${ORDERS}`);
    await sees(page, 'Needs attention');
  }));

test('a read token that is limited to topics gets only their catalog', async () =>
  visit(
    browser,
    `${server.url}/#token=${await server.newToken({ name: 'guest', role: 'read', topics: [HELD] })}`,
    async (page) => {
      assert.deepEqual(await panelsOf(page), ['Topics', 'Routes', 'Subscriptions']);
      await sees(page, '1–1 of 1');
      await sees(page.getByRole('article'), HELD);
      assert.equal(await page.getByRole('main').locator('a[href^="#/lineage"]').count(), 0);
    },
  ));

test('the link that the demo prints opens a console with traffic, and its token leaves the address', async () => {
  const demo = await run(['demo'], /(http\S+)#token=(\S+)\s/);
  const [link, bare, token] = demo.match;
  try {
    await visit(browser, link.trim(), async (page) => {
      await sees(page, 'Events are flowing');
      assert.equal(page.url(), bare);
      assert.deepEqual(await page.evaluate(() => [Object.values(sessionStorage), localStorage.length]), [[token], 0]);
      await sees(page, /\d m?smedian/);
      await page.getByRole('link', { name: 'OrderNotifier does not read what it declares' }).click();
      await sees(page, 'not declared');
      await open(page, 'Live tail');
      await page.getByRole('link', { name: 'shop.command.stock.check.reply' }).click();
      await sees(page, 'inStock');
    });
  } finally {
    assert.equal(await demo.stop('SIGINT'), 0);
  }
});
