"""The workload: made-up orders, their schema, and the catalog that routes them."""

import json
import random
from collections.abc import Iterable
from pathlib import Path
from string import ascii_lowercase
from typing import Any

Json = dict[str, Any]

KB = 1000
REGIONS = 1000
OWNER = "team-bench"


def record(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "required": required, "properties": properties}


TEXT: Json = {"type": "string"}
SCHEMA = record(
    ["orderId", "amount", "currency", "customer"],
    orderId=TEXT,
    amount={"type": "number"},
    currency={**TEXT, "enum": ["EUR", "USD"]},
    region=TEXT,
    status=TEXT,
    customer=record(["id"], id=TEXT),
    items={"type": "array", "items": record(["sku"], sku=TEXT, quantity={"type": "integer"})},
)


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def letters(number: int) -> str:
    """A number as a segment of a topic's name."""
    return "".join(ascii_lowercase[int(digit)] for digit in str(number))


def order_id(number: int) -> str:
    return f"ord-{number:07}"


def region(number: int) -> str:
    return f"r{number % REGIONS}"


def order(number: int, size: int = KB, **members: object) -> str:
    """Always the same text for a number. Its bulk is line items, not padding, so a parser has real work to do."""
    dice = random.Random(number)
    items: list[Json] = []
    event = {
        "orderId": order_id(number),
        "amount": dice.randrange(100, 100_000) / 100,
        "currency": dice.choice(["EUR", "USD"]),
        "region": region(number),
        "status": "placed",
        "customer": {"id": f"c-{dice.randrange(10_000)}", "email": f"buyer{number}@example.com"},
        **members,
        "items": items,
    }
    room = size - len(compact(event))
    while room > 35:
        items.append(
            {
                "sku": f"SKU-{dice.randrange(10**6):06}",
                "name": f"Item {dice.getrandbits(32):08x}",
                "quantity": dice.randrange(1, 10),
                "price": dice.randrange(100, 50_000) / 100,
            }
        )
        room -= len(compact(items[-1])) + 1
    return compact(event)


def topic(name: str, **options: object) -> Json:
    key = {"field": "orderId", "rationale": "keeps each order in sequence"}
    return {"name": name, "owner": OWNER, "schema": SCHEMA, "retention": "1h", "partitions": 3, "key": key, **options}


def route(name: str, topic_name: str, context: str = "/orders", **options: object) -> Json:
    return {"name": name, "owner": OWNER, "context": context, "topic": topic_name, **options}


def regional_routes(topic_name: str, **options: str) -> list[Json]:
    """A route for each region, all on one context, told apart only by the payload."""
    return [
        route(f"orders-{name}", topic_name, when={"==": [{"var": "payload.region"}, name]}, **options)
        for name in map(region, range(REGIONS))
    ]


def subscription(name: str, topic_name: str, where: Json, channel: Json) -> Json:
    return {"name": name, "owner": OWNER, "topic": topic_name, "filters": [where], "channels": [channel]}
