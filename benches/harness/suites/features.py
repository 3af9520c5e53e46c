"""Each format, channel and flow on its own, and what happens at ten times the usual size."""

import itertools
import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import install, orders, peers, waybill
from ..bench import Bench, Scenario
from ..load import SINGLE, Load, measure, race, send
from ..orders import Json
from ..process import BenchError, Meter, free_port, wait_until
from ..report import Figures
from ..waybill import LOCAL_TOPIC, Waybill

BLOCK, BLOCKS = 1_000, 20
NOTIFICATIONS = "waybill_notifications_total"
HOOK_SECRET = "whsec_" + "A" * 44

_SERIAL = itertools.count()

FORMATS: dict[str, Callable[[Json], Json]] = {
    "json": lambda row: row,
    "change": lambda row: {
        "type": "ENTITY_CREATED",
        "entity_type": "Order",
        "entity_id": "@",
        "entity_properties": row,
    },
    "debezium": lambda row: {"op": "c", "before": None, "after": row, "source": {"table": "orders"}},
    "canal": lambda row: {"type": "INSERT", "table": "orders", "pkNames": ["orderId"], "data": [row]},
    "iceberg": lambda row: {**row, "_change_type": "INSERT", "_change_ordinal": 0, "_commit_snapshot_id": 1},
    "nessie": lambda row: {
        "type": "MERGE",
        "repositoryId": "lake",
        "sourceReference": {"type": "BRANCH", "name": "work"},
        "targetReference": {"type": "BRANCH", "name": "@"},
        "hashAfter": "@",
    },
}


def _burst(bench: Bench, server: Waybill, event: Json, is_done: Callable[[int], bool]) -> Callable[[], Figures]:
    """Posts events that each have a new id in place of `@`, and times them until `is_done` for all sent so far."""
    template, sent = orders.compact(event), 0

    def run() -> Figures:
        nonlocal sent
        blocks = range(max(1, bench.scaled(BLOCKS)))
        bodies = ["\n".join(template.replace("@", f"e{next(_SERIAL)}") for _ in range(BLOCK)) for _ in blocks]
        meter, started, events = Meter(server.process), time.perf_counter(), len(bodies) * BLOCK
        for body in bodies:
            server.request("/in/orders", body, "application/x-ndjson")
        sent += events
        wait_until(lambda: is_done(sent), "the burst to be handled", patience=120, every=0.02)
        return {"rate": events / (time.perf_counter() - started)} | meter.read(events)

    return run


def _row() -> Json:
    return dict(json.loads(orders.order(0).replace("@", "."))) | {"orderId": "@"}


def _subscribed(bench: Bench, channel: Json, topic_options: Json | None = None, **options: object) -> Waybill:
    server = Waybill(bench, None)
    server.apply(
        topics=[orders.topic(LOCAL_TOPIC) | (topic_options or {}), orders.topic("bench.out.orders.copied")],
        routes=[orders.route("orders", LOCAL_TOPIC)],
        subscriptions=[orders.subscription("all", LOCAL_TOPIC, {}, channel) | options],
    )
    return server


def _has_notified(server: Waybill, count: int) -> bool:
    return server.counter(NOTIFICATIONS) >= count


def formats(bench: Bench) -> None:
    """A burst of 1 KB rows in each format, on a local topic, from the first POST until each has notified a room.
    Every row is a new entity, which is the costly case for the formats that keep state."""
    runs = {}
    for name, wrap in FORMATS.items():
        options: Json = {"format": name} | ({"schema": {}, "key": None} if name == "nessie" else {})
        server = _subscribed(bench, {"room": "all"}, options)
        runs[name] = _burst(bench, server, wrap(_row()), partial(_has_notified, server))
    bench.alternate(runs)


def _receiver(bench: Bench) -> tuple[str, Callable[[], int]]:
    port = free_port()
    peers.listening(bench, [install.tools(), "receiver", port], port)
    return f"http://127.0.0.1:{port}/hook", lambda: int(json.loads(waybill.call(port, "/count")[1])["signed"])


def _is_delivered(server: Waybill, count: int) -> bool:
    return _has_notified(server, count) and not server.status()["deliveries"]["waiting"]


def _is_pulled(server: Waybill, count: int) -> bool:
    while messages := json.loads(server.request("/api/v1/queues/work/pull", '{"max": 1000}')[0])["messages"]:
        server.request("/api/v1/queues/work/ack", orders.compact({"receipts": [it["receipt"] for it in messages]}))
    return _is_delivered(server, count)


def _is_read(server: Waybill, count: int) -> bool:
    lag = json.loads(server.request("/api/v1/subscriptions/all")[0])["status"]["lag"]
    return server.counter("waybill_subscription_records_total") >= count and lag == 0


def channels(bench: Bench) -> None:
    """A burst of 1 KB events on a local topic, from the first POST until the channel has them all. The queue's rate
    includes its Python client. Mail, chats and pagers have no row: their services set the pace."""
    hook = {"webhook": {"url": _receiver(bench)[0], "secret": HOOK_SECRET}}
    room = {"room": "all"}
    servers = {
        "room": (_subscribed(bench, room), _has_notified),
        "room, two fields": (_subscribed(bench, room, fields=["orderId", "amount"]), _has_notified),
        "room, debounced": (_subscribed(bench, room, debounce="1s"), _is_read),
        "room, with cooldown": (_subscribed(bench, room, cooldown="1s"), _has_notified),
        "queue": (_subscribed(bench, {"queue": "work"}), _is_pulled),
        "topic": (_subscribed(bench, {"topic": "bench.out.orders.copied"}), _is_delivered),
        "webhook": (_subscribed(bench, hook), _is_delivered),
    }
    bench.alternate({name: _burst(bench, it, _row(), partial(done, it)) for name, (it, done) in servers.items()})


