"""What a probe found on a host, and whether that host can join the head's job. Pure."""

from dataclasses import dataclass, field

TOPICS = ("ssh", "version", "config", "state", "ports")


@dataclass
class Findings:
    facts: dict[str, str] = field(default_factory=dict)  # these three by topic
    warnings: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # any keeps the host out of the job
    values: dict[str, list[str]] = field(default_factory=dict)  # its settings
    running: bool = False  # the host runs a rank that this head started
    rival: str = ""  # describes a rank on the host that another head started

    @property
    def fault(self) -> str:
        """The first reason to leave the host out, if there is one."""
        return next((f"{topic}: {self.faults[topic]}" for topic in TOPICS if topic in self.faults),
                    "")


def differences(own: dict[str, list[str]], head: dict[str, list[str]]) -> list[str]:
    def show(values: dict[str, list[str]], key: str) -> str:
        return ", ".join(values.get(key, ["not set"]))

    return [f"{key} is {show(own, key)} here and {show(head, key)} on the head"
            for key in sorted(own.keys() | head.keys())
            if key != "node" and own.get(key) != head.get(key)]


def judge(node: str, findings: Findings, head: Findings) -> None:
    """Adds to `findings` what only a comparison with the head shows."""
    version, wanted = findings.facts.get("version"), head.facts.get("version")
    if version and wanted and version != wanted:
        findings.faults["version"] = f"{version} here and {wanted} on the head"
    if findings.rival:
        findings.faults["ports"] = findings.rival
    if not findings.values or not head.values:
        return
    if "state-dir" in findings.values and "state-dir" not in head.values:
        findings.faults["state"] = "it has a state-dir, so the head needs one too"
    notes = differences(findings.values, head.values)
    if findings.values.get("node", [node]) != [node]:
        notes.append(f"node is ignored: the hostfile names this host {node}")
    if notes:
        findings.warnings["config"] = "; ".join(notes)
    findings.facts["config"] = "valid" if findings is head else "as on the head"


def table(node: str, findings: Findings) -> list[str]:
    """The lines of --check for one host."""
    lines = [node]
    for topic in TOPICS:
        for mark, texts in ("FAILED", findings.faults), ("differs", findings.warnings), \
                ("ok", findings.facts):
            if topic in texts:
                lines.append(f"  {topic:8} {mark:8} {texts[topic]}")
                break
    return lines
