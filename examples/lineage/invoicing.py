#!/usr/bin/env python3
"""A consumer that tells Waybill which fields it reads.

It takes one payload a line on standard input. With WAYBILL_URL and WAYBILL_TOKEN (a `subscribe`
token) set, it reports its reads at the end. A service would do that every few minutes.
"""

import json
import os
import sys
import urllib.request
from collections.abc import Iterator
from typing import Any


class Watched:
    """A part of a payload. Taking its `value` notes its path, such as `items[].sku`."""

    def __init__(self, data: Any, reads: set[str], path: str = "") -> None:
        self._data, self._reads, self._path = data, reads, path

    def __getitem__(self, name: str) -> "Watched":
        path = f"{self._path}.{name}" if self._path else name
        return Watched((self._data or {}).get(name), self._reads, path)

    def __iter__(self) -> Iterator["Watched"]:
        return (
            Watched(item, self._reads, f"{self._path}[]") for item in self._data or []
        )

    @property
    def value(self) -> Any:
        self._reads.add(self._path)
        return self._data


def invoice(order: Watched) -> str:
    skus = [item["sku"].value for item in order["items"]]
    country = order["country"].value.upper()
    return f"{order['orderId'].value}: {order['amount'].value} for {skus}, taxed in {country}"


def report(url: str, token: str, reads: set[str]) -> None:
    sample = {"consumer": "Invoicing", "topic": "orders", "fields": sorted(reads)}
    request = urllib.request.Request(
        f"{url}/api/v1/lineage/samples",
        data=json.dumps(sample).encode(),
        headers={"Authorization": f"Bearer {token}"},
    )
    urllib.request.urlopen(request, timeout=30).close()


def main() -> None:
    reads: set[str] = set()
    for line in sys.stdin:
        print(invoice(Watched(json.loads(line), reads)))
    # `waybill contract-test` sets TOPIC, and its made-up messages are no evidence.
    if "WAYBILL_URL" in os.environ and "TOPIC" not in os.environ:
        report(os.environ["WAYBILL_URL"], os.environ["WAYBILL_TOKEN"], reads)


if __name__ == "__main__":
    main()
