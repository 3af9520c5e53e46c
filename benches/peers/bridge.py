"""Runs the mq-bridge route that is given, as JSON, in the first argument."""

import json
import sys

import mq_bridge

mq_bridge.Route.from_config(json.loads(sys.argv[1])).run()
