"""Questions to a large field graph, and the gate that it backs."""

import statistics
from dataclasses import replace
from functools import partial

from .. import orders
from ..bench import Bench, Scenario
from ..load import GET, compare
from ..orders import OWNER, TEXT, Json
from ..process import BenchError
from ..report import Figures
from ..waybill import Waybill

TOPICS = 5_000
FIELDS = [f"field{number}" for number in range(20)]
EDGES_A_TOPIC = 40
READER = "reader-0"


def _name(number: int) -> str:
    return f"bench.event.system{orders.letters(number)}.placed"


def _topic(number: int, fields: list[str]) -> Json:
    return orders.topic(_name(number), schema=orders.record(["orderId"], orderId=TEXT, **dict.fromkeys(fields, TEXT)))


def _consumer(number: int, topics: int) -> Json:
    """Reads ten fields from each of two topics."""
    fields = FIELDS[number % 2 :: 2]
    reads = [{"topic": _name((number // 2 + step) % topics), "fields": fields} for step in (0, 1)]
    return {"name": f"reader-{number}", "owner": OWNER, "subscriptions": reads}


def _graph(bench: Bench, topics: int) -> Waybill:
    server = Waybill(bench, None)
    server.apply(
        topics=[_topic(number, FIELDS) for number in range(topics)],
        consumers=[_consumer(number, topics) for number in range(2 * topics)],
    )
    return server


def impact(bench: Bench) -> None:
    """One caller asks who reads a field that has two readers. There are two consumers and 40 edges to a topic."""
    topics = bench.scaled(TOPICS)
    server = _graph(bench, topics)
    query = f"/api/v1/lineage/impact?field={FIELDS[0]}&topic={_name(0)}"
    if READER not in server.request(query)[0]:
        raise BenchError(f"the impact query does not name {READER}")
    paths = {"Impact": query, "Bare API call": "/api/v1/whoami"}
    endpoints = {name: server.endpoint(path=path) for name, path in paths.items()}
    asked, bare = compare(bench, endpoints, replace(GET, seconds=max(1, bench.settings.seconds // 3))).values()
    bench.at_most(3, f"Impact among {topics * EDGES_A_TOPIC:,} edges / bare call", asked["p50_ms"] / bare["p50_ms"])


def _plan_removal(server: Waybill) -> Figures:
    change, times = orders.compact({"topics": [_topic(0, FIELDS[1:])]}), []
    for _ in range(100):
        status, text, seconds = server.attempt("/api/v1/apply?dry_run=true", change)
        if READER not in text:
            raise BenchError(f"the gate answered {status} and did not name {READER}: {text[:1500]}")
        times.append(seconds * 1e3)
    return {"p50_ms": statistics.median(times), "p99_ms": sorted(times)[-2], "memory_mib": server.process.peak_mib()}


def gate(bench: Bench) -> None:
    """The plan for removing a field that is read, in a graph and in one ten times its size. The cost should not grow
    at all; a quarter is allowed for noise."""
    sizes = (bench.scaled(TOPICS) // 10, bench.scaled(TOPICS))
    plans = {f"{size * EDGES_A_TOPIC:,} edges": partial(_plan_removal, _graph(bench, size)) for size in sizes}
    small, large = bench.alternate(plans).values()
    bench.at_most(1.25, "Gate in the large graph / small", large["p50_ms"] / small["p50_ms"])


SCENARIOS: dict[str, Scenario] = {"impact": impact, "gate": gate}
