"""HTTP load from wrk, and the check that Kafka holds what was acknowledged."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import install, orders
from .bench import Bench
from .kafka import Topic
from .process import BenchError, Command, Meter, Process, last_json, output
from .report import Figures


@dataclass(frozen=True)
class Load:
    connections: int = 256
    lines: int = 1
    size: int = orders.KB
    """Bytes in an event. Zero sends GET requests."""
    bodies: Path | None = None
    seconds: int | None = None
    pace: int = 0
    idempotency_keys: bool = False
    may_be_refused: bool = False

    @property
    def overwhelming(self) -> bool:
        """More bytes in flight than a server can be asked to hold. It may refuse some."""
        return self.connections * self.lines * self.size > 64_000_000


SINGLE = Load()
LONE = Load(connections=1)
BATCH = Load(connections=16, lines=100)
GET = Load(connections=1, size=0)


@dataclass(frozen=True)
class Endpoint:
    process: Process
    url: str
    token: str = "none"
    topic: Topic | None = None
    """Where acknowledged events must turn up."""
    delivery: str = "at_least_once"
    settle: Callable[[], None] = lambda: None
    """Waits for work that goes on after the answer, whose CPU time counts too."""


def _bodies(bench: Bench, size: int) -> Path:
    path = bench.folder / f"orders-{size}.ndjson"
    if not path.exists():
        count = min(orders.REGIONS, 8_000_000 // size) if size else 0
        orders.write_lines(path, (orders.order(number, size) for number in range(count)))
    return path


def wrk_command(bench: Bench, endpoint: Endpoint, load: Load) -> Command:
    return [
        *(install.program("wrk", "wrk"), "--threads", 1, "--connections", load.connections, "--timeout", "30s"),
        *("--duration", f"{load.seconds or bench.settings.seconds}s", "--script", install.BENCHES / "support/load.lua"),
        *("--header", f"Authorization: Bearer {endpoint.token}", endpoint.url, "--"),
        *(load.bodies or _bodies(bench, load.size), load.lines, load.pace),
        secrets.token_hex(8) if load.idempotency_keys else "-",
    ]


def read_wrk(text: str, load: Load) -> Figures:
    summary = last_json(text)
    accepted, failed = summary["answered"] - summary["refused"], summary["refused"] + summary["broken"]
    if not accepted or (failed and not (load.may_be_refused or load.overwhelming)):
        raise BenchError(f"{accepted} requests were accepted, {summary['refused']} refused, {summary['broken']} broken")
    events = accepted * load.lines
    figures = {"events": events, "rate": events / summary["seconds"]}
    return figures | {key: summary[key] for key in ("p50_ms", "p99_ms")} | ({"refused": failed} if failed else {})


def send(bench: Bench, endpoint: Endpoint, load: Load) -> Figures:
    return read_wrk(output(wrk_command(bench, endpoint, load)), load)


def measure(bench: Bench, endpoint: Endpoint, load: Load) -> Figures:
    """One run. It fails if Kafka ends up with fewer events than were acknowledged, unless the topic allows that."""
    topic = endpoint.topic
    before = topic.offsets() if topic else []
    meter = Meter(endpoint.process)
    figures = send(bench, endpoint, load)
    endpoint.settle()
    events = int(figures["events"])
    if topic and (lost := topic.wait_for(events, before, transactional=endpoint.delivery == "exactly_once")):
        if endpoint.delivery != "at_most_once":
            raise BenchError(f"Kafka lacks {lost} of the {events} events that {endpoint.process.name} acknowledged")
        figures["lost"] = lost
    if topic and load.overwhelming:
        # The CPU was also spent on requests that were still open when wrk stopped, and here those are many.
        events = topic.count_when_quiet(before)
    return figures | meter.read(events)


def race(bench: Bench, entries: dict[str, tuple[Endpoint, Load]], warm: bool = True) -> dict[str, Figures]:
    """Warms each for a second, and then measures them in turn."""
    if warm:
        for endpoint, load in entries.values():
            measure(bench, endpoint, replace(load, seconds=1))
    return bench.alternate({name: partial(measure, bench, *entry) for name, entry in entries.items()})


def compare(bench: Bench, endpoints: dict[str, Endpoint], load: Load, warm: bool = True) -> dict[str, Figures]:
    return race(bench, {name: (endpoint, load) for name, endpoint in endpoints.items()}, warm)
