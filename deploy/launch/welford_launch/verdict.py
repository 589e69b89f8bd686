"""Compares what probes found on the hosts, and words the report of --check. Pure."""

from collections import Counter
from typing import Mapping, Sequence

from . import lineup
from .reports import TOPICS, Findings


def differences(theirs: dict[str, list[str]], own: dict[str, list[str]], me: str) -> list[str]:
    def show(values: dict[str, list[str]], key: str) -> str:
        return ", ".join(values.get(key, ["not set"]))

    return [f"{key} is {show(theirs, key)} here and {show(own, key)} on {me}"
            for key in sorted(theirs.keys() | own.keys())
            if key != "node" and theirs.get(key) != own.get(key)]


def compare(node: str, findings: Findings, me: str, own_values: dict[str, list[str]]) -> None:
    """Adds to `findings` how that host's settings differ from those of the host `me`."""
    if not findings.values:
        return
    notes = differences(findings.values, own_values, me)
    if findings.values.get("node", [node]) != [node]:
        notes.append(f"node is ignored: the hostfile names this host {node}")
    if notes:
        findings.warnings["config"] = "; ".join(notes)
    findings.facts["config"] = "valid" if node == me else f"as on {me}"


def _judge_versions(installed: Sequence[Findings]) -> None:
    counts = Counter(findings.tree_version for findings in installed)
    usual = max(installed, key=lambda each: (counts[each.tree_version], each.tree_version),
                default=Findings())
    for findings in installed:
        if findings.tree_version != usual.tree_version:
            findings.faults.setdefault("version", lineup.other_version(findings.facts["version"],
                                                                       usual.facts["version"]))


def _judge_keys(found: Mapping[str, Findings]) -> None:
    """Faults the hosts that lack the commonest tree key."""
    shown = lineup.statuses(found)
    keys = {node: (status.tree_key, bool(status.signing_path)) for node, status in shown.items()}
    counts = Counter(keys[node] for node, status in shown.items() if not status.tree_key_error)
    usual = max(shown, default="",
                key=lambda node: (not shown[node].tree_key_error, counts[keys[node]]))
    for node, status in shown.items():
        if fault := lineup.key_fault(status, shown[usual], usual):
            found[node].faults["config"] = fault


def judge_together(found: Mapping[str, Findings]) -> None:
    """Adds the faults that only the answers of all hosts show."""
    reached = [findings for findings in found.values() if findings.values]
    if all(findings.unused for findings in reached):  # a check before the first start
        for findings in reached:
            del findings.faults["node"]
            findings.facts["node"] = "not started yet"
    cluster = lineup.commonest_cluster(lineup.statuses(found).values())
    _judge_versions([findings for findings in found.values() if findings.tree_version])
    for node, status in lineup.statuses(found).items():
        if status.cluster not in ("", cluster):
            found[node].faults["state"] = lineup.foreign(status, cluster)
        if status.refused:
            found[node].faults.setdefault("node", f"its last job was refused: {status.cause}")
    _judge_keys(found)
    leaders = {node: findings.service for node, findings in found.items()
               if findings.service and findings.service.leading}
    for head, service in leaders.items():
        for node in service.bans.keys() & found.keys():
            found[node].faults.setdefault(
                "node", f"it kept ending the job, so {head} leaves it out for "
                        f"{service.bans[node]:.0f} s more")
    heads = [node for node, status in lineup.statuses(found).items()
             if node in leaders and status.phase == "serving" and status.cluster == cluster]
    for head in heads if len(heads) > 1 else ():
        found[head].faults["node"] = (f"TWO JOBS run this cluster, under {' and '.join(heads)}. "
                                      "systemctl status welford there says what to do")


def table(node: str, findings: Findings) -> list[str]:
    """The lines of --check for one host."""
    lines = [node]
    for topic in TOPICS:
        warning = "differs" if topic in ("version", "config") else "no"
        for mark, texts in ("FAILED", findings.faults), (warning, findings.warnings), \
                ("ok", findings.facts):
            if topic in texts:
                lines.append(f"  {topic:8} {mark:8} {texts[topic]}")
                break
    return lines


def summary(found: Mapping[str, Findings]) -> list[str]:
    """The last lines of --check."""
    statuses = lineup.statuses(found).values()
    newest = lineup.newest(statuses, lineup.commonest_cluster(statuses))
    able = [node for node, findings in found.items() if "launch" in findings.facts]
    fit = sum(not findings.fault for findings in found.values())
    return [f"voters: {', '.join(newest.voters) if newest else 'none known'}",
            f"can launch: {', '.join(able) or 'none'}", f"{fit} of {len(found)} hosts can run"]
