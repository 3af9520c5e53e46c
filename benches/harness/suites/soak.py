"""Twenty minutes of a bad uplink."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import sleep

from .. import peers, waybill
from ..bench import Bench, Scenario
from ..load import Load, send
from ..process import BenchError, Meter

CYCLES = 20
LOAD = Load(connections=64, pace=5_000)


def outages(bench: Bench) -> None:
    """5,000 events a second, with the link to Kafka cut for a third of every cycle (a minute, or 6 s in a quick run).
    Delivered entries are kept for one cycle. Memory and the data file should level off: the last quarter of the
    cycles may be a tenth above the second quarter at most. Every accepted event must reach Kafka."""
    seconds = bench.scaled(60)
    wire, brokers = peers.long_wire(bench, round_trip_ms=0)
    server, topic = waybill.on_kafka(bench, brokers=brokers, more_settings=f'[outbox]\nkeep_delivered = "{seconds}s"\n')
    before, cycles = topic.offsets(), []
    for cycle in range(1, CYCLES + 1):
        meter = Meter(server.process)
        with ThreadPoolExecutor() as pool:
            traffic = pool.submit(send, bench, server.endpoint(), replace(LOAD, seconds=seconds))
            sleep(seconds / 6)
            wire.kill()
            sleep(seconds / 3)
            wire, _ = peers.long_wire(bench, round_trip_ms=0)
        figures = traffic.result() | meter.read(traffic.result()["events"])
        figures["file_mib"] = (server.folder / "data/waybill.redb").stat().st_size / 2**20
        cycles.append(bench.row(f"Cycle {cycle}", figures))
    server.drain()
    accepted = int(sum(cycle["events"] for cycle in cycles))
    if lost := topic.wait_for(accepted, before):
        raise BenchError(f"Kafka lacks {lost} of {accepted} accepted events")
    quarter = CYCLES // 4
    for key, what in (("memory_mib", "Peak memory"), ("file_mib", "Data file")):
        early, late = (max(cycle[key] for cycle in part) for part in (cycles[quarter : 2 * quarter], cycles[-quarter:]))
        bench.at_most(1.1, f"{what}, last quarter / second", late / early)


SCENARIOS: dict[str, Scenario] = {"outages": outages}
