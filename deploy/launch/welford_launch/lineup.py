"""Which host launches when, and with which others. Pure.

The root's plan enforces that a job has a majority of the voters. The rules here only spare the
nodes a hopeless try, and keep two launchers from trying at once.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Collection, Iterable, Mapping, Sequence

from .reports import Findings, Status

VOTERS = 3
# Only so many hosts try their ssh to the voters, since sshd drops logins beyond ten at once.
CANDIDATES = 8
TURN_SECONDS = 6.0


@dataclass
class Lineup:
    hosts: list[str] = field(default_factory=list)  # the head first, then as they are listed
    left_out: dict[str, str] = field(default_factory=dict)  # the reasons
    voters: list[str] = field(default_factory=list)  # by the newest settlement that a host showed
    obstacle: str = ""  # why there can be no job now
    other_head: str = ""  # the host that is the obstacle, because it runs or starts a job


def electorate(status: Status, listed: Sequence[str]) -> list[str]:
    """The hosts that launch, as far as this node knows."""
    return list(dict.fromkeys(status.voters + status.old_voters)) or list(listed[:VOTERS])


def place(me: str, status: Status, listed: Sequence[str], crashed: bool) -> int | None:
    """How many turns this host waits before it launches, or None if it does not launch.

    The last head goes first. If its fault ended the last job, the second voter does not wait for
    it. The third keeps its place, as the second may not have learnt who was at fault."""
    order = sorted(electorate(status, listed), key=lambda node: node != status.head)
    if me not in order:
        return None
    if (crashed or status.trouble) and len(order) > 1:
        return len(order)
    return 0 if order[:2] == [status.culprit, me] else order.index(me)


def statuses(found: Mapping[str, Findings]) -> dict[str, Status]:
    return {node: findings.status for node, findings in found.items() if findings.status}


def commonest_cluster(shown: Iterable[Status]) -> str:
    """The cluster that a new host belongs to. Of equally common ones, it is the first shown."""
    counts = Counter(status.cluster for status in shown if status.cluster)
    return counts.most_common(1)[0][0] if counts else ""


def newest(shown: Iterable[Status], cluster: str) -> Status | None:
    own = [status for status in shown if cluster and status.cluster == cluster]
    return max(own, key=lambda status: (status.take_overs, status.generation)) if own else None


def has_majority(voters: Collection[str], present: Collection[str]) -> bool:
    return not voters or 2 * sum(voter in present for voter in voters) > len(voters)


def foreign(status: Status, cluster: str) -> str:
    cure = ("stop its service, move its store out of the state folder, and start the service"
            if status.durable else "restart its service")
    return (f"it belongs to another cluster, {status.cluster} and not {cluster}. To give up what "
            f"it holds and let it join, {cure}")


def other_version(release: str, usual: str) -> str:
    return (f"its release, {release}, cannot share a job with {usual}. Both take "
            "samples, which count once the older hosts are upgraded")


def key_fault(status: Status, other: Status, whose: str) -> str:
    """Why the node with `status` and the one with `other` would not accept each other's keys."""
    if status.tree_key_error:
        return status.tree_key_error
    if other.tree_key_error:
        return f"{whose} cannot read its own tree key"
    if status.tree_key != other.tree_key:
        return (f"the tree keys differ: it has {status.tree_key or 'none'}, and {whose} has "
                f"{other.tree_key or 'none'}")
    if bool(status.signing_path) != bool(other.signing_path):
        return ("WELFORD_MPI_SIGNING is off " + (f"on {whose}, but not there" if status.signing_path
                                                 else f"there, but not on {whose}"))
    return ""


def awaiting(voter: str) -> str:
    return (f"the start waits for the disk of {voter}. Mend it, or bring another voter back. If "
            f"that cannot be done, stop the service on {voter}, and run welford-launch --take-over "
            "on another host")


def objection(findings: Findings, own: Status, cluster: str, commonest: str) -> str:
    """Why a host cannot join a job of `cluster` whose root has the status `own`, if it cannot."""
    status = findings.status
    if findings.fault or not status:
        return findings.fault
    if status.tree_version != own.tree_version:
        return other_version(status.version, own.version)
    if status.cluster not in ("", cluster):
        return foreign(status, cluster)
    if not status.cluster and cluster != commonest:
        return f"it is new, and most hosts belong to another cluster, {commonest}"
    if status.durable and not own.durable:
        return "it has a state-dir, so the head needs one too"
    if fault := key_fault(status, own, "the head"):
        return fault
    if status.phase != "alone":
        return "its node is " + ("in another job" if status.in_job else status.phase)
    return ""


