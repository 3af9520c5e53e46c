"""The one broker that every contender writes to."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import install
from .process import BenchError, free_port, is_free, last_json, output, wait_until

MIB = 1 << 20


class Kafka:
    """Its second listener, on `behind_port`, sends clients to `far_port`, where a scenario can put a proxy."""

    def __init__(self, folder: Path) -> None:
        port = free_port()
        while not is_free(port + 10):
            port = free_port()
        self.behind_port, self.far_port = free_port(), free_port()
        self.brokers, self._folder = f"127.0.0.1:{port}", folder
        output([install.KAFKA, "format", folder, port])
        near, quorum = f"CLIENTS://{self.brokers}", f"QUORUM://127.0.0.1:{port + 10}"
        overrides = {
            "listeners": f"{near},{quorum},FAR://127.0.0.1:{self.behind_port}",
            "advertised.listeners": f"{near},{quorum},FAR://127.0.0.1:{self.far_port}",
            "listener.security.protocol.map": "CLIENTS:PLAINTEXT,QUORUM:PLAINTEXT,FAR:PLAINTEXT",
            "log.retention.bytes": 512 * MIB,
            "log.segment.bytes": 256 * MIB,
            "log.segment.delete.delay.ms": 500,
        }
        with (folder / "1/server.properties").open("a") as properties:
            properties.writelines(f"{name}={value}\n" for name, value in overrides.items())

    def start(self) -> None:
        """Out of reach of a Ctrl-C, so that it is still there while the scenario cleans up."""
        output(["setsid", "--wait", install.KAFKA, "start", self._folder], env={"KAFKA_HEAP": "1g"})

    def stop(self) -> None:
        output([install.KAFKA, "stop", self._folder])


@dataclass(frozen=True)
class Topic:
    brokers: str
    name: str

    def _tool(self, command: str, *arguments: int) -> str:
        return output([install.tools(), command, self.brokers, self.name, *arguments])

    def create(self) -> None:
        self._tool("create")
        self.wait_for_leaders()

    def delete(self) -> None:
        with suppress(BenchError):
            self._tool("delete")

    def wait_for_leaders(self) -> None:
        def led() -> bool:
            with suppress(BenchError):
                return bool(self.offsets())
            return False

        wait_until(led, f"the topic {self.name}", patience=30, every=0.1)

    def offsets(self) -> list[int]:
        return list(last_json(self._tool("offsets")))

    def count_since(self, offsets: list[int], transactional: bool = False) -> int:
        return int(self._tool("committed", *offsets)) if transactional else sum(self.offsets()) - sum(offsets)

    def count_when_quiet(self, since: list[int]) -> int:
        held = -1
        while (count := self.count_since(since)) > held:
            held = count
            time.sleep(0.3)
        return held

    def wait_for(self, events: int, since: list[int], transactional: bool = False, patience: float = 5) -> int:
        """Waits for as long as the topic grows towards `events`, and gives how many it lacks in the end."""
        held, grew = -1, time.monotonic()
        while (count := self.count_since(since, transactional)) < events:
            if count > held:
                held, grew = count, time.monotonic()
            elif time.monotonic() - grew > patience:
                return events - count
            time.sleep(0.1)
        return 0
