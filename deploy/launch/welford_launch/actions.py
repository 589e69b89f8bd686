"""The operator's commands that reach other hosts: --check, --stop-cluster and --replace-voter."""

from contextlib import suppress
from typing import Collection

from . import Refusal, lineup, sockets, verdict
from .probe import ORDER_SECONDS, RECHECK_SECONDS
from .reports import NO_SERVICE
from .service import printable
from .survey import PROBE_SECONDS, Surveyor

EXAMINE_SECONDS = RECHECK_SECONDS + PROBE_SECONDS
STOP_SECONDS = 70


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n")


async def check(surveyor: Surveyor) -> int:
    # Without the service this host has no port filter, and the others' must not admit it.
    runs_here = False
    with suppress(Refusal):  # the report says why
        runs_here = bool(sockets.ask_launcher(surveyor.site, "report"))
    found = await surveyor.survey(
        surveyor.settings.listed, "examine", seconds=EXAMINE_SECONDS,
        to_rehearse=lambda _, findings: runs_here or "filter" not in findings.facts)
    verdict.judge_together(found)
    for node, findings in found.items():
        say(*verdict.table(node, findings))
    say(*verdict.summary(found))
    return int(any(findings.fault for findings in found.values()))


async def stop_hosts(surveyor: Surveyor, nodes: Collection[str]) -> dict[str, str]:
    """Drains the hosts and waits for their services to end. Returns what went wrong, by host."""
    found = await surveyor.survey(nodes, "stop", seconds=STOP_SECONDS)
    return {node: findings.fault for node, findings in found.items()
            if findings.fault and findings.faults.get("node") != NO_SERVICE}


async def stop_cluster(surveyor: Surveyor) -> int:
    listed = surveyor.settings.listed
    before = await surveyor.survey(listed, "look")
    troubles = {node: findings.fault for node, findings in before.items()
                if "ssh" in findings.faults}
    troubles |= await stop_hosts(surveyor, set(listed) - troubles.keys())
    for node, findings in before.items():
        if node in troubles:
            say(f"{node}: FAILED, and may still run: {troubles[node]}")
        elif findings.status and findings.status.phase == "serving":
            say(f"{node}: drained and stopped")
        elif findings.service:
            say(f"{node}: stopped. It was in no job, so only its own store has its last samples")
        else:
            say(f"{node}: its service was not running")
    say(f"{len(listed) - len(troubles)} of {len(listed)} hosts are stopped")
    return int(bool(troubles))


async def replace_voter(surveyor: Surveyor, voter: str) -> str:
    """Passes the order to the head, and returns the outcome."""
    hosts = {host.node: host for host in surveyor.settings.hosts}
    own = await surveyor.probe(hosts[surveyor.me], "look")
    if not own.status:
        raise Refusal(f"{own.fault}. Run this on a voter whose service runs")
    if voter not in own.status.voters:
        raise Refusal(f"{voter} is not a voter. The voters are "
                      f"{', '.join(own.status.voters) or 'not chosen yet'}")
    if own.status.phase != "serving":
        raise Refusal("this host is in no job, and only a working job can change its voters. If "
                      "most of the voters are lost for good, use --take-over")
    head = own.status.head
    if head not in hosts:
        raise Refusal(f"the hostfile does not list the head, {head}")
    # The operator may only just have given a candidate its key.
    candidates = set(surveyor.settings.listed[:lineup.CANDIDATES]) - set(own.status.voters)
    found = await surveyor.survey(candidates, "recheck", seconds=EXAMINE_SECONDS)
    if not any("launch" in findings.facts for findings in found.values()):
        raise Refusal(f"{voter} is still a voter, as no other host can launch. Add a host, or see "
                      "what welford-launch --check says of the others")
    answer = await surveyor.probe(hosts[head], f"replace-voter {voter}",
                                  ORDER_SECONDS + PROBE_SECONDS)
    if not answer.outcome:
        raise Refusal(answer.faults.get("node") or f"cannot ask the head, {head}: {answer.fault}")
    return answer.outcome
