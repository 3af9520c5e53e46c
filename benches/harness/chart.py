"""The headline comparisons as one SVG, in which each peer appears with its best setting."""

from dataclasses import dataclass
from html import escape

from .bench import best
from .process import BenchError
from .report import Results, number

PANEL_WIDTH, PANEL_HEIGHT, LABEL_WIDTH, BAR_WIDTH, BAR_PITCH, MARGIN = 430, 150, 90, 250, 22, 20


@dataclass(frozen=True)
class Panel:
    suite: str
    scenario: str
    key: str
    title: str
    unit: str


PANELS = [
    Panel("ingress", "single", "rate", "Single events, 256 connections", "events/s"),
    Panel("ingress", "single", "cpu_us", "CPU for a single event", "µs"),
    Panel("ingress", "batch", "rate", "Batches of 100", "events/s"),
    Panel("ingress", "lone", "p50_ms", "Median latency of one caller", "ms"),
    Panel("ingress", "single", "memory_mib", "Peak memory under single events", "MiB"),
    Panel("subscriptions", "equalities", "cpu_us", "Matching an event", "µs"),
    Panel("rooms", "stream-ws", "cpu_us", "CPU for a WebSocket delivery", "µs"),
    Panel("rooms", "crowd-ws", "p99_ms", "p99 of one event to a crowd of sockets", "ms"),
]


def _bars(panel: Panel, results: Results) -> dict[str, float]:
    sheet = results.get(panel.suite, {}).get(panel.scenario)
    rows = sheet.rows if sheet and not sheet.errors else {}
    return {name: best(rows, panel.key, name) for name in (row.partition(",")[0] for row in rows)}


def _draw(panel: Panel, bars: dict[str, float]) -> list[str]:
    better = "more" if panel.key == "rate" else "less"
    shapes = [
        f'<text y="14" font-size="14" font-weight="600">{escape(panel.title)}</text>',
        f'<text y="31" fill="#59636e">{panel.unit}, {better} is better</text>',
    ]
    for place, (name, value) in enumerate(bars.items()):
        top, length = 42 + place * BAR_PITCH, BAR_WIDTH * value / max(bars.values())
        colour = "#0b6bcb" if name == "Waybill" else "#aab2bb"
        shapes += [
            f'<text y="{top + 12}">{escape(name)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1f}" height="16" rx="2" fill="{colour}"/>',
            f'<text x="{LABEL_WIDTH + length + 6:.1f}" y="{top + 12}">{number(value)}</text>',
        ]
    return shapes


def svg(results: Results) -> str:
    drawn = [_draw(panel, bars) for panel in PANELS if (bars := _bars(panel, results))]
    if not drawn:
        raise BenchError("there is nothing to draw: run the benchmark first")
    width, height = 2 * PANEL_WIDTH + MARGIN, (len(drawn) + 1) // 2 * PANEL_HEIGHT + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="12" fill="#1f2328">',
        "<title>Waybill beside its peers</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for place, shapes in enumerate(drawn):
        left, top = MARGIN + place % 2 * PANEL_WIDTH, MARGIN + place // 2 * PANEL_HEIGHT
        lines += [f'<g transform="translate({left} {top})">', *shapes, "</g>"]
    return "\n".join([*lines, "</svg>\n"])
