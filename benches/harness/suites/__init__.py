"""One module for each suite. A scenario's docstring is printed above its results."""

from ..bench import Scenario
from . import catalog, features, flows, ingress, lineage, rooms, soak, subscriptions, sweep

SUITES: dict[str, dict[str, Scenario]] = {
    "ingress": ingress.SCENARIOS,
    "catalog": catalog.SCENARIOS,
    "flows": flows.SCENARIOS,
    "subscriptions": subscriptions.SCENARIOS,
    "rooms": rooms.SCENARIOS,
    "lineage": lineage.SCENARIOS,
    "sweep": sweep.SCENARIOS,
    "features": features.SCENARIOS,
    "soak": soak.SCENARIOS,
}
BY_DEFAULT = [name for name in SUITES if name != "soak"]
