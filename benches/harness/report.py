"""Results: kept as JSON, and shown as Markdown."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .install import ROOT

Figures = dict[str, float]

FOLDER = ROOT / "target/bench"
COLUMNS = {
    "rate": "Events/s",
    "cpu_us": "CPU µs/event",
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms",
    "memory_mib": "Peak MiB",
    "ms": "Time ms",
    "load_s": "Load s",
    "matches": "Matches",
    "file_mib": "Data file MiB",
    "refused": "Refused",
    "lost": "Lost",
}


@dataclass(frozen=True)
class Target:
    what: str
    measured: float
    goal: str
    met: bool


@dataclass
class Sheet:
    """All that one scenario found."""

    about: str = ""
    conditions: str = ""
    rows: dict[str, Figures] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


Results = dict[str, dict[str, Sheet]]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(head: list[str], body: list[list[str]]) -> list[str]:
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = [[cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])] for cells in [head, rule, *body]]
    return [*(f"| {' | '.join(cells)} |" for cells in padded), ""]


def markdown(title: str, sheet: Sheet) -> str:
    lines = [f"## {title}", "", sheet.about, "", f"_{sheet.conditions}_", ""]
    if sheet.rows:
        keys = [key for key in COLUMNS if any(key in row for row in sheet.rows.values())]
        body = [[name, *(number(row[key]) if key in row else "" for key in keys)] for name, row in sheet.rows.items()]
        lines += _table(["", *(COLUMNS[key] for key in keys)], body)
    if sheet.targets:
        body = [[it.what, number(it.measured), it.goal, "met" if it.met else "MISSED"] for it in sheet.targets]
        lines += _table(["Target", "Measured", "Goal", ""], body)
    for error in sheet.errors:
        lines += ["FAILED:", "```", error.strip(), "```", ""]
    return "\n".join(lines)


def load() -> Results:
    path = FOLDER / "results.json"
    stored = json.loads(path.read_text()) if path.exists() else {}
    return {
        suite: {name: Sheet(**it | {"targets": [Target(**t) for t in it["targets"]]}) for name, it in sheets.items()}
        for suite, sheets in stored.items()
    }


def save(suite: str, scenario: str, sheet: Sheet) -> None:
    """Replaces this scenario's results, and keeps all others."""
    results = load()
    results.setdefault(suite, {})[scenario] = sheet
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "results.json").write_text(json.dumps(results, default=asdict, indent=2) + "\n")
    pages = [markdown(f"{name}: {part}", it) for name, sheets in results.items() for part, it in sheets.items()]
    (FOLDER / "results.md").write_text("\n".join(["# Benchmark results\n", *pages]))
