"""Live fan-out. In these rows an event is one delivery to one socket, and latency runs from the POST to the socket."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from .. import install, orders, peers, waybill
from ..bench import Bench, Scenario
from ..load import SINGLE, measure, send
from ..process import Meter, Process, last_json, wait_until
from ..report import Figures

CROWD = 16_000
END_TO_END_MS = 20


@dataclass(frozen=True)
class Room:
    process: Process
    port: int
    path: str
    publish_path: str
    token: str = "none"


def _open_room(server: waybill.Waybill, topic: str) -> Room:
    where = {"property_filter": {"status": "live"}}
    server.apply(subscriptions=[orders.subscription("live", topic, where, {"room": "live"})])
    server.wait_for_subscriptions()
    return Room(server.process, server.port, "/rooms/live", "/in/orders", server.token)


def _fan_out(bench: Bench, room: Room, protocol: str, sockets: int, events: int, interval_ms: int) -> Figures:
    """Joining counts towards the server's peak memory, and not towards its CPU time."""
    room.process.forget_peak()
    place = [protocol, str(room.port), room.path, room.publish_path, room.token]
    template = orders.order(0, status="live", mark="@MARK@")
    client = bench.spawn([install.tools(), "fanout", *place, sockets, events, interval_ms, template], talks=True)
    client.hear()
    cpu = room.process.cpu_seconds()
    client.say()
    timing = last_json(client.hear())
    figures = {
        "cpu_us": (room.process.cpu_seconds() - cpu) * 1e6 / timing["count"],
        "memory_mib": room.process.peak_mib(),
        "p50_ms": timing["p50_ms"],
        "p99_ms": timing["p99_ms"],
    }
    client.kill()
    # The server's closing of all those sockets must not fall into the next contender's turn.
    time.sleep(sockets / 30_000)
    return figures if interval_ms else figures | {"rate": timing["count"] / timing["seconds"]}


def _beside_nchan(bench: Bench, protocol: str, sockets: int, events: int, interval_ms: int) -> list[Figures]:
    rooms = {
        "Waybill": _open_room(waybill.on_local_topic(bench), waybill.LOCAL_TOPIC),
        "Nchan": Room(*peers.nchan(bench), "/room", "/publish"),
    }
    for room in rooms.values():
        _fan_out(bench, room, protocol, sockets=100, events=100, interval_ms=0)
    plan = (protocol, sockets, events, interval_ms)
    return list(bench.alternate({name: partial(_fan_out, bench, room, *plan) for name, room in rooms.items()}).values())


def stream(protocol: str, bench: Bench) -> None:
    """Sixteen callers post 1 KB events as fast as they are answered, and 1,000 sockets each get them all.
    Waybill's topic is local, as Nchan has no broker either."""
    ours, theirs = _beside_nchan(bench, protocol, 1_000, min(100 * bench.settings.seconds, 1_000), interval_ms=0)
    bench.at_least(2, "Deliveries for each CPU-second / Nchan", theirs["cpu_us"] / ours["cpu_us"])


def crowd(protocol: str, bench: Bench) -> None:
    """One 1 KB event to a room full of sockets. Nchan's memory is the sum over its processes."""
    sockets = bench.scaled(CROWD)
    ours, theirs = _beside_nchan(bench, protocol, sockets, events=1, interval_ms=1)
    bench.at_most(1, f"p99 to {sockets:,} sockets / Nchan", ours["p99_ms"] / theirs["p99_ms"])
    bench.at_most(1, f"Peak memory with {sockets:,} sockets / Nchan", ours["memory_mib"] / theirs["memory_mib"])


def _under_load(bench: Bench, server: waybill.Waybill, topic: str) -> None:
    seconds = bench.settings.seconds
    room = _open_room(server, topic)
    counter = "waybill_subscription_records_total"

    def caught_up() -> bool:
        before = server.counter(counter)
        time.sleep(0.1)
        return server.counter(counter) == before

    endpoint = replace(server.endpoint(), settle=lambda: wait_until(caught_up, "matching to catch up"))
    measure(bench, endpoint, replace(SINGLE, seconds=1))
    top = bench.row("Top rate", measure(bench, endpoint, SINGLE))["rate"]
    probes, traffic = [], []
    for _ in range(bench.settings.rounds):
        with ThreadPoolExecutor() as pool:
            meter = Meter(server.process)
            background = pool.submit(send, bench, endpoint, replace(SINGLE, seconds=seconds + 1, pace=int(top / 2)))
            time.sleep(0.3)
            probe = _fan_out(bench, room, "ws", sockets=1, events=200 * seconds, interval_ms=5)
            probes.append({key: probe[key] for key in ("p50_ms", "p99_ms")})
            traffic.append(background.result() | meter.read(background.result()["events"]))
        endpoint.settle()
    bench.at_least(0.48, "Other traffic / top rate", bench.row("Other traffic", *traffic)["rate"] / top)
    bench.at_most(END_TO_END_MS, "p99 from POST to socket, ms", bench.row("POST to socket", *probes)["p99_ms"])


def latency_local(bench: Bench) -> None:
    """From a POST to one WebSocket on a local topic, while that topic takes other events at half its top rate."""
    _under_load(bench, waybill.on_local_topic(bench), waybill.LOCAL_TOPIC)


def latency_kafka(bench: Bench) -> None:
    """From a POST through Kafka to one WebSocket, while that topic takes other events at half its top rate."""
    server, topic = waybill.on_kafka(bench)
    _under_load(bench, server, topic.name)


SCENARIOS: dict[str, Scenario] = {
    "stream-ws": partial(stream, "ws"),
    "stream-sse": partial(stream, "sse"),
    "crowd-ws": partial(crowd, "ws"),
    "crowd-sse": partial(crowd, "sse"),
    "latency-local": latency_local,
    "latency-kafka": latency_kafka,
}
