"""Child processes: running them, waiting for them, and reading their CPU time and memory from Linux."""

import itertools
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

Command = Sequence[str | int | Path]

# Below the ephemeral range, where thousands of client sockets come and go.
_PORTS = itertools.cycle(range(20_000 + os.getpid() % 100 * 100, 32_000))


class BenchError(Exception):
    """A measurement could not be made, or cannot be trusted."""


def output(command: Command, *, env: Mapping[str, str] | None = None, stdin: str = "", cwd: Path | None = None) -> str:
    """Runs a command to its end, and gives what it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, input=stdin, capture_output=True, text=True, cwd=cwd, env={**os.environ, **(env or {})}, timeout=3600
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(f"could not run {words[0]}: {error}") from error
    if done.returncode:
        raise BenchError(f"{Path(words[0]).name} exited with {done.returncode}: {(done.stderr or done.stdout)[-1500:]}")
    return done.stdout


def last_json(text: str) -> Any:
    return json.loads(text.strip().splitlines()[-1])


def wait_until(done: Callable[[], object], what: str, patience: float = 120, every: float = 0.02) -> None:
    deadline = time.monotonic() + patience
    while not done():
        if time.monotonic() > deadline:
            raise BenchError(f"waited {patience:g} s for {what}")
        time.sleep(every)


def is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False


def free_port() -> int:
    return next(filter(is_free, _PORTS))


class Process:
    """A long-lived child, with any workers that it forks. Its standard error goes to `log`."""

    def __init__(self, command: Command, log: Path, env: Mapping[str, str] | None = None, talks: bool = False) -> None:
        self.name, self.log = Path(str(command[0])).name, log
        with log.open("a") as sink:
            self._child = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                stdout=subprocess.PIPE if talks else sink,
                stderr=sink,
                text=True,
                cwd=log.parent,
                env={**os.environ, **(env or {})},
                start_new_session=True,
            )

    def kill(self) -> None:
        if self._child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.communicate()

    def _died(self) -> BenchError:
        return BenchError(f"{self.name} ended early: {self.log.read_text(errors='replace')[-1500:]}")

    def check_alive(self) -> None:
        if self._child.poll() is not None:
            raise self._died()

    def wait_for_port(self, port: int) -> None:
        def listening() -> bool:
            self.check_alive()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listening, f"{self.name} to listen")

    def say(self, line: object = "") -> None:
        print(line, file=self._child.stdin, flush=True)

    def hear(self) -> str:
        line: str = self._child.stdout.readline() if self._child.stdout else ""
        if not line:
            raise self._died()
        return line

    def _family(self) -> list[int]:
        self.check_alive()
        family = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                group = stat.read_text().rpartition(")")[2].split()[2]
                if int(group) == self._child.pid:
                    family.append(int(stat.parent.name))
        return family

    def cpu_seconds(self) -> float:
        """User and system time. These are the ids that clock_getcpuclockid gives; /proc only counts in 10 ms."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._family())

    def forget_peak(self) -> None:
        for pid in self._family():
            Path(f"/proc/{pid}/clear_refs").write_text("5")

    def peak_mib(self) -> float:
        status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self._family())
        return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status))) / 1024


class Meter:
    """What a server spends from now on."""

    def __init__(self, process: Process) -> None:
        process.forget_peak()
        self._process, self._cpu = process, process.cpu_seconds()

    def read(self, events: float) -> dict[str, float]:
        return {
            "cpu_us": (self._process.cpu_seconds() - self._cpu) * 1e6 / events,
            "memory_mib": self._process.peak_mib(),
        }
