"""What the stronger guarantees, and waiting for a reply, cost."""

from dataclasses import replace

from .. import install, orders, waybill
from ..bench import Bench, Scenario
from ..load import LONE, SINGLE, compare, measure, race, send
from ..process import last_json, output
from ..report import Figures

KEYS = 1_000_000


def idempotency(bench: Bench) -> None:
    """Single events on 256 connections, each with a new Idempotency-Key, once many are stored, and with none."""
    plain, keyed = waybill.router(bench), waybill.router(bench)
    load, stored = replace(SINGLE, idempotency_keys=True), 0
    while stored < bench.scaled(KEYS):
        stored += int(send(bench, keyed, load)["events"])
    without, with_keys = race(bench, {"Plain": (plain, SINGLE), "Idempotency-Key": (keyed, load)}).values()
    bench.at_least(0.5, f"Rate with {stored:,} keys stored / plain", with_keys["rate"] / without["rate"])


def exactly_once(bench: Bench) -> None:
    """Single events on 256 connections. Those sent in transactions are counted by a read_committed consumer."""
    servers = {"Plain": waybill.router(bench), "exactly_once": waybill.router(bench, delivery="exactly_once")}
    rows = compare(bench, servers, SINGLE)
    bench.at_least(0.5, "Rate of exactly_once / plain", rows["exactly_once"]["rate"] / rows["Plain"]["rate"])


def request_reply(bench: Bench) -> None:
    """One caller at a time, through Waybill or with a Kafka client of its own, on the same two topics and with the
    same responder. Waybill is stopped during the bare client's turn, so as not to slow it by reading its replies."""
    requests = bench.topic()
    replies = bench.topic(f"{requests.name}.reply")
    server = waybill.Waybill(bench, requests.brokers)
    reply_topic = orders.topic(replies.name)
    del reply_topic["key"]
    server.apply(
        topics=[orders.topic(requests.name), reply_topic],
        routes=orders.regional_routes(requests.name, flow="request_reply", reply_topic=replies.name, timeout="5s"),
    )
    requests.wait_for_leaders()
    replies.wait_for_leaders()
    server.process.kill()
    place = [requests.brokers, requests.name, replies.name]
    bench.spawn([install.tools(), "respond", *place], talks=True).hear()

    def through_waybill() -> Figures:
        server.start(requests.brokers)
        server.wait_for_kafka()
        send(bench, server.endpoint(), replace(LONE, seconds=1, may_be_refused=True))
        figures = measure(bench, server.endpoint(requests), LONE)
        server.process.kill()
        return figures

    def bare(seconds: int = bench.settings.seconds) -> Figures:
        timing = last_json(output([install.tools(), "round-trip", *place, seconds, orders.order(0)]))
        return {"rate": timing["count"] / timing["seconds"], "p50_ms": timing["p50_ms"], "p99_ms": timing["p99_ms"]}

    # Until now Kafka has only been warmed for producers.
    bare(seconds=1 if bench.settings.quick else 8)
    ours, theirs = bench.alternate({"Waybill": through_waybill, "Bare Kafka client": bare}).values()
    bench.at_most(1.3, "Median round trip / bare client", ours["p50_ms"] / theirs["p50_ms"])


SCENARIOS: dict[str, Scenario] = {
    "idempotency": idempotency,
    "exactly-once": exactly_once,
    "request-reply": request_reply,
}
