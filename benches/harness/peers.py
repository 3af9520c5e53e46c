"""The programs that Waybill is measured against, each with the best settings known for it."""

import json
import socket
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from . import install, orders
from .bench import Bench
from .kafka import Topic
from .load import SINGLE, Endpoint, measure
from .process import BenchError, Command, Process, free_port

LINGERS = (0, 1)
RIVALS = ("mq-bridge", "Camel")
CAMEL = [f"org.apache.camel:camel-{part}:4.22.3" for part in ("core", "kafka", "jackson", "platform-http-vertx")]
SLF4J = [f"org.slf4j:slf4j-{part}:2.0.20" for part in ("api", "simple")]
RULER = "software.amazon.event.ruler:event-ruler:2.0.1"
NCHAN_MODULE = Path("/usr/lib/nginx/modules/ngx_nchan_module.so")


def listening(bench: Bench, command: Command, port: int) -> Process:
    process = bench.spawn(command)
    process.wait_for_port(port)
    return process


def warm_up_seconds(bench: Bench) -> int:
    """For a JVM to compile its hot paths."""
    return 6 if bench.settings.quick else 30


def _place(bench: Bench) -> tuple[int, Topic]:
    topic = bench.topic()
    topic.create()
    return free_port(), topic


def _router(bench: Bench, command: Command, port: int, topic: Topic) -> Endpoint:
    return Endpoint(listening(bench, command, port), f"http://127.0.0.1:{port}/in/orders", topic=topic)


def floor(bench: Bench, linger: int) -> Endpoint:
    port, topic = _place(bench)
    return _router(bench, [install.tools(), "floor", port, topic.brokers, topic.name, linger], port, topic)


def mq_bridge(bench: Bench, linger: int, batches: bool) -> Endpoint:
    """Checks the schema and one condition. It has no token to check, no key to take and no envelope to write."""
    port, topic = _place(bench)
    schema = orders.write_lines(bench.subfolder() / "schema.json", [json.dumps(orders.SCHEMA)])
    producer = {"acks": "all", "linger.ms": str(linger), "compression.type": "none"}
    kafka = {"url": topic.brokers, "topic": topic.name, "producer_options": list(producer.items())}
    route = {
        "concurrency": 4,
        "batch_size": 512,
        "input": {
            "http": {"url": f"127.0.0.1:{port}", "concurrency_limit": 4096, "receive_streamable": batches},
            "middlewares": [{"transform": {"schema_file": str(schema), "coerce": False, "apply_defaults": False}}],
        },
        "output": {"switch": {"when": [{"if": "amount > 0", "to": {"kafka": kafka}}]}},
    }
    command: Command = [install.mq_bridge_python(), install.BENCHES / "peers/bridge.py", json.dumps(route)]
    return _router(bench, command, port, topic)


def _java(artifacts: list[str], heap: str, source: str) -> Command:
    options = [f"-Xmx{heap}", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", *options, "-cp", install.classpath(*artifacts), install.BENCHES / "peers" / source]


def camel(bench: Bench, linger: int) -> Endpoint:
    """One condition and a key, with no schema."""
    port, topic = _place(bench)
    options = {
        "brokers": topic.brokers,
        "requestRequiredAcks": "all",
        "lingerMs": linger,
        "producerBatchSize": 256 << 10,
        "recordMetadata": "false",
        "valueSerializer": "org.apache.kafka.common.serialization.ByteArraySerializer",
    }
    uri = f"kafka:{topic.name}?" + "&".join(f"{name}={value}" for name, value in options.items())
    endpoint = _router(bench, [*_java(CAMEL + SLF4J, "512m", "Camel.java"), port, uri], port, topic)
    measure(bench, endpoint, replace(SINGLE, seconds=warm_up_seconds(bench), may_be_refused=True))
    return endpoint


def floors(bench: Bench, lingers: Iterable[int] = LINGERS) -> dict[str, Endpoint]:
    return {f"floor, linger {linger}": floor(bench, linger) for linger in lingers}


def rivals(bench: Bench, batches: bool = False) -> dict[str, Endpoint]:
    found = {f"mq-bridge, linger {linger}": mq_bridge(bench, linger, batches) for linger in LINGERS}
    if bench.settings.camel and not batches:
        found |= {f"Camel, linger {linger}": camel(bench, linger) for linger in LINGERS}
    return found


def ruler(bench: Bench, rules: Path, events: Path) -> Process:
    return bench.spawn([*_java([RULER], "4g", "Ruler.java"), rules, events], talks=True)


def nchan(bench: Bench) -> tuple[Process, int]:
    """What is posted to /publish reaches every socket on /room."""
    nginx = install.program("nginx", "nginx-light libnginx-mod-nchan")
    if not NCHAN_MODULE.exists():
        raise BenchError("Nchan is missing; on Debian: apt-get install libnginx-mod-nchan")
    folder, port = bench.subfolder(), free_port()
    spools = " ".join(f"{kind}_temp_path spool;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        load_module {NCHAN_MODULE};
        worker_processes auto;
        daemon off;
        pid pid;
        events {{ worker_connections 19000; }}
        http {{
            {spools}
            access_log off;
            server {{
                listen 127.0.0.1:{port} backlog=4096;
                nchan_channel_id bench;
                location = /publish {{ nchan_publisher; nchan_message_buffer_length 1000; }}
                location = /room {{ nchan_subscriber; nchan_subscriber_first_message newest; }}
            }}
        }}
    """)
    return listening(bench, [nginx, "-e", "stderr", "-p", folder, "-c", "nginx.conf"], port), port


def long_wire(bench: Bench, round_trip_ms: int) -> tuple[Process, str]:
    """A proxy in front of Kafka, and the address to give a client that should go through it."""
    kafka = bench.kafka()
    command: Command = [install.tools(), "delay", kafka.far_port, kafka.behind_port, round_trip_ms]
    return listening(bench, command, kafka.far_port), f"127.0.0.1:{kafka.far_port}"


def refusing_address(bench: Bench) -> str:
    """A port that is held and never listened on. To its client Kafka is down, while the real one stays warm."""
    held = bench.cleanup.enter_context(socket.socket())
    held.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{held.getsockname()[1]}"
