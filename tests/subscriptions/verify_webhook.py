"""Verifies one webhook with the Standard Webhooks project's own library."""

import sys

from standardwebhooks import Webhook

secret, body, *values = sys.argv[1:]
names = ["webhook-id", "webhook-timestamp", "webhook-signature"]
Webhook(secret).verify(body, dict(zip(names, values, strict=True)))
