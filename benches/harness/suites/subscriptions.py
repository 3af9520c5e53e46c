"""Matching alone, matching behind HTTP and Kafka, and delivering by webhook."""

import base64
import itertools
import json
import random
import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import install, orders, peers, waybill
from ..bench import Bench, Scenario
from ..load import BATCH, Endpoint, Load, measure
from ..orders import Json
from ..process import BenchError, Meter, free_port, last_json, output, wait_until
from ..report import Figures

FEW, MANY = 1_000, 100_000
RECORDS, NOTIFICATIONS = "waybill_subscription_records_total", "waybill_notifications_total"


def _one_order(number: int) -> Json:
    return {"region": orders.region(number), "orderId": orders.order_id(number)}


def _subscriptions(topic: str, filters: list[Json]) -> list[Json]:
    return [
        orders.subscription(f"watch-{number}", topic, where, {"room": f"room-{number % 100}"})
        for number, where in enumerate(filters)
    ]


def _timing(text: str) -> Figures:
    timing = last_json(text)
    micros = timing["us_per_event"]
    return {"rate": 1e6 / micros, "cpu_us": micros, "load_s": timing["load_s"], "matches": timing["matches"]}


def _our_index(bench: Bench, filters: list[Json], events: Path) -> Callable[[], Figures]:
    lines = map(orders.compact, _subscriptions(waybill.LOCAL_TOPIC, filters))
    file = orders.write_lines(bench.subfolder() / "subscriptions.ndjson", lines)
    cargo = ["cargo", "bench", "--quiet", "--bench", "matching"]
    output([*cargo, "--no-run"], cwd=install.ROOT)
    return lambda: _timing(output([*cargo, "--", file, events], cwd=install.ROOT))


