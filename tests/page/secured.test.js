import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { shop } from './shop.js';
import { Server, launch, sees, visit } from './support.js';

const kafka = (...words) => execFileSync(fileURLToPath(new URL('../kafka', import.meta.url)), words, { stdio: 'pipe' });

test('a wrong password and a missing permission on a real Kafka each show, with the events that wait', async (t) => {
  // Below the ports that the system hands out, which the other tests use.
  const [folder, port] = [mkdtempSync(join(tmpdir(), 'waybill-kafka-')), randomInt(30_000, 32_000)];
  const browser = await launch();
  t.after(async () => {
    await browser.close();
    kafka('stop', folder);
    rmSync(folder, { recursive: true });
  });
  kafka('format', folder, String(port), '--secure');
  kafka('start', folder);
  for (const [password, shown] of [
    ['wrong-secret', /authentication/i],
    ['waybill-secret', /authorization failed/i],
  ]) {
    const settings = `[kafka]
brokers = "127.0.0.1:${port}"
[kafka.properties]
"security.protocol" = "SASL_SSL"
"ssl.ca.location" = "${join(folder, 'ca.pem')}"
"sasl.mechanism" = "SCRAM-SHA-512"
"sasl.username" = "waybill"
"sasl.password" = "${password}"`;
    const server = await Server.start(shop, settings);
    t.after(() => server.close());
    await server.send('/orders', { orderId: 'o-1', amount: 5 });
    await visit(browser, `${server.url}/#token=${server.token}`, async (page) => {
      await sees(page, shown);
      await sees(page, /1 event/);
    });
  }
});
