"""Starts one job after another, until a signal says to stop."""

import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Sequence

from . import Refusal, settings
from .job import Job
from .policy import Policy
from .service import ERROR, INFO, WARNING, Notifier, log
from .settings import Host, Settings, Site
from .survey import require_head, survey
from .takeover import TakeOver
from .verdict import Findings

TICK_SECONDS = 0.25
LOOK_SECONDS = 5  # between probes of the hosts that are left out
ABORT_SECONDS = 2  # for a failed job to end by itself; mpirun may wait for a host that has gone
DRAIN_GRACE_SECONDS = 15  # beyond the stall timeout

Survey = dict[Host, Findings]


class Supervisor:
    def __init__(self, site: Site, first: Settings, take_over: TakeOver) -> None:
        self._site = site
        self._settings = first
        self._take_over = take_over
        self._policy = Policy()
        self._notifier = Notifier()
        self._background = ThreadPoolExecutor()
        self._head_findings = Findings()
        # The hosts that may have ended the last job. Any that cannot join the next job is blamed.
        self._suspects: Sequence[Host] = []
        self._last_warning: dict[str, str] = {}
        self._stopping = False

    def run(self) -> None:
        for number in signal.SIGUSR1, signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self._on_signal)
        hosts: list[Host] = []
        while not self._stopping:
            try:
                hosts = self._choose_hosts()
                pause = 0 if self._stopping else self._run_job(hosts)
            except (Refusal, OSError) as refusal:
                pause = self._policy.pause_after_failure()
                log(ERROR, f"{refusal}; trying again in {pause:g} s")
                self._notifier.status(f"Cannot start: {refusal}")
            self._sleep(pause)
        if hosts:
            self._sweep(hosts)
        log(INFO, "stopped")

    def _on_signal(self, *_: object) -> None:
        self._stopping = True
        self._notifier.send("STOPPING=1")

    def _sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self._stopping and time.monotonic() < end:
            self._notifier.beat(busy=False)
            time.sleep(TICK_SECONDS)

    def _say_once(self, subject: str, text: str) -> None:
        if text and self._last_warning.get(subject) != text:
            log(WARNING, text)
        self._last_warning[subject] = text

    def _sweep(self, hosts: Sequence[Host]) -> Survey:
        """Ends the ranks that earlier jobs left, and probes their hosts."""
        future = self._background.submit(survey, self._site, hosts, True)
        while not wait([future], TICK_SECONDS).done:
            self._notifier.beat(busy=False)
        return future.result()

    def _fit(self, found: Survey) -> list[Host]:
        fit = []
        for host, findings in found.items():
            fault, differs = findings.fault, findings.warnings.get("config", "")
            self._say_once(host.node, fault and f"{host.node} is left out: {fault}")
            self._say_once(f"{host.node} config", differs and f"{host.node}: {differs}")
            if not fault and not self._policy.ban_left(host.node, time.monotonic()):
                fit.append(host)
        return fit

    def _choose_hosts(self) -> list[Host]:
        self._settings = settings.read(self._site)
        require_head(self._settings)
        found = self._sweep(self._settings.hosts)
        for host, findings in found.items():
            if findings.rival:
                raise Refusal(f"another head runs this cluster: on {host.node}, {findings.rival}")
        self._head_findings = found[self._settings.head]
        if self._head_findings.fault:
            raise Refusal(f"the head cannot start: {self._head_findings.fault}")
        fit = self._fit(found)
        for host in self._suspects:
            if host not in fit:
                self._blame(host.node)
        self._suspects = []
        return fit

    def _run_job(self, hosts: list[Host]) -> float:
        """Returns how long to wait before the next job."""
        flags = self._take_over.flags(self._settings)
        log(INFO, f"starting on {len(hosts)} of {len(self._settings.hosts)} hosts"
            + "".join(f", with {flag}" for flag in flags))
        job = Job(self._site, hosts, flags, self._settings.stall_seconds)
        try:
            self._notifier.status(f"Starting on {len(hosts)} of {len(self._settings.hosts)} hosts")
            wanted = self._await_serving(job) and self._serve(job)
            self._end(job, drain=wanted)
        finally:
            status = job.close()
        return self._learn_from(job, status)

    def _follow(self, job: Job, busy: bool) -> bool:
        """Reads the job's output for up to one tick, and says whether the job still runs well."""
        before = time.monotonic()
        job.read(TICK_SECONDS)
        self._notifier.beat(busy)
        account, now = job.account, time.monotonic()
        if now - before > 10 * TICK_SECONDS:
            account.excuse(now)
        account.check_silence(now)
        return not account.ending and not job.has_ended()

    def _await_serving(self, job: Job) -> bool:
        while job.account.served_at is None:
            if not self._follow(job, busy=True) or self._stopping:
                return False
        self._take_over.spend()
        log(INFO, f"serving: {self._describe(job)}")
        self._notifier.status(self._describe(job))
        self._notifier.send("READY=1")
        return True

    def _describe(self, job: Job) -> str:
        account = job.account
        out = [host.node for host in self._settings.hosts if host not in job.hosts]
        return (f"{account.reporting}/{account.expected} nodes reporting, epoch {account.epoch}"
                + f"; left out: {', '.join(out)}" * bool(out))

    def _serve(self, job: Job) -> bool:
        """Returns True when it is time for a drain, and False if the job is ending by itself."""
        looking: Future[Survey] | None = None
        look_at = 0.0
        while self._follow(job, busy=False):
            self._notifier.status(self._describe(job))
            if self._stopping:
                return True
            if looking and looking.done():
                if self._take_in(self._fit(looking.result())):
                    return True
                looking, look_at = None, time.monotonic() + LOOK_SECONDS
            elif not looking and time.monotonic() >= look_at:
                looking = self._look_for_absent(job)
        return False

    def _look_for_absent(self, job: Job) -> Future[Survey] | None:
        now = time.monotonic()
        if len(job.hosts) == len(self._settings.hosts) or \
                not self._policy.may_take_in(job.account.served_at or now, now):
            return None
        absent = [host for host in self._settings.hosts
                  if host not in job.hosts and not self._policy.ban_left(host.node, now)]
        if not absent:
            return None
        return self._background.submit(survey, self._site, [job.hosts[0], *absent], False,
                                       self._head_findings)

    def _take_in(self, returned: list[Host]) -> bool:
        names = ", ".join(host.node for host in returned)
        if not self._settings.get("state-dir"):
            self._say_once(" returned", names and f"{names} can join, but only at the next start: "
                           "with no state-dir, a drain would lose the statistics")
            return False
        if returned:
            log(INFO, f"draining, to take in {names}")
            self._policy.took_in(time.monotonic())
            self._suspects = returned
        return bool(returned)

    def _end(self, job: Job, drain: bool) -> None:
        """Gives the job a while to end by itself. A job that never served has nothing to drain."""
        if drain:
            self._notifier.status("Draining")
            job.drain()
            end = time.monotonic() + self._settings.stall_seconds + DRAIN_GRACE_SECONDS
            while self._follow(job, busy=True) and time.monotonic() < end:
                continue
        end = time.monotonic() + ABORT_SECONDS * job.account.ending
        while not job.has_ended() and time.monotonic() < end:
            self._follow(job, busy=False)

    def _learn_from(self, job: Job, status: int) -> float:
        account, now = job.account, time.monotonic()
        if account.served_at is not None:
            self._policy.served(account.nodes, now - account.served_at)
        elif self._stopping:
            return 0
        # Open MPI 5 can exit with 0 after it has lost a host.
        if status == 0 and not account.cause and account.stages.get(account.nodes[0]) == "left":
            log(INFO, "the job has drained")
            return 0
        cause = account.cause or (f"it was killed by signal {-status}" if status < 0 else
                                  f"it exited with status {status}")
        log(ERROR, f"the job has ended: {cause}")
        self._notifier.status(f"Starting again after: {cause}")
        culprit = account.culprit()
        if culprit is None:
            self._suspects = job.hosts[1:]
        if culprit is None or culprit == account.nodes[0]:
            return self._policy.pause_after_failure()
        self._blame(culprit)
        return 0

    def _blame(self, node: str) -> None:
        if seconds := self._policy.blame(node, time.monotonic()):
            log(WARNING, f"{node} keeps ending the job, and is left out for {seconds:g} s")
