"""What can befall one host of five, each as a timeline from a sound cluster to a sound cluster.

All the while, the clients of steady.py hold every healthy node to its duties. Each timeline ends
with an audit, in which only the datagrams sent to a node that was down may be missing, unless the
timeline destroys or abandons a store.
"""

import shutil
import signal
import time
from contextlib import ExitStack

from five_hosts import ALL, INTERVAL_SECONDS, NAMES, WITNESS, Five, job_number, others, signal_all
from harness import wait_until
from steady import NEED_A_DISK

SLOW_SYNC_SECONDS = 6
TURN_SECONDS = 6  # how long a voter waits for the one before it to launch


def reboot(five: Five, role: str) -> None:
    host, gap_before = five.role(role), five.gap_seconds()
    with five.roaming_client(host) as has_moved, five.down(host):
        earliest = time.monotonic()
        five.power_off(host)
        off = time.monotonic()
        five.assert_noticed(host, has_moved=has_moved)
        five.wait_job(others(host))
        five.wait_counted(others(host))
        assert five.witness.ask().uncovered > 0
        assert (f"the voter {NAMES[host]} is lost" in five.warnings()) == (role != "non-voter")
        on = time.monotonic()
        five.boot(host).wait_ready()
        latest = time.monotonic()
    five.audit()
    assert five.role("root") != host
    # The gap begins with the last round that the node was in.
    gap = five.gap_seconds() - gap_before
    assert on - off - INTERVAL_SECONDS < gap < 1.2 * (latest - earliest) + 3 * INTERVAL_SECONDS


def restart_services(five: Five) -> None:
    """One host after another, as for an upgrade. It also clears the launchers' strikes."""
    for host in others(WITNESS):
        with five.down(host):
            job = five.wait_job(ALL)
            five.site.launchers[host].stop()
            five.boot(host)
        five.wait_job(ALL, after=job)
    five.audit()


def _fill(five: Five, host: int) -> None:
    """A store has room in its own files for a while."""
    def has_failed() -> bool:
        five.disks[host].fill()
        return "full" in five.clients[host].status().store.error

    wait_until(has_failed, "a write to fail")


def bad_disk(five: Five, role: str, trouble: str, seconds: float = 14) -> None:
    """The disk is "full", "slow" or "hung": in one job, for `seconds`, and at the next one's start.
    Its node still answers, and keeps its datagrams."""
    host, gap_before, job = five.role(role), five.gap_seconds(), five.wait_job(ALL)
    disk, clients = five.disks[host], five.clients[host]
    with five.roaming_client(host) as has_moved, clients.excused(*NEED_A_DISK):
        five.say(f"the disk of {NAMES[host]} is {trouble}")
        {"full": lambda: _fill(five, host), "slow": lambda: disk.delay(SLOW_SYNC_SECONDS),
         "hung": disk.delay}[trouble]()
        five.assert_noticed(host, has_moved=has_moved)
        wait_until(lambda: clients.health() == 503, "/healthz to fail")
        five.wait_counted(others(host))
        five.hold_job(seconds, job, others(host))
        five.end_job()
        five.wait_job(ALL, late=[host], after=job)
        five.wait_counted(others(host))
        disk.mend()
    assert not five.audit()
    assert five.gap_seconds() - gap_before < INTERVAL_SECONDS


def reboot_on_a_full_disk(five: Five, role: str) -> None:
    host = five.role(role)
    with five.down(host):
        _fill(five, host)
        five.power_off(host)
        five.disks[host].fill()
        job = five.wait_job(others(host))
        five.boot(host).wait_ready()
        job = five.wait_job(ALL, late=[host], after=job)
        assert five.clients[host].health() == 503
        assert "FAILED" in five.site.run("--check", host=five.role("root"), status=1)
        five.wait_counted(others(host))
        five.hold_job(5, job, others(host))
        five.disks[host].mend()
    five.audit()


def damaged_store(five: Five, role: str) -> None:
    """The host is cut off first, so its store is the only one to hold some samples."""
    host, gap_before = five.role(role), five.gap_seconds()
    store = five.disks[host].store
    cut = time.monotonic()
    five.hosts[host].set_connected(False)
    job = five.wait_job(others(host))
    with five.down(host):
        five.power_off(host)
        with (store / "store.db").open("r+b") as file:
            file.write(b"not a store" * 1000)
        launcher = five.boot(host)
        launcher.wait_status("is damaged")
        five.hold_job(10, job, others(host))
        assert launcher.log.count("the node has failed") >= 3
        launcher.stop()
        launcher = five.boot(host)
        launcher.wait_status("Move that folder out of the state folder")
        five.hold_job(5, job, others(host))
        five.wait_counted(others(host))
        five.account.excuse(five.clients[host].senders)
        moved = time.monotonic()
        shutil.rmtree(store)
    lost = five.audit()
    assert lost.keys() == set(five.clients[host].senders)
    assert five.gap_seconds() - gap_before > moved - cut - INTERVAL_SECONDS
    five.say(five.warnings())
    assert f"the voter {NAMES[host]}" not in five.warnings()