def _event_ruler(bench: Bench, rules: list[Json], events: Path) -> Callable[[], Figures]:
    ruler = peers.ruler(bench, orders.write_lines(bench.folder / "rules.ndjson", map(orders.compact, rules)), events)

    def run(seconds: int = bench.settings.seconds) -> Figures:
        ruler.say(seconds)
        return _timing(ruler.hear())

    run(peers.warm_up_seconds(bench) // 3)
    return run


def _times_to_match(bench: Bench, matchers: dict[str, Callable[[], Figures]]) -> list[float]:
    rows = bench.alternate(matchers).values()
    if len({row["matches"] for row in rows}) > 1:
        raise BenchError("the matchers did not find the same number of matches")
    return [row["cpu_us"] for row in rows]


def _event_file(bench: Bench, numbers: Iterable[int]) -> Path:
    return orders.write_lines(bench.folder / "events.ndjson", map(orders.order, numbers))


def equalities(bench: Bench) -> None:
    """Subscriptions of two equalities each, against 1 KB events that each match one. Reading the JSON is timed too."""
    count = bench.scaled(MANY)
    wanted = [_one_order(number) for number in range(count)]
    filters = [{"property_filter": fields} for fields in wanted]
    rules = [{name: [value] for name, value in fields.items()} for fields in wanted]
    events = _event_file(bench, random.Random(0).sample(range(count), 5_000))
    matchers = {"Waybill": _our_index(bench, filters, events), "Event Ruler": _event_ruler(bench, rules, events)}
    ours, theirs = _times_to_match(bench, matchers)
    bench.at_most(0.5, f"Time with {count:,} subscriptions / Event Ruler", ours / theirs)


def thresholds(bench: Bench) -> None:
    """Subscriptions of an equality and one of many overlapping lower bounds, two to a bound. Each event is a new
    order, so it crosses every bound below its amount. Only matches should cost: nine times as many again, with
    bounds that no order reaches, may add a quarter for noise."""
    count = bench.scaled(FEW)
    # The first `count` bounds spread over the amounts, which are below 1,000.
    wanted = [(("EUR", "USD")[number % 2], number // 2 * 2_000 // count) for number in range(10 * count)]
    filters: list[Json] = [
        {"property_filter": {"currency": code}, "threshold": {"field": "amount", "operator": ">", "value": bound}}
        for code, bound in wanted
    ]
    rules: list[Json] = [{"currency": [code], "amount": [{"numeric": [">", bound]}]} for code, bound in wanted[:count]]
    events = _event_file(bench, range(1_000))
    matchers = {
        "Waybill": _our_index(bench, filters[:count], events),
        "Waybill, with those out of reach": _our_index(bench, filters, events),
        "Event Ruler": _event_ruler(bench, rules, events),
    }
    ours, with_more, theirs = _times_to_match(bench, matchers)
    bench.at_most(0.5, f"Time with {count:,} thresholds / Event Ruler", ours / theirs)
    bench.at_most(1.25, "Time with those out of reach / without", with_more / ours)


def _subscribed_router(bench: Bench, count: int, load: Load) -> Callable[[], Figures]:
    server, topic = waybill.on_kafka(bench)
    filters = [{"property_filter": _one_order(number)} for number in range(count)]
    server.apply(subscriptions=_subscriptions(topic.name, filters))
    server.wait_for_subscriptions()

    def run(load: Load = load) -> Figures:
        offsets, read, notified = topic.offsets(), server.counter(RECORDS), server.counter(NOTIFICATIONS)
        started = time.perf_counter()
        elapsed = 0.0

        def catch_up() -> None:
            nonlocal elapsed
            server.drain()
            written = topic.count_since(offsets)
            wait_until(lambda: server.counter(RECORDS) - read >= written, "matching to catch up", every=0.05)
            elapsed = time.perf_counter() - started

        figures = measure(bench, replace(server.endpoint(topic), settle=catch_up), load)
        matches = server.counter(NOTIFICATIONS) - notified
        if matches < figures["events"] / 10 * 0.99:
            raise BenchError(f"a tenth of {figures['events']:.0f} events should match, and {matches} did")
        return figures | {"rate": figures["events"] / elapsed, "matches": matches}

    run(replace(load, seconds=1))
    return run


def pipeline(bench: Bench) -> None:
    """Batches over HTTP, through Kafka, to the match. One event in ten notifies a room, however many subscriptions
    there are. The clock and the CPU meter run until the last event has been matched."""
    numbers = (number if number % 10 == 0 else MANY + number for number in range(FEW))
    load = replace(BATCH, bodies=_event_file(bench, numbers))
    count = bench.scaled(MANY)
    plain = partial(measure, bench, waybill.router(bench))
    plain(replace(load, seconds=1))
    matchers = {f"{size:,} subscriptions": _subscribed_router(bench, size, load) for size in (FEW, count)}
    none, few, many = bench.alternate({"No subscriptions": partial(plain, load), **matchers}).values()
    bench.at_most(1.25, f"CPU with {count:,} subscriptions / {FEW:,}", many["cpu_us"] / few["cpu_us"])
    bench.at_least(0.5, f"Rate with {count:,} subscriptions / batch ingress", many["rate"] / none["rate"])


def webhooks(bench: Bench) -> None:
    """A burst of different orders goes through Kafka to one signed webhook, timed from the first POST to the last
    delivery. wrk posts orders straight to the same receiver; the CPU and memory in its row are the receiver's."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/hook"
    receiver = Endpoint(peers.listening(bench, [install.tools(), "receiver", port], port), url)
    server, topic = waybill.on_kafka(bench)
    hook = {"webhook": {"url": url, "secret": "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()}}
    server.apply(subscriptions=[orders.subscription("hook", topic.name, {"property_filter": {"status": "new"}}, hook)])
    server.wait_for_subscriptions()
    block = "\n".join(orders.order(number, status="new") for number in range(1_000))
    serial = itertools.count()

    def received() -> dict[str, int]:
        receiver.process.check_alive()
        return dict(json.loads(waybill.call(port, "/count")[1]))

    def deliver(blocks: int = 15 * bench.settings.seconds) -> Figures:
        bodies = [block.replace('"ord-', f'"{next(serial)}-') for _ in range(blocks)]
        before, events = received(), blocks * 1_000
        meter, started = Meter(server.process), time.perf_counter()
        for body in bodies:
            server.request("/in/orders", body, "application/x-ndjson")
        wait_until(lambda: received()["orders"] - before["orders"] >= events, "every webhook to arrive")
        seconds = time.perf_counter() - started
        return {"rate": (received()["signed"] - before["signed"]) / seconds} | meter.read(events)

    deliver(blocks=2)
    rows = bench.alternate({"Waybill": deliver, "wrk": partial(measure, bench, receiver, Load(connections=64))})
    bench.at_least(0.25, "Signed webhooks a second / wrk", rows["Waybill"]["rate"] / rows["wrk"]["rate"])


SCENARIOS: dict[str, Scenario] = {
    "equalities": equalities,
    "thresholds": thresholds,
    "pipeline": pipeline,
    "webhooks": webhooks,
}
