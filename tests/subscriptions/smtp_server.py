"""An SMTP server on loopback that prints each mail as a line of JSON.

It refuses `nobody@` for good, and `busy@` the first time.
"""

import json
import sys
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller


class Handler:
    was_busy = False

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("nobody@"):
            return "550 No such user"
        if address.startswith("busy@") and not self.was_busy:
            self.was_busy = True
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        shown = {
            "from": envelope.mail_from,
            "to": envelope.rcpt_tos,
            "subject": mail["subject"],
            "text": mail.get_content(),
        }
        print(json.dumps(shown), flush=True)
        return "250 OK"


Controller(
    Handler(), hostname="127.0.0.1", port=int(sys.argv[1]), ready_timeout=60
).start()
print("ready", flush=True)
sys.stdin.read()
