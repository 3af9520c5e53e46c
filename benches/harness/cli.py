"""Measures Waybill beside its peers, and says which of its targets are met.

Load, servers and one real Kafka broker share this machine and talk over loopback, so only ratios within a run mean
much. Kafka is warmed first. Contenders take turns, and each figure is the median of the rounds. Producers wait for
acks=all, and a run fails if Kafka holds fewer events than were acknowledged. Peers run with linger.ms 0 and 1, and
each target is held against the better of the two. Waybill runs on its defaults, with a token, 1,000 conditional
routes, a schema and a key. CPU is the server's own user and system time; memory is its peak resident set.

Needs Linux, Rust, Java, Maven, a C compiler, wrk, nginx with Nchan, and 15 GB of disk. Other peers are installed
into the user's cache. Results are merged into target/bench/results.json and results.md, and `benches/run chart`
draws docs/performance.svg from them. The exit code is 1 if a measurement failed; a missed target is only reported.
"""

import argparse
import inspect
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from . import chart, install, peers, report
from .bench import Bench, Scenario, Settings
from .kafka import Kafka
from .load import BATCH, LONE, SINGLE, send
from .process import BenchError
from .suites import BY_DEFAULT, SUITES


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number above zero")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    listing = "".join(f"\n  {suite:14} {', '.join(scenarios)}" for suite, scenarios in SUITES.items())
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog=f"suites and their rows:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="by default, all but soak")
    parser.add_argument("--quick", action="store_true", help="one round of 1 s on a tenth of the data: a rough check")
    parser.add_argument("--seconds", type=_positive, metavar="N", help="the length of a run (3)")
    parser.add_argument("--rounds", type=_positive, metavar="N", help="runs for each contender (3)")
    parser.add_argument("--binary", type=Path, metavar="PATH", help="measure this, and do not build Waybill")
    parser.add_argument("--only", action="append", metavar="ROW", help="just the rows that start with this; repeatable")
    parser.add_argument("--camel", action="store_true", help="add Apache Camel to the peers for single events")
    return parser


def _warm_kafka(settings: Settings, folder: Path, cleanup: ExitStack) -> Kafka:
    print("starting and warming Kafka", file=sys.stderr)
    kafka = Kafka(Path(tempfile.mkdtemp(dir=folder)))
    cleanup.callback(kafka.stop)
    kafka.start()
    with ExitStack() as warming:
        bench = Bench(settings, folder, warming, lambda: kafka)
        floor = peers.floor(bench, linger=0)
        for load in (BATCH, SINGLE, LONE):
            send(bench, floor, replace(load, seconds=peers.warm_up_seconds(bench) // 3))
    return kafka


def _play(scenario: Scenario, settings: Settings, folder: Path, kafka: Callable[[], Kafka]) -> report.Sheet:
    started = time.monotonic()
    sheet = report.Sheet(about=" ".join((inspect.getdoc(getattr(scenario, "func", scenario)) or "").split()))
    try:
        with ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=folder)))
            scenario(Bench(settings, scratch, cleanup, kafka, sheet))
    except BenchError as error:
        sheet.errors.append(str(error))
    except Exception:  # An answer of an unexpected shape should not cost the scenarios that follow.
        sheet.errors.append(traceback.format_exc())
    quick = " --quick (a tenth of the data)" if settings.quick else ""
    sheet.conditions = (
        f"{time.strftime('%Y-%m-%d %H:%M')}; {report.machine()}; --rounds {settings.rounds} --seconds "
        f"{settings.seconds}{quick}; took {time.monotonic() - started:.0f} s"
    )
    return sheet


def _run(chosen: list[tuple[str, str]], settings: Settings) -> int:
    sheets = []
    report.FOLDER.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        # Beside the build and not in /tmp, which may be memory, where a sync costs nothing.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=report.FOLDER)))
        kafka = cache(lambda: _warm_kafka(settings, folder, cleanup))
        for suite, name in chosen:
            print(f"{suite}: {name}", file=sys.stderr)
            sheets.append(_play(SUITES[suite][name], settings, folder, kafka))
            report.save(suite, name, sheets[-1])
            print(report.markdown(f"{suite}: {name}", sheets[-1]), flush=True)
    verdicts = [target.met for sheet in sheets for target in sheet.targets]
    failures = sum(len(sheet.errors) for sheet in sheets)
    print(f"{sum(verdicts)} of {len(verdicts)} targets met, {failures} measurements failed: see {report.FOLDER}")
    return 1 if failures else 0


def _chart() -> int:
    picture, path = chart.svg(report.load()), install.ROOT / "docs/performance.svg"
    path.parent.mkdir(exist_ok=True)
    path.write_text(picture)
    print(path)
    return 0


def _benchmark(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    prefixes = tuple(options.only or [""])
    suites = options.suites or BY_DEFAULT
    chosen = [(suite, name) for suite in suites for name in SUITES[suite] if name.startswith(prefixes)]
    if not chosen:
        parser.error("--only matches no row of these suites")
    if options.binary and not options.binary.is_file():
        parser.error(f"no such file: {options.binary}")
    usual = 1 if options.quick else 3
    binary = options.binary.resolve() if options.binary else install.waybill()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    return _run(
        chosen, Settings(binary, options.seconds or usual, options.rounds or usual, options.quick, options.camel)
    )


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        return _chart() if options.suites == ["chart"] else _benchmark(parser, options)
    except BenchError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