def take_over(five: Five, power_cut: bool) -> None:
    """A voter is away while the cluster goes on. It comes back to find the other two gone, and
    takes over. Then they return. The hosts that are no voters have the newest state in memory,
    unless there is a `power_cut`, which leaves it only in the stores that are abandoned."""
    away = five.role("voter")
    newer = [voter for voter in five.voters() if voter != away]
    rest = others(away, *newer)
    with ExitStack() as until_they_return:
        with five.down(away, *rest * power_cut):
            five.power_off(away)
            job = five.wait_job(others(away))
            five.wait_counted(others(away))
            five.hold_job(3 * INTERVAL_SECONDS, job, others(away))
            five.wait_counted(others(away))  # so the journals have let go of the first of these
            until_they_return.enter_context(five.down(*newer))
            for host in newer + rest * power_cut:
                five.power_off(host)
                five.account.excuse(five.clients[host].senders * power_cut)
            for host in rest * power_cut:
                five.boot(host).wait_ready()
            five.boot(away).wait_status("welford-launch --take-over on this host")
        five.hold(2, lambda: five.witness.coverage.stale, "a minority must not form a job")

        if power_cut:
            assert "--accept-loss" in five.site.run("--take-over", host=away, status=1)
        five.say(five.site.run("--take-over", *["--accept-loss"] * power_cut, host=away))
        five.wait_job(others(*newer))
        five.wait_counted(others(*newer))
        assert "took over without" in five.warnings()
        for host in newer:
            five.boot(host)
    lost = five.audit()
    five.say(five.warnings())
    losers = {sender.partition(".")[0] for sender in lost if not sender.endswith("udp")}
    assert losers == {NAMES[host] for host in others(away) if power_cut}
    reports = [line for line in five.warnings().splitlines() if line.startswith("lost: ")]
    assert all(any(name in report for report in reports) for name in losers), reports


def hang(five: Five, role: str) -> None:
    """Every process of the host stops, while its kernel still accepts connections."""
    host, gap_before = five.role(role), five.gap_seconds()
    with five.roaming_client(host) as has_moved, five.down(host):
        five.say(f"{NAMES[host]} hangs")
        signal_all(five.hosts[host], signal.SIGSTOP)
        stopped = time.monotonic()
        five.assert_noticed(host, has_moved=has_moved)
        job = five.wait_job(others(host))
        five.wait_counted(others(host))
        five.hold_job(8, job, others(host))
        signal_all(five.hosts[host], signal.SIGCONT)
        seconds = time.monotonic() - stopped
    five.audit()
    assert abs(five.gap_seconds() - gap_before - seconds) < INTERVAL_SECONDS


def two_bad_voters(five: Five) -> None:
    """One voter is lost while another's disk hangs, which no majority can bear."""
    head = five.role("root")
    hung, lost = (voter for voter in five.voters() if voter != head)
    launcher = five.site.launchers[head]
    with five.down(hung, lost):
        five.disks[hung].delay()
        five.wait_job(ALL, late=[hung])
        five.power_off(lost)
        launcher.wait_status(f"the start waits for the disk of {NAMES[hung]}")
        five.power_off(hung)
        launcher.wait_status("welford-launch --take-over on this host")
        five.site.run("--take-over", host=head)
        five.wait_counted(others(hung, lost))
        five.disks[hung].mend()
        for host in hung, lost:
            five.boot(host)
    assert all(sender.endswith("udp") for sender in five.audit())


def flap(five: Five, role: str) -> None:
    """The host's link fails whenever it has joined, until the head leaves it out for a while. Its
    node is healthy throughout."""
    host = five.role(role)
    head = five.site.launchers[five.role("root")]
    ban = f"{NAMES[host]} keeps ending the job"
    bans = head.log.count(ban)
    for _ in range(3):
        five.wait_job(ALL)
        five.say(f"the link of {NAMES[host]} fails")
        five.hosts[host].set_connected(False)
        five.assert_noticed(host)
        job = five.wait_job(others(host))
        five.hosts[host].set_connected(True)
        if head.log.count(ban) > bans:
            break
    assert head.log.count(ban) > bans
    five.hold_job(10, job, others(host))
    assert not five.audit()


def partition(five: Five) -> None:
    """The head and a host that is no voter are on the smaller side. All five nodes are healthy."""
    few, gap_before = [five.role("root"), five.role("non-voter")], five.gap_seconds()
    old_job = five.wait_job(ALL)

    def few_have_no_job() -> bool:
        seen = [five.clients[host].ask() for host in few]
        return all(coverage.stale and job_number(coverage) == old_job for coverage in seen)

    with five.roaming_client(few[0]) as has_moved:
        five.say(f"{[NAMES[host] for host in few]} are set apart")
        for host in few:
            five.hosts[host].set_apart()
        five.assert_noticed(*few, has_moved=has_moved)
        job = five.wait_job(others(*few))
        five.wait_counted(others(*few))
        five.site.launchers[few[0]].wait_status("a job needs a majority of the voters")
        five.hold(2 * TURN_SECONDS, few_have_no_job, "a minority must not form a job")
        assert five.wait_job(others(*few)) == job
        for host in few:
            five.hosts[host].set_connected(True)
    assert not five.audit()
    assert five.gap_seconds() - gap_before < INTERVAL_SECONDS