def line_up(me: str, listed: Sequence[str], found: Mapping[str, Findings],
            banned: Collection[str], take_over: bool) -> Lineup:
    """The job that `me` can start. `found` has the hosts that have answered so far, as listed."""
    shown = statuses(found)
    if me not in shown:
        return Lineup(obstacle=found[me].fault if me in found else "this host has not answered")
    for node, status in shown.items():
        service = found[node].service
        if service and me in service.untold and status.restore > shown[me].restore:
            return Lineup(obstacle=f"a backup was restored, and {node} is about to have this host "
                                   "follow")
    commonest = commonest_cluster(shown.values())
    cluster = shown[me].cluster or commonest
    reasons = {node: objection(findings, shown[me], cluster, commonest)
               for node, findings in found.items()}
    free = sorted((node for node in found if not reasons[node]), key=lambda node: node != me)
    settled = newest(shown.values(), cluster)
    lineup = Lineup(left_out={node: reason for node, reason in reasons.items() if reason},
                    voters=electorate(settled or shown[me], listed))
    for node, status in shown.items():
        service = found[node].service
        # A host that has missed a take-over will give way as soon as it has heard this one.
        is_behind = status.take_overs < shown[me].take_overs and not status.in_job
        is_rival = service and service.leading and status.tree_version == shown[me].tree_version
        if node != me and status.cluster in ("", cluster) and not is_behind and (
                is_rival or take_over and status.phase == "serving"):
            lineup.other_head = status.head if status.phase == "serving" else node
            lineup.obstacle = f"{lineup.other_head} leads the cluster"
            return lineup

    unfit = {node: reasons[node] for node, status in shown.items()
             if status.cluster == cluster and (status.tree_version != shown[me].tree_version or
                                               key_fault(status, shown[me], me))}

    def against(hosts: Sequence[str]) -> str:
        if reasons[me]:
            return reasons[me]
        if cluster and not any(shown[node].cluster for node in hosts):
            return "no host that has the cluster's state is free"
        if take_over:
            return ""
        return (_against_going_on(me, settled, hosts, unfit) if settled else
                against_founding(me, listed, hosts))

    lineup.hosts = [node for node in free if node == me or node not in banned]
    if against(lineup.hosts):  # a banned voter is better than no job
        lineup.hosts = [node for node in free if node in lineup.hosts or node in lineup.voters]
    lineup.obstacle = against(lineup.hosts)
    return lineup


def _against_going_on(me: str, settled: Status, hosts: Sequence[str],
                      unfit: Mapping[str, str]) -> str:
    """`unfit` has the reasons of hosts that run, but with another release or key."""
    for voters in settled.voters, settled.old_voters:
        if not has_majority(voters, hosts):
            missing = ", ".join(voter for voter in voters if voter not in hosts)
            advice = next((f"{voter} runs, but {unfit[voter]}" for voter in voters
                           if voter in unfit), "Bring a voter back. If they are lost for good, "
                                               "run welford-launch --take-over on this host")
            return (f"a job needs a majority of the voters ({', '.join(voters)}), and lacks "
                    f"{missing}. {advice}")
    if me not in settled.voters + settled.old_voters:
        return f"only the voters launch: {', '.join(settled.voters)}"
    return ""


def against_founding(me: str, listed: Sequence[str], hosts: Sequence[str]) -> str:
    if me != listed[0]:
        return f"only the first listed host, {listed[0]}, founds a cluster"
    if len(listed) >= VOTERS and not has_majority(listed[:VOTERS], hosts):
        return f"a new cluster needs {listed[1]} or {listed[2]} too. Start the service there"
    return ""


def peers_to_try(me: str, status: Status, listed: Sequence[str]) -> list[str] | None:
    """The voters, and the hosts that would fill their number. None if `me` is no candidate."""
    voters = electorate(status, listed)
    if me not in [*voters, *listed[:CANDIDATES]]:
        return None
    first = list(dict.fromkeys([*voters, *listed]))[:max(len(voters), VOTERS)]
    return [node for node in first if node != me and node in listed]


def is_denial(ssh_error: str) -> bool:
    """Whether the host is up, and ssh lacks a key for it."""
    return "Permission denied" in ssh_error or "Host key verification failed" in ssh_error


def against_launching(me: str, status: Status, listed: Sequence[str],
                      ssh_errors: Mapping[str, str]) -> str:
    """Why this host cannot launch, given how its ssh to each peer went. A peer that is down does
    not count against it while a majority is left, since that is when a launcher is needed."""
    failed = {node: error for node, error in ssh_errors.items() if error}
    denied = [node for node, error in failed.items() if is_denial(error)]
    voters = status.voters or listed[:VOTERS if len(listed) >= VOTERS else 1]
    if not denied and has_majority(voters, {me, *ssh_errors} - failed.keys()):
        return ""
    return next((f"ssh to {node}: {failed[node]}" for node in denied or failed),
                "the hostfile lacks most of the voters")
