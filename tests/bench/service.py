"""Five hosts in network namespaces under welford-launch, with the default settings and a disk."""

import os
import tempfile
from contextlib import contextmanager
from typing import Iterator

from harness import BUILD
from launching import Deployment, deployment
from measure import without_logs

NAMES = "ash", "birch", "cedar", "dogwood", "elm"
ALL = range(len(NAMES))
REAL_SSHD = bool(os.environ.get("WELFORD_SSHD"))


@contextmanager
def service() -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory(dir=BUILD) as state, without_logs(deployment(*NAMES)) as site:
        site.configure(interval=None, state_dir=state)
        if REAL_SSHD:
            site.use_sshd(port=22)
        site.start()
        yield site
