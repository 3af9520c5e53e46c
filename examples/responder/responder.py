"""Answers the requests of catalog.yaml. It needs `pip install kafka-python`.

A responder writes its answer to the topic that the `reply-to` header names, and copies
`correlation-id`. That serves a caller who waits and one who gave a `callbackUrl` alike.
"""

import json
import sys
from http import HTTPStatus

from kafka import KafkaConsumer, KafkaProducer  # type: ignore[import-untyped]

REQUESTS = "shop.command.pricing.quote"
PRICES_IN_CENTS = {"bolt": 25, "nut": 10}


def quote(sku: str, quantity: int) -> tuple[HTTPStatus, dict[str, str | int]]:
    price = PRICES_IN_CENTS.get(sku)
    if price is None:
        return HTTPStatus.NOT_FOUND, {"error": "no such article"}
    return HTTPStatus.OK, {
        "sku": sku,
        "quantity": quantity,
        "totalCents": price * quantity,
    }


def serve(brokers: str) -> None:
    producer = KafkaProducer(bootstrap_servers=brokers, acks="all")
    consumer = KafkaConsumer(
        REQUESTS,
        bootstrap_servers=brokers,
        group_id="pricing",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    print(f"Answering {REQUESTS}", flush=True)
    while True:
        sent = []
        for records in consumer.poll(timeout_ms=1000).values():
            for record in records:
                asked = dict(record.headers)
                if "reply-to" not in asked:
                    continue
                request = json.loads(record.value)["payload"]
                status, reply = quote(request["sku"], request["quantity"])
                headers = [
                    ("correlation-id", asked["correlation-id"]),
                    ("reply-status", b"%d" % status),
                ]
                topic = asked["reply-to"].decode()
                sent.append(
                    producer.send(topic, json.dumps(reply).encode(), headers=headers)
                )
        # The position moves only once the replies are on Kafka, so a crash loses none.
        for sending in sent:
            sending.get(timeout=60)
        if sent:
            consumer.commit()


if __name__ == "__main__":
    serve(sys.argv[1] if len(sys.argv) > 1 else "localhost:9092")