def flows(bench: Bench) -> None:
    """Single 1 KB events on 256 connections through Kafka. A callback's CPU includes posting its result."""
    url, signed = _receiver(bench)
    plain, _ = waybill.on_kafka(bench)
    requests, results = bench.topic(), bench.topic("callback.out")
    steps = bench.topic("bench.orchestration.kestra.orders")
    callback = {"allow": [url], "secret": HOOK_SECRET}
    server = Waybill(bench, requests.brokers)
    server.apply(
        topics=[orders.topic(requests.name), orders.topic(steps.name)],
        routes=[
            orders.route("later", requests.name, callback=callback),
            orders.route("steps", steps.name, "/steps", flow="orchestration"),
        ],
    )
    for topic in (requests, results, steps):
        topic.wait_for_leaders()
    bench.spawn([install.tools(), "respond", requests.brokers, requests.name, results.name], talks=True).hear()

    def called_back() -> None:
        wait_until(lambda: signed() >= sum(requests.offsets()), "every callback", patience=120, every=0.05)

    later = replace(server.endpoint(requests, f"/in/orders?callbackUrl={url}"), settle=called_back)
    load = replace(SINGLE, seconds=1)
    entries = {
        "fire_and_forget": plain.endpoint(),
        "orchestration": server.endpoint(steps, "/in/steps"),
        "callback": later,
    }
    race(bench, {name: (endpoint, load) for name, endpoint in entries.items()})


def real_payloads(bench: Bench) -> None:
    """GitHub's 150 example webhook payloads (octokit/webhooks, MIT), each with a key and a region added, on 256
    connections. They are read from github-webhooks under PUBLIC_SETS. Both servers check the orders' schema."""
    if "PUBLIC_SETS" not in os.environ:
        raise BenchError("set PUBLIC_SETS to the folder that holds github-webhooks")
    folder = Path(os.environ["PUBLIC_SETS"]) / "github-webhooks"
    payloads = [
        json.loads((folder / it["payload"]).read_text()) for it in json.loads((folder / "manifest.json").read_text())
    ]
    events = (
        orders.compact(json.loads(orders.order(number, 0)) | {"webhook": it}) for number, it in enumerate(payloads)
    )
    load = Load(bodies=orders.write_lines(bench.folder / "webhooks.ndjson", events), seconds=1)
    rows = race(
        bench, {name: (it, load) for name, it in {"Waybill": waybill.router(bench), **peers.rivals(bench)}.items()}
    )
    ratio = min(row["cpu_us"] for name, row in rows.items() if name != "Waybill") / rows["Waybill"]["cpu_us"]
    bench.at_least(2, "Events for each CPU-second / best peer", ratio)


def _grown(bench: Bench, size: int, nowhere: str) -> Waybill:
    """That many topics and routes, a tenth as many revisions of one route, and 100 times as many waiting events."""
    server = Waybill(bench, nowhere)
    names = [f"bench.event.orders.{orders.letters(number)}" for number in range(size)]
    server.apply(
        topics=[orders.topic(name) for name in names],
        routes=[orders.route(f"route-{number}", name, f"/orders/{number}") for number, name in enumerate(names)],
    )
    for priority in range(size // 10):
        server.apply(routes=[orders.route("edited", names[0], priority=priority)])
    block = "\n".join(orders.order(number) for number in range(BLOCK))
    for _ in range(size * 100 // BLOCK):
        server.request("/in/orders", block, "application/x-ndjson")
    return server


def tenfold(bench: Bench) -> None:
    """A catalog of 500 topics and routes, a history of 50 revisions and a backlog of 50,000 events, and then ten times
    each. Nothing may cost more than ten times as much, and storing should cost the same; a quarter is allowed
    for noise."""
    nowhere = peers.refusing_address(bench)
    small, large = (_grown(bench, bench.scaled(size), nowhere) for size in (500, 5_000))
    priorities = itertools.count(1_000_000)

    def fetch(path: str, server: Waybill) -> Figures:
        return {"ms": min(server.attempt(f"/api/v1{path}")[2] for _ in range(3)) * 1e3}

    def edit(server: Waybill) -> Figures:
        route = partial(orders.route, "edited", f"bench.event.orders.{orders.letters(0)}")
        return {"ms": min(server.apply(routes=[route(priority=next(priorities))]) for _ in range(5)) * 1e3}

    paths = ["/status", "/outbox", "/topics?limit=50", "/routes/edited/history", "/export/catalog", "/events/unknown"]
    timers: dict[str, Callable[[Waybill], Figures]] = {f"GET {path}": partial(fetch, path) for path in paths}
    timers |= {"One edit": edit, "Start": lambda server: {"ms": server.restart(nowhere) * 1e3}}
    for name, timer in timers.items():
        usual, grown = bench.alternate(
            {name: partial(timer, small), f"{name}, tenfold": partial(timer, large)}
        ).values()
        bench.at_most(12.5, f"{name}: tenfold / usual", grown["ms"] / usual["ms"])
    load = replace(SINGLE, seconds=1)
    send(bench, small.endpoint(), load)
    storing = {"Storing": partial(measure, bench, small.endpoint(), load)}
    usual, grown = bench.alternate(
        storing | {"Storing, tenfold": partial(measure, bench, large.endpoint(), load)}
    ).values()
    bench.at_most(1.25, "CPU for a stored event: tenfold / usual", grown["cpu_us"] / usual["cpu_us"])


SCENARIOS: dict[str, Scenario] = {
    "formats": formats,
    "channels": channels,
    "flows": flows,
    "real-payloads": real_payloads,
    "tenfold": tenfold,
}
