"""a libwelford push that does not fill the buffer"""

import json
import subprocess

import measure


def nanoseconds() -> float:
    command = [*measure.ON_RECEIVER_CORE, measure.PROGRAMS / "bench_client_push", "--json"]
    return json.loads(subprocess.check_output(command))["push_ns"]


def run() -> bool:
    """tests/unit/client/lib/lib_quiet.c shows that it makes no system call and no allocation."""
    (results,) = measure.interleave(nanoseconds)
    measure.table.append(("a libwelford push, ns", measure.spread(results, ".1f"), "", ""))
    measure.show("ns a push", results, ".1f")
    return True
