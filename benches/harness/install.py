"""Where things are, and getting those that are missing into the cache."""

import json
import os
import shutil
import sys
from functools import cache
from pathlib import Path

from .process import BenchError, output

BENCHES = Path(__file__).resolve().parent.parent
ROOT = BENCHES.parent
KAFKA = ROOT / "tests/kafka"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "waybill"
MQ_BRIDGE_VERSION = "1.2.0"


def program(name: str, packages: str) -> str:
    """System programs are not installed behind the user's back."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        raise BenchError(f"{name} is missing; on Debian: apt-get install {packages}")
    return found


def _build(package: Path, kind: str, binary: str, *options: str | Path) -> Path:
    print(f"building {binary}", file=sys.stderr)
    command: list[str | Path] = ["cargo", "build", "--release", kind, binary, "--message-format=json", *options]
    messages = map(json.loads, output(command, cwd=package).splitlines())
    return Path(next(message["executable"] for message in messages if message.get("executable")))


def waybill() -> Path:
    return _build(ROOT, "--bin", "waybill")


@cache
def tools() -> Path:
    return _build(BENCHES / "tools", "--example", "bench-tools", "--target-dir", CACHE / "tools-target")


@cache
def classpath(*artifacts: str) -> str:
    return output([KAFKA, "classpath", *artifacts]).strip()


@cache
def mq_bridge_python() -> Path:
    home = CACHE / f"mq-bridge-{MQ_BRIDGE_VERSION}"
    if not (home / "complete").exists():
        output([sys.executable, "-m", "venv", home])
        output([home / "bin/pip", "install", f"mq-bridge=={MQ_BRIDGE_VERSION}"])
        (home / "complete").touch()
    return home / "bin/python"


def slow_sync(folder: Path, milliseconds: int) -> Path:
    library, source = folder / "slow_sync.so", BENCHES / "support/slow_sync.c"
    output([program("cc", "gcc"), "-shared", "-fPIC", f"-DSYNC_MS={milliseconds}", "-o", library, source])
    return library
