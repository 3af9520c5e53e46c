"""Everything off the main path. There are many rows, so each run is a third of the usual length."""

import json
import re
import time
from dataclasses import replace
from functools import partial
from urllib.parse import urljoin

from .. import install, orders, peers, waybill
from ..bench import Bench, Scenario, best
from ..load import BATCH, LONE, SINGLE, Load, compare, race, send
from ..process import BenchError, output
from ..report import Figures

SYNC_MS, ROUND_TRIP_MS = 10, 50
DEEP_BATCHES = replace(BATCH, connections=128)


def _short(bench: Bench, load: Load) -> Load:
    return replace(load, seconds=max(1, bench.settings.seconds // 3))


def sizes(size: int, bench: Bench) -> None:
    """Single events of one size on 1, 16 and 256 connections. A server may refuse what is too much to hold in
    flight: refusals are shown, and do not count towards its rate."""
    servers = {"Waybill": waybill.router(bench), **peers.rivals(bench)}
    for connections in (1, 16, 256):
        load = Load(connections, size=size)
        load = replace(load, seconds=max(3, bench.settings.seconds)) if load.overwhelming else _short(bench, load)
        label = f"{connections} connection{'s' * (connections > 1)}"
        rows = compare(bench, {f"{name}, {label}": it for name, it in servers.items()}, load, warm=connections == 1)
        ours = rows[f"Waybill, {label}"]
        if connections == 1:
            bench.at_most(1, f"Median / best peer, {label}", ours["p50_ms"] / best(rows, "p50_ms", *peers.RIVALS))
        else:
            ratio = best(rows, "cpu_us", *peers.RIVALS) / ours["cpu_us"]
            bench.at_least(2, f"Events for each CPU-second / best peer, {label}", ratio)


def modes(bench: Bench) -> None:
    """Each topic option, with single 1 KB events on 256 connections. CPU includes forwarding what was stored."""
    options = [
        ("delivery", "at_least_once"),
        ("delivery", "at_most_once"),
        ("delivery", "exactly_once"),
        ("ack", "queued"),
        ("envelope", "none"),
        ("envelope", "cloudevents"),
        ("storage", "both"),
    ]
    entries = {f"{name}: {value}": (waybill.router(bench, **{name: value}), SINGLE) for name, value in options}
    local = waybill.on_local_topic(bench).endpoint()
    entries |= {"storage: local": (local, SINGLE), "storage: local, batches": (local, BATCH)}
    race(bench, {name: (endpoint, _short(bench, load)) for name, (endpoint, load) in entries.items()})


def slow_disk(bench: Bench) -> None:
    """Batches on 128 connections to a topic that stores before it answers, with 10 ms added to every sync."""
    shim = {"LD_PRELOAD": str(install.slow_sync(bench.folder, SYNC_MS))}
    server, topic = waybill.on_kafka(bench, {"ack": "queued"}, env=shim)
    if send(bench, server.endpoint(), replace(LONE, seconds=1))["p50_ms"] < SYNC_MS:
        raise BenchError("an answer came sooner than a slowed sync allows: the shim is not in effect, or no sync is")
    servers = {"This disk": waybill.router(bench, ack="queued"), "Slow disk": server.endpoint(topic)}
    quick, slow = compare(bench, servers, _short(bench, DEEP_BATCHES)).values()
    bench.at_least(0.5, f"Rate with {SYNC_MS} ms syncs / without", slow["rate"] / quick["rate"])


def far_kafka(partitions: int, connections: int, bench: Bench) -> None:
    """Batches, with a proxy that adds 50 ms to each round trip between Waybill and Kafka. The proxy takes its CPU from
    the same machine."""
    servers = {}
    for name, brokers in {"Kafka near": None, "Kafka far": peers.long_wire(bench, ROUND_TRIP_MS)[1]}.items():
        server, topic = waybill.on_kafka(bench, {"partitions": partitions}, brokers=brokers)
        servers[name] = server.endpoint(topic)
    near, far = compare(bench, servers, replace(BATCH, connections=connections)).values()
    what = f"Rate with Kafka {ROUND_TRIP_MS} ms away / near, {partitions} partitions and {connections} connections"
    bench.at_least(0.5, what, far["rate"] / near["rate"])


def _load_page(server: waybill.Waybill) -> Figures:
    page, seconds = server.request("/")
    links = re.findall(r"""<(?:script|link|img)\b[^>]*?(?:src|href)=["']([^"':]+)["']""", page)
    return {"ms": (seconds + sum(server.request(urljoin("/", link))[1] for link in links)) * 1e3}


def commands(bench: Bench) -> None:
    """Wall time of each command, and of fetching the page with its files and its data (not of drawing it), on a
    server with 1,000 routes and a second's worth of events."""
    server, topic = waybill.on_local_topic(bench), waybill.LOCAL_TOPIC
    reader = {"name": "billing", "owner": orders.OWNER, "subscriptions": [{"topic": topic, "fields": ["amount"]}]}
    server.apply(consumers=[reader])
    send(bench, server.endpoint(), replace(SINGLE, seconds=1))
    catalog = {"topics": [orders.topic(topic)], "routes": orders.regional_routes(topic), "consumers": [reader]}
    words = {
        "FILE": str(orders.write_lines(bench.folder / "catalog.json", [json.dumps(catalog)])),
        "TOPIC": topic,
        "ID": json.loads(server.request("/in/orders", orders.order(0))[0])["id"],
    }
    lines = [
        *("status", "outbox", "dead list", "token list", "trace ID", "get topics", "get routes", "history topic TOPIC"),
        *("check FILE", "plan FILE", "apply FILE", "send /orders", "explain /orders", "produce TOPIC"),
        *("impact amount", "fields billing", "export catalog", "export asyncapi", "export openlineage", "backup NEW"),
    ]
    env = {"WAYBILL_URL": server.url, "WAYBILL_TOKEN": server.token}

    def run(line: str) -> Figures:
        words["NEW"] = str(bench.subfolder() / "backup")
        arguments, event = [words.get(word, word) for word in line.split()], orders.order(0)
        started = time.perf_counter()
        output([bench.settings.binary, *arguments], env=env, stdin=event, cwd=bench.folder)
        return {"ms": (time.perf_counter() - started) * 1e3}

    def fetch(path: str) -> Figures:
        return {"ms": server.request("/api/v1" + path.replace("TOPIC", topic))[1] * 1e3}

    paths = [
        "/status",
        "/topics",
        "/routes",
        "/subscriptions",
        "/outbox",
        "/topics/TOPIC/records?from=earliest&limit=100",
    ]
    timers = {f"waybill {line}": partial(run, line) for line in lines}
    timers["Page and its files"] = partial(_load_page, server)
    timers |= {f"GET {path}": partial(fetch, path) for path in paths}
    for name, timer in timers.items():
        try:
            bench.row(name, *(timer() for _ in range(bench.settings.rounds)))
        except BenchError as error:
            bench.sheet.errors.append(f"{name}: {error}")


SCENARIOS: dict[str, Scenario] = {
    "size-200b": partial(sizes, 200),
    "size-1kb": partial(sizes, orders.KB),
    "size-500kb": partial(sizes, 500 * orders.KB),
    "modes": modes,
    "slow-disk": slow_disk,
    "far-kafka": partial(far_kafka, 3, 128),
    "far-kafka-wide": partial(far_kafka, 12, 384),
    "commands": commands,
}
