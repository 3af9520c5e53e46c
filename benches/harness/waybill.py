"""The server under test, driven only through its command line and its HTTP API."""

import http.client
import json
import re
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from . import orders
from .bench import Bench
from .kafka import Topic
from .load import Endpoint
from .orders import Json
from .process import BenchError, Process, free_port, wait_until

LOCAL_TOPIC = "bench.event.orders.placed"


def call(
    port: int, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, str, float]:
    """A GET, or with a body a POST. Gives the status (0 if there was no answer), the text and the seconds taken."""
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
            connection.connect()
            started = time.perf_counter()
            connection.request("GET" if body is None else "POST", path, body, dict(headers or {}))
            response = connection.getresponse()
            text = response.read()
            seconds = time.perf_counter() - started
            return response.status, text.decode(errors="replace"), seconds
    except (OSError, http.client.HTTPException) as error:
        return 0, str(error), 0


class Waybill:
    """Its settings are the defaults, but for where it listens, where it keeps data, and where Kafka is."""

    process: Process

    def __init__(
        self, bench: Bench, brokers: str | None, env: Mapping[str, str] | None = None, more_settings: str = ""
    ) -> None:
        self._bench, self._env, self._more_settings = bench, env, more_settings
        self.folder, self.port = bench.subfolder(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start(brokers)
        self.token = (self.folder / "data/admin.token").read_text().strip()

    def start(self, brokers: str | None) -> float:
        """Gives the seconds from launch until it is ready."""
        config = self.folder / "config.toml"
        kafka = f'[kafka]\nbrokers = "{brokers}"\n' if brokers else ""
        config.write_text(f'listen = "127.0.0.1:{self.port}"\ndata_dir = "data"\n{kafka}{self._more_settings}')
        started = time.perf_counter()
        self.process = self._bench.spawn([self._bench.settings.binary, "serve", "--config", config], self._env)

        def ready() -> bool:
            self.process.check_alive()
            return call(self.port, "/readyz")[0] == 200

        wait_until(ready, "Waybill to be ready", every=0.005)
        return time.perf_counter() - started

    def restart(self, brokers: str | None) -> float:
        """The stop is a `kill -9`."""
        self.process.kill()
        return self.start(brokers)

    def attempt(self, path: str, body: str | None = None, kind: str = "application/json") -> tuple[int, str, float]:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        return call(self.port, path, None if body is None else body.encode(), headers)

    def request(self, path: str, body: str | None = None, kind: str = "application/json") -> tuple[str, float]:
        """Gives the text and the seconds of an answer that must be a success."""
        status, text, seconds = self.attempt(path, body, kind)
        if status // 100 != 2:
            raise BenchError(f"Waybill answered {status} to {path}: {text[:1500]}")
        return text, seconds

    def apply(self, **catalog: list[Json]) -> float:
        return self.request("/api/v1/apply", orders.compact(catalog))[1]

    def status(self) -> Any:
        return json.loads(self.request("/api/v1/status")[0])

    def waiting(self) -> int:
        return int(self.status()["outbox"]["waiting"])

    def counter(self, name: str) -> int:
        """The sum over all labels."""
        samples = re.findall(rf"^{name}(?:{{.*}})? (\S+)", self.request("/metrics")[0], re.MULTILINE)
        return round(sum(map(float, samples)))

    def wait_for_kafka(self) -> None:
        wait_until(lambda: self.status()["kafka"]["state"] == "up", "Waybill to reach Kafka", patience=60)

    def drain(self) -> None:
        wait_until(lambda: not self.waiting(), "the outbox to drain", patience=300, every=0.05)

    def wait_for_subscriptions(self) -> None:
        """Posts an order now and then until one is read back, since a subscription starts at the topic's end."""
        before = self.counter("waybill_subscription_records_total")

        def reading() -> bool:
            self.request("/in/orders", orders.order(9_999_999))
            time.sleep(0.2)
            return self.counter("waybill_subscription_records_total") > before

        wait_until(reading, "subscriptions to read their topic", patience=60)

    def endpoint(self, topic: Topic | None = None, path: str = "/in/orders", delivery: str = "") -> Endpoint:
        if not topic:
            return Endpoint(self.process, self.url + path, self.token)
        return Endpoint(self.process, self.url + path, self.token, topic, delivery or "at_least_once", self.drain)


def on_kafka(
    bench: Bench,
    options: Json | None = None,
    *,
    brokers: str | None = None,
    env: Mapping[str, str] | None = None,
    more_settings: str = "",
) -> tuple[Waybill, Topic]:
    """The usual set-up: 1,000 routes to one keyed topic with a schema, and these further topic options."""
    topic = bench.topic()
    server = Waybill(bench, brokers or topic.brokers, env, more_settings)
    server.apply(topics=[orders.topic(topic.name, **(options or {}))], routes=orders.regional_routes(topic.name))
    server.wait_for_kafka()
    topic.wait_for_leaders()
    return server, topic


def on_local_topic(bench: Bench) -> Waybill:
    server = Waybill(bench, None)
    server.apply(topics=[orders.topic(LOCAL_TOPIC)], routes=orders.regional_routes(LOCAL_TOPIC))
    return server


def router(bench: Bench, **options: str) -> Endpoint:
    server, topic = on_kafka(bench, options)
    return server.endpoint(topic, delivery=options.get("delivery", ""))
