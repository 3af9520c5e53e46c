"""From HTTP to Kafka, and into the outbox when Kafka is away."""

import time
from dataclasses import replace

from .. import orders, peers, waybill
from ..bench import Bench, Scenario, best
from ..load import BATCH, LONE, SINGLE, compare, measure, send
from ..peers import RIVALS
from ..process import BenchError
from ..report import Figures

BACKLOG_BYTES = 2_000_000_000
MEMORY_MIB = 64


def single(bench: Bench) -> None:
    """One 1 KB event a request, on 256 connections. The floor only copies bytes to Kafka."""
    rows = compare(bench, {"Waybill": waybill.router(bench), **peers.rivals(bench), **peers.floors(bench)}, SINGLE)
    ours = rows["Waybill"]
    bench.at_least(2, "Events for each CPU-second / best peer", best(rows, "cpu_us", *RIVALS) / ours["cpu_us"])
    bench.at_least(0.8, "Rate / floor", ours["rate"] / best(rows, "rate", "floor"))
    bench.at_most(MEMORY_MIB, "Peak memory, MiB", ours["memory_mib"])


def batch(bench: Bench) -> None:
    """NDJSON requests of 100 events of 1 KB, on 16 connections."""
    others = peers.rivals(bench, batches=True) | peers.floors(bench, lingers=[1])
    rows = compare(bench, {"Waybill": waybill.router(bench), **others}, BATCH)
    bench.at_least(2, "Rate / best peer", rows["Waybill"]["rate"] / best(rows, "rate", *RIVALS))
    bench.at_most(0.5, "CPU for each event / best peer", rows["Waybill"]["cpu_us"] / best(rows, "cpu_us", *RIVALS))


def lone(bench: Bench) -> None:
    """One caller, who waits for each answer before sending the next 1 KB event."""
    others = peers.rivals(bench) | peers.floors(bench, lingers=[0])
    rows = compare(bench, {"Waybill": waybill.router(bench), **others}, LONE)
    bench.at_most(1, "Median latency / best peer", rows["Waybill"]["p50_ms"] / best(rows, "p50_ms", *RIVALS))


def outage(bench: Bench) -> None:
    """Single events with Kafka up, and refusing connections. The outbox is then filled, Waybill is killed and
    restarted, and takes more single events. Last, Kafka comes back and must get them all, in one timed run."""
    healthy = waybill.router(bench)
    server, topic = waybill.on_kafka(bench)
    nowhere = peers.refusing_address(bench)
    server.restart(nowhere)
    accepted = 0

    def store(seconds: int | None = None) -> Figures:
        nonlocal accepted
        figures = measure(bench, server.endpoint(), replace(SINGLE, seconds=seconds))
        accepted += int(figures["events"])
        return figures

    measure(bench, healthy, replace(SINGLE, seconds=1))
    store(seconds=2)
    rows = bench.alternate({"Kafka up": lambda: measure(bench, healthy, SINGLE), "Kafka down": store})
    healthy_rate = rows["Kafka up"]["rate"]
    bench.at_least(0.8, "Rate with Kafka down / up", rows["Kafka down"]["rate"] / healthy_rate)

    while accepted * orders.KB < bench.scaled(BACKLOG_BYTES):
        accepted += int(send(bench, server.endpoint(), replace(BATCH, seconds=1))["events"])
    backlog = f"{accepted * orders.KB / 1e9:.1f} GB waiting"
    starts, runs = [], []
    for _ in range(bench.settings.rounds):
        starts.append({"ms": server.restart(nowhere) * 1e3})
        runs.append(store(seconds=min(2, bench.settings.seconds)))
    ready, loaded = bench.row("Ready after kill -9", *starts), bench.row(f"Kafka down, {backlog}", *runs)
    bench.at_most(1, f"Seconds to be ready after kill -9, {backlog}", ready["ms"] / 1e3)
    bench.at_most(MEMORY_MIB, f"Peak memory, MiB, {backlog}", loaded["memory_mib"])

    before, waiting = topic.offsets(), server.waiting()
    if waiting < accepted:
        raise BenchError(f"the outbox holds {waiting} of the {accepted} events that were accepted in the outage")
    server.process.kill()
    started = time.perf_counter()
    server.start(topic.brokers)
    server.drain()
    rate, cpu = waiting / (time.perf_counter() - started), server.process.cpu_seconds() * 1e6 / waiting
    drained = bench.row("Draining, from launch", {"rate": rate, "cpu_us": cpu, "memory_mib": server.process.peak_mib()})
    if lost := topic.wait_for(accepted, before):
        raise BenchError(f"Kafka lacks {lost} of the {accepted} events that were accepted in the outage")
    bench.at_least(2, "Drain rate / single-event rate", drained["rate"] / healthy_rate)


SCENARIOS: dict[str, Scenario] = {"single": single, "batch": batch, "lone": lone, "outage": outage}
