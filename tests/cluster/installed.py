"""What a user does first with an installed Welford, however it was installed."""

import json
import re
from typing import Callable

from exact import assert_accurate

MAIN_JOB = """
cd "$(mktemp -d -p "$HOME")"
test "$(id -u)" != 0
mpicc "$(pkg-config --variable=includedir welford)/../share/welford/examples/step_time.c" \
    -o step_time $(pkg-config --cflags --libs welford) \
    -Wl,-rpath,"$(pkg-config --variable=libdir welford)"

export WELFORD_SERVER=127.0.0.1:9620
mpirun -np 3 --oversubscribe --bind-to none \
    welfordd --listen $WELFORD_SERVER --http off --state-dir state </dev/null >&2 &
trap 'kill -USR1 $!; wait $!' EXIT
welford status --wait 60s >&2
welford push x -s 127.0.0.1:9620 1 2 >&2
welford push x -s 127.0.0.1:9621 4 8 16 >&2
mpirun -np 2 --oversubscribe ./step_time </dev/null
welford query x -s 127.0.0.1:9622 --fresh --json
"""


def assert_main_job_runs(shell: Callable[[str], str]) -> None:
    """`shell` runs a script under `sh -e` as an ordinary user, and returns what it printed."""
    example, brace, answer = shell(MAIN_JOB).partition("{")
    assert re.findall(r"rank=(\d): 100 steps", example) == ["0", "1"]
    found = json.loads(brace + answer)
    assert found["nodes"]["reporting"] == 3
    assert_accurate(found["series"][0], [1, 2, 4, 8, 16])
