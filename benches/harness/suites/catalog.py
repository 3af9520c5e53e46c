"""Applying a large catalog, and then changing it a little."""

import json
import statistics
from collections.abc import Iterator

from .. import orders
from ..bench import Bench, Scenario
from ..orders import TEXT, Json
from ..process import output
from ..report import Figures
from ..waybill import Waybill

TOPICS = 10_000


def _yaml(mapping: Json, indent: str = "") -> Iterator[str]:
    """Block style, as people write it, with short lists on one line."""
    for name, value in mapping.items():
        key = name if name.isidentifier() else json.dumps(name)
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _yaml(value, indent + "  ")
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            yield f"{indent}{key}:"
            for item in value:
                first, *rest = _yaml(item, indent + "    ")
                yield from (f"{indent}  - {first.lstrip()}", *rest)
        else:
            yield f"{indent}{key}: {json.dumps(value)}"


def _topic(number: int) -> Json:
    """No two schemas are equal, so compiling one saves nothing on the next."""
    fields = {"orderId": TEXT, "amount": {"type": "number"}, "region": TEXT, f"note{number}": TEXT}
    name = f"bench.event.system{orders.letters(number)}.placed"
    return orders.topic(name, schema=orders.record(["orderId", "amount"], **fields))


def _route(number: int, topic: Json) -> Json:
    when = {">": [{"var": "payload.amount"}, number]}
    return orders.route(f"route-{number}", topic["name"], f"/orders/v{number}", when=when)


def apply(bench: Bench) -> None:
    """A YAML file of topics, each with its own schema and a route, is parsed, and applied to an empty server with
    local topics. Then routes are added to that server one at a time."""
    count = bench.scaled(TOPICS)
    topics = [_topic(number) for number in range(count)]
    routes = [_route(number, topic) for number, topic in enumerate(topics)]
    file = orders.write_lines(bench.folder / "catalog.yaml", _yaml({"topics": topics, "routes": routes}))
    additions: list[Figures] = []

    def parse() -> Figures:
        timing = json.loads(output([bench.settings.binary, "check", file, "--parse-only", "--json"], cwd=bench.folder))
        return {"ms": timing["seconds"] * 1e3}

    def apply_all() -> Figures:
        server = Waybill(bench, None)
        seconds = server.request("/api/v1/apply", file.read_text(), "application/yaml")[1]
        figures = {"ms": seconds * 1e3, "memory_mib": server.process.peak_mib()}
        times = [server.apply(routes=[_route(count + number, topics[number])]) for number in range(5)]
        additions.append({"ms": statistics.median(times) * 1e3})
        server.process.kill()
        return figures

    parsed, applied = bench.alternate({"Parse": parse, f"Apply {count:,} topics and routes": apply_all}).values()
    bench.at_most(3, "Apply / parse", applied["ms"] / parsed["ms"])
    bench.at_most(0.01, "One more route / apply", bench.row("One more route", *additions)["ms"] / applied["ms"])


SCENARIOS: dict[str, Scenario] = {"apply": apply}
