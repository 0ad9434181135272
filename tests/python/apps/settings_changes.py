"""Moves from the environment's collector to another, which has a key."""

import sys
import unittest

import cmdstat

raises = unittest.TestCase().assertRaisesRegex
backend = cmdstat.Backend("raw")

backend.record("first", 0)
with raises(ValueError, '"nowhere" is not an address'):
    cmdstat.configure(address="nowhere")
with raises(ValueError, "absent.key"):
    cmdstat.configure(key_file="absent.key")
backend.record("first", 0)

cmdstat.configure(enabled=False)
backend.record("disabled", 0)

cmdstat.configure(address=sys.argv[1], key_file=sys.argv[2], service="till", application="cashier")
backend.record("second", 0)
backend.record("second", 0)
cmdstat.flush()
assert cmdstat.stats() == (2, 2, 0)
