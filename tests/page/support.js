// The real binary, a real browser, and a page that fails its test on any console or content-policy error.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const BINARY = resolve(ROOT, process.env.BINARY ?? 'target/debug/waybill');
const DEADLINE_MS = 60_000;

/** Polls until `probe` gives something, and returns that. */
export async function until(what, probe) {
  for (const end = Date.now() + DEADLINE_MS; Date.now() < end; await sleep(50)) {
    const found = await probe();
    if (found) return found;
  }
  return assert.fail(`gave up waiting until ${what}`);
}

/** Runs the binary until what it has printed matches `ready`. */
export async function run(args, ready, env = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('WAYBILL_'));
  const child = spawn(BINARY, args, { env: { ...Object.fromEntries(inherited), ...env } });
  const [exited, kill] = [once(child, 'exit'), () => child.kill('SIGKILL')];
  process.once('exit', kill);
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const match = await until(`waybill prints ${ready}`, () => {
    assert.equal(child.exitCode, null, output);
    return ready.exec(output);
  });
  async function stop(signal = 'SIGTERM') {
    process.off('exit', kill);
    child.kill(signal);
    return (await exited)[0];
  }
  return { match, stop };
}

export class Server {
  static async start(catalog, settings = '') {
    const server = new Server();
    server.folder = mkdtempSync(join(tmpdir(), 'waybill-page-'));
    writeFileSync(join(server.folder, 'config.toml'), `data_dir = "data"\n${settings}`);
    await server.resume();
    server.token = readFileSync(join(server.folder, 'data/admin.token'), 'utf8').trim();
    if (catalog) await server.api('POST', '/apply', catalog);
    return server;
  }

  /** Starts the process, by default where it was before. */
  async resume(url = this.url ?? 'http://127.0.0.1:0') {
    const env = { WAYBILL_LISTEN: new URL(url).host };
    this.process = await run(
      ['serve', '--config', join(this.folder, 'config.toml')],
      /http:\/\/127\.0\.0\.1:\d+(?=\D)/,
      env,
    );
    [this.url] = this.process.match;
  }

  async close() {
    await this.process.stop('SIGKILL');
    rmSync(this.folder, { recursive: true });
  }

  /** A string is sent as it is. */
  request(method, path, body) {
    const headers = { authorization: `Bearer ${this.token}`, connection: 'close' };
    return fetch(this.url + path, { method, headers, body: typeof body === 'string' ? body : JSON.stringify(body) });
  }

  async call(method, path, body) {
    const response = await this.request(method, path, body);
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return JSON.parse(text);
  }

  api = (method, path, body) => this.call(method, `/api/v1${path}`, body);
  send = (context, body) => this.call('POST', `/in${context}`, body);
  newToken = async (grant) => (await this.api('POST', '/tokens', grant)).token;
}

/** A loopback port that refuses connections. It is the near end of one, so nobody else can take it meanwhile. */
export async function closedPort() {
  const holder = createServer((socket) => socket.unref())
    .listen(0, '127.0.0.1')
    .unref();
  await once(holder, 'listening');
  const socket = connect({ port: holder.address().port, host: '127.0.0.1', localAddress: '127.0.0.1' });
  await once(socket, 'connect');
  return socket.unref().localPort;
}

export function launch() {
  const executablePath = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, 'chromium'))
    .find(existsSync);
  assert.ok(executablePath, 'these tests need `chromium` on PATH');
  const quiet = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map((name) => `--disable-${name}`);
  return chromium.launch({ executablePath, args: [...quiet, '--no-first-run'] });
}

/**
 * Runs `work` on a new page. An error in the console fails it unless it matches `expected`, and so does a breach of
 * the content policy, a script's dialog, or a request to another origin.
 */
export async function visit(browser, url, work, { expected, ...options } = {}) {
  const context = await browser.newContext({
    viewport: { width: 1360, height: 900 },
    reducedMotion: 'reduce',
    ...options,
  });
  const [page, errors] = [await context.newPage(), []];
  page.setDefaultTimeout(DEADLINE_MS);
  page.on(
    'console',
    (message) => message.type() === 'error' && !expected?.test(message.text()) && errors.push(message.text()),
  );
  page.on('pageerror', (error) => errors.push(error.stack));
  page.on('dialog', (dialog) => errors.push(`a script ran: ${dialog.message()}`) && dialog.dismiss());
  page.on('request', (request) => new URL(request.url()).origin !== new URL(url).origin && errors.push(request.url()));
  await page.addInitScript(() =>
    addEventListener('securitypolicyviolation', (event) => console.error(event.violatedDirective)),
  );
  try {
    await page.goto(url);
    await work(page);
  } finally {
    await context.close();
    assert.deepEqual(errors, []);
  }
}

export const open = (page, panel) => page.getByRole('navigation').getByRole('link', { name: panel }).click();
export const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();
export const sees = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();
/** Waits until the box with this label shows this value. */
export const fact = (page, label, value) =>
  sees(page.locator('.facts > div', { has: page.getByText(label, { exact: true }) }).locator('dd'), value);
