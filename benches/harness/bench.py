"""What a scenario works with: settings, Kafka, things to clean up, and a sheet for its rows and targets."""

import itertools
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from . import orders
from .kafka import Kafka, Topic
from .process import Command, Process
from .report import Figures, Sheet, Target

_SERIAL = itertools.count()


@dataclass(frozen=True)
class Settings:
    binary: Path
    seconds: int
    rounds: int
    quick: bool
    camel: bool


@dataclass
class Bench:
    """Lives for one scenario. Whatever it started or made is gone when `cleanup` closes."""

    settings: Settings
    folder: Path
    cleanup: ExitStack
    kafka: Callable[[], Kafka]
    sheet: Sheet = field(default_factory=Sheet)

    def scaled(self, size: int) -> int:
        return size // 10 if self.settings.quick else size

    def subfolder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def spawn(self, command: Command, env: Mapping[str, str] | None = None, talks: bool = False) -> Process:
        process = Process(command, self.subfolder() / "log", env, talks)
        self.cleanup.callback(process.kill)
        return process

    def topic(self, name: str | None = None) -> Topic:
        """Names a topic on Kafka, for the caller or Waybill to create, and deletes it afterwards."""
        topic = Topic(self.kafka().brokers, name or f"bench.event.orders.run{orders.letters(next(_SERIAL))}")
        self.cleanup.callback(topic.delete)
        return topic

    def alternate(self, contenders: Mapping[str, Callable[[], Figures]]) -> dict[str, Figures]:
        """Gives each a turn in every round, in an order that rotates, and records the median of each figure."""
        names = list(contenders)
        runs: dict[str, list[Figures]] = {name: [] for name in names}
        for turn in range(self.settings.rounds):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                runs[name].append(contenders[name]())
        return {name: self.row(name, *runs[name]) for name in names}

    def row(self, name: str, *runs: Figures) -> Figures:
        keys = dict.fromkeys(key for run in runs for key in run)
        # A refusal or a loss in any one run must not hide behind the median.
        summaries: dict[str, Callable[[list[float]], float]] = {"refused": max, "lost": max}
        figures = {key: summaries.get(key, statistics.median)([run.get(key, 0) for run in runs]) for key in keys}
        self.sheet.rows[name] = figures
        print(f"  {name}", file=sys.stderr)
        return figures

    def at_least(self, goal: float, what: str, measured: float) -> None:
        self.sheet.targets.append(Target(what, measured, f"at least {goal:g}", measured >= goal))

    def at_most(self, goal: float, what: str, measured: float) -> None:
        self.sheet.targets.append(Target(what, measured, f"at most {goal:g}", measured <= goal))


Scenario = Callable[[Bench], None]


def best(rows: Mapping[str, Figures], key: str, *prefixes: str) -> float:
    """The best figure among the rows with these prefixes: each target meets the peer's best setting for it."""
    figures = [row[key] for name, row in rows.items() if name.startswith(prefixes)]
    return max(figures) if key == "rate" else min(figures)
