"""Five hosts under welford-launch and under steady load, with the means to harm them and to judge
the outcome. faults.py has the timelines."""

import math
import os
import socket
import time
from array import array
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Callable, Collection, Iterator

from account import Account, Masks, Totals
from durable import Pusher, totals
from harness import TIMEOUT_SECONDS, run, wait_until
from hosts import Host
from lasting import END_JOB, FRAME
from launching import Deployment, Launcher, deployment
from patience import within
from steady import DUTIES, Clients, holder, inside

NAMES = "ash", "birch", "cedar", "dogwood", "elm"
ALL = range(len(NAMES))
WITNESS = 4  # has no ssh key, so it is never a voter
INTERVAL_SECONDS = 1  # the default
NOTICE_SECONDS = 3 * INTERVAL_SECONDS
RUN = 64  # enough for the SIMD fold, which no steady client reaches


def others(*hosts: int) -> list[int]:
    return [host for host in ALL if host not in hosts]


def job_number(coverage: Any) -> int:
    """Counts the jobs from 1."""
    return (coverage.epoch >> 32) + 1


def signal_all(host: Host, number: int) -> None:
    for pid in host.processes():
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Disk:
    """A host's state folder: a small tmpfs that outlives a power cut."""

    def __init__(self, site: Deployment, host: int) -> None:
        own = site.hosts[host]
        run(*own.enter, "mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", site.state)
        self.folder = Path(f"/proc/{holder(own)}/root{site.state}")
        self.store = self.folder / own.name
        self.delay_file = own.folder / "sync-seconds"

    def fill(self) -> None:
        with (self.folder / "filler").open("ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(1 << 16))

    def delay(self, seconds: float = math.inf) -> None:
        self.delay_file.write_text(str(seconds))

    def mend(self) -> None:
        (self.folder / "filler").unlink(missing_ok=True)
        self.delay_file.unlink(missing_ok=True)


class Five:
    """The methods take a host's place in NAMES."""

    def __init__(self, site: Deployment, **settings: object) -> None:
        self.site = site
        self.hosts = site.hosts
        self.account = Account()
        self.clients = [Clients(host, node, self.account)
                        for host, node in zip(site.hosts, site.nodes)]
        self.witness = self.clients[WITNESS]
        self.rejoin_seconds = TIMEOUT_SECONDS
        site.state.mkdir()
        self.disks = [Disk(site, host) for host in ALL]
        self._slow_disk = site.folder / "slow_disk.so"
        run("cc", "-shared", "-fPIC", "-o", self._slow_disk,
            Path(__file__).with_name("slow_disk.c"))
        site.configure(interval=None, http=f"127.0.0.1:{site.nodes[0].http_port}",
                       statsd=f"127.0.0.1:{site.nodes[0].statsd_port}", **settings)
        site.hosts[WITNESS].set_key(False)

    def say(self, text: str) -> None:
        print(time.strftime("%X"), text, flush=True)

    # ---- Acting ----

    def boot(self, host: int) -> Launcher:
        self.say(f"{NAMES[host]} boots")
        self.hosts[host].set_connected(True)
        return self.site.launch(host, LD_PRELOAD=str(self._slow_disk),
                                SLOW_DISK=str(self.disks[host].delay_file))

    def power_off(self, host: int) -> None:
        self.say(f"{NAMES[host]} loses power")
        self.hosts[host].power_off()

    @contextmanager
    def down(self, *hosts: int) -> Iterator[None]:
        """Nothing is asked of these hosts in the block, which must bring their nodes back."""
        with ExitStack() as stack:
            for host in hosts:
                stack.enter_context(self.clients[host].excused(*DUTIES))
            yield

    def end_job(self) -> None:
        """Ends it in order, as its head does to take a host in."""
        self.say("the job is ended")
        (pid,) = self.site.pids(WITNESS, "node")
        words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        with inside(self.hosts[WITNESS]), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(b"\0" + words[words.index(b"--launcher") + 1])
            connection.sendall(FRAME.pack(END_JOB, 0, 0))
            connection.recv(1)

    @contextmanager
    def roaming_client(self, host: int) -> Iterator[Callable[[], bool]]:
        """`welford push` sends to this host, and has the witness as its second server. Yields a
        function that says whether it has moved there. In the end its totals must be exact."""
        def folded(host: int) -> int:
            return self.clients[host].status().simd_samples

        name, before = f"roaming.{time.monotonic_ns()}", {h: folded(h) for h in (host, WITNESS)}
        servers = ",".join(self.site.nodes[h].address for h in before)
        with Pusher(servers, name, "--format", "f64", "--retry", "30m", pause=0.05,
                    block=lambda number: (array("d", [number]) * RUN).tobytes()) as pusher:
            wait_until(lambda: folded(host) > before[host], "the roaming client's first samples")
            yield lambda: folded(WITNESS) > before[WITNESS]
            assert pusher.finish()["acknowledged"] == RUN * pusher.blocks
        self.wait_job(ALL)
        assert totals(self.site.nodes[WITNESS], name) == (RUN * pusher.blocks,
                                                          RUN * sum(range(pusher.blocks)))

    # ---- Looking ----

    def role(self, role: str) -> int:
        """The host that is now the "root", another "voter", or a "non-voter" but the witness."""
        def role_of(node: Any) -> str:
            return "root" if node.rank == 0 else "voter" if node.voter else "non-voter"

        return next(NAMES.index(node.name) for node in self.witness.status().tree
                    if node.present and role_of(node) == role and node.name != NAMES[WITNESS])

    def voters(self) -> list[int]:
        return [NAMES.index(node.name) for node in self.witness.status().tree if node.voter]

    def warnings(self) -> str:
        return "\n".join(self.witness.status().warnings)

    def gap_seconds(self) -> float:
        """The nodes' time that `window.covered` leaves out of the cluster's life."""
        coverage = self.witness.ask(fresh=True)
        return coverage.uncovered * len(ALL) * (coverage.to_unix_ms - coverage.from_unix_ms) / 1e3

    # ---- Judging ----

    def assert_no_complaint(self) -> None:
        complaints = [line for clients in self.clients for line in clients.complaints]
        assert not complaints, "\n".join(sorted(complaints)[:20])

    def assert_noticed(self, *bad: int, has_moved: Callable[[], bool] = lambda: True) -> None:
        """Call right after the fault. Within three intervals, each other node's answer has a bad
        host as late or absent, and the roaming client has moved on."""
        def names_one(host: int) -> bool:
            coverage = self.clients[host].ask()
            return bool({NAMES[each] for each in bad} & {*coverage.late, *coverage.absent})

        within(NOTICE_SECONDS, {"the client to move on": has_moved} | {
            f"{NAMES[host]} to name the bad host": partial(names_one, host)
            for host in others(*bad)})
        self.say("the answers name the bad host")

    def wait_job(self, hosts: Collection[int], late: Collection[int] = (), after: int = 0) -> int:
        """Waits until these hosts give fresh answers from one job, which have all others as absent.
        Returns its number, which is above `after`."""
        wanted = False, {NAMES[h] for h in others(*hosts)}, {NAMES[h] for h in late}, len(hosts)

        def found() -> int:
            self.assert_no_complaint()
            seen = [self.clients[host].coverage for host in hosts]
            if not all(c and (c.stale, {*c.absent}, {*c.late}, c.nodes_reporting) == wanted
                       for c in seen):
                return 0
            first, *rest = {job_number(coverage) for coverage in seen}
            return first if first > after and not rest else 0

        job = wait_until(found, f"a job of {list(hosts)}, with {list(late)} late",
                         self.rejoin_seconds)
        self.say(f"job {job} serves on {len(hosts)} hosts" + f", {len(late)} late" * bool(late))
        return job

    def hold(self, seconds: float, condition: Callable[[], object], what: str) -> None:
        """Lets a fault last, and asserts the condition all the while."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.assert_no_complaint()
            assert condition(), f"{what}: {[clients.coverage for clients in self.clients]}"
            time.sleep(0.1)

    def hold_job(self, seconds: float, job: int, hosts: Collection[int]) -> None:
        def works(coverage: Any) -> bool:
            return bool(coverage) and not coverage.stale and job_number(coverage) == job

        self.hold(seconds, lambda: all(works(self.clients[host].coverage) for host in hosts),
                  f"job {job} must go on giving fresh answers")

    def _wait_for(self, sent: Masks, host: int) -> Totals:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while missing := self.account.missing(sent, found := self.clients[host].totals()):
            assert time.monotonic() < deadline, f"{NAMES[host]} lacks the samples {missing}"
            time.sleep(0.1)
        return found

    def wait_counted(self, hosts: Collection[int]) -> None:
        """Waits until the cluster has all that these hosts were sent so far."""
        senders = [sender for host in hosts for sender in self.clients[host].senders]
        self._wait_for(self.account.sent(senders), WITNESS)

    def audit(self) -> Counter[str]:
        """Waits for a sound cluster, and holds every node to the account of all that was ever
        sent. Returns how many excused samples each sender has lost since the last audit."""
        self.wait_job(ALL)
        wait_until(lambda: len(self.voters()) == 3, "three voters")
        sent = self.account.begin_chapter()
        found = self._wait_for(sent, WITNESS)
        lost = self.account.close(sent, found)
        for clients in self.clients:
            own = clients.totals()
            assert all(own.get(name) == found.get(name) for name in map(str, sent)), clients.name
        with self.witness.connect() as client:
            for clients in self.clients:
                (gauge,) = wait_until(lambda: client.query(clients.gauge), clients.gauge)
                assert gauge["last"] == gauge["count"], f"{clients.name} has lost its gauge"
        epoch = self.witness.ask().epoch
        wait_until(lambda: all(c.watched_epoch >= epoch for c in self.clients), "the watches")
        self.assert_no_complaint()
        self.say(f"exact on {self.account.counted:,} samples"
                 + f", but for {dict(lost)}" * bool(lost))
        return lost


@contextmanager
def five_hosts(**settings: object) -> Iterator[Five]:
    """A cluster that serves, with the default settings but for these."""
    with deployment(*NAMES) as site:
        five = Five(site, **settings)
        for launcher in [five.boot(host) for host in ALL[1:]]:
            launcher.wait_ready()
        five.boot(0).wait_ready()
        try:
            for clients in five.clients:
                clients.start()
            five.audit()
            yield five
            five.assert_no_complaint()
        finally:
            for clients in five.clients:
                clients.stop()
            for disk in five.disks:
                disk.mend()
            for clients in five.clients:
                clients.join()
