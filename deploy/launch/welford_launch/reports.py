"""What a node, a launcher and a probe say about their host. Pure.

They may be of different releases. So a field keeps its meaning, and a new one needs a default.
"""

from dataclasses import dataclass, field
from typing import Any, Callable, TypeVar

TOPICS = ("ssh", "version", "config", "state", "ports", "node", "mpi", "filter", "launch")
NO_SERVICE = "the service does not run there"

T = TypeVar("T")


def from_json(kind: Callable[..., T], answer: dict[str, Any]) -> T:
    """Makes one of the classes below, from those of the fields that this release knows."""
    return kind(**{name: answer[name] for name in answer.keys() & vars(kind()).keys()})


@dataclass
class Status:
    """A node's answer on its socket."""

    version: str = ""
    tree_version: int = 0  # nodes share a job only if this is the same
    phase: str = "alone"  # starting, alone, joining, serving or stopping
    alone_seconds: float = 0
    cluster: str = ""  # empty if the node has never been in a cluster
    restored_unix_ms: int = 0  # when that cluster began, if it did so with a restore
    take_overs: int = 0  # these four are of the newest settlement that the node knows
    generation: int = 0
    voters: list[str] = field(default_factory=list)
    old_voters: list[str] = field(default_factory=list)  # while a change of voters is half done
    durable: bool = True
    head: str = ""  # of its current or last job
    epoch: int = 0
    reporting: int = 0
    expected: int = 0
    culprit: str = ""  # these four say how its last job ended
    cause: str = ""
    orderly: bool = False
    refused: bool = False
    tree_key: str = ""  # the fingerprint of its key for the next job, if it has one
    tree_key_error: str = ""  # why it cannot read that key
    signing_path: str = ""  # of its key for Open MPI's connections, unless it signs none
    trouble: str = ""  # with its own disk or store
    wants_new_job: bool = False  # a new job would change the voters
    awaited_disk: str = ""  # a voter whose store the start of this head's job waits for

    @property
    def in_job(self) -> bool:
        return self.phase in ("joining", "serving")

    @property
    def restore(self) -> tuple[int, str]:
        """Orders clusters by the restores that began them."""
        return self.restored_unix_ms, self.cluster

    @property
    def progress(self) -> str:
        """The epoch, as `welford` shows it."""
        restarts, rounds = divmod(self.epoch, 1 << 32)
        return f"epoch {rounds}" + f" ({restarts} restart{'s' * (restarts > 1)})" * bool(restarts)


@dataclass
class Service:
    """A launcher's answer on its socket."""

    node: str = ""
    socket: str = ""  # its node's. The name depends on the user's id, which differs between hosts
    scratch: str = ""  # a folder in memory for Open MPI's files, if the host has one
    values: dict[str, list[str]] = field(default_factory=dict)  # its settings
    node_error: str = ""  # why its node last failed, until the node runs again
    node_age_seconds: float = 0
    leading: bool = False  # it runs a job, or is about to start one
    cannot_launch: str = ""  # the reason
    bans: dict[str, float] = field(default_factory=dict)  # seconds left, by node
    addresses: list[str] = field(default_factory=list)  # all that its host has
    has_filter: bool = False  # a port filter must admit a host before Open MPI can reach it
    guarded: list[str] = field(default_factory=list)  # see admission.py
    unfiltered: str = ""  # why Open MPI's ports are open there
    untold: list[str] = field(default_factory=list)  # of the restore that began its cluster


@dataclass
class Findings:
    """A probe's answer. Every version of it has facts["version"]."""

    facts: dict[str, str] = field(default_factory=dict)  # these three by topic
    warnings: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)  # any keeps the host out of the job
    values: dict[str, list[str]] = field(default_factory=dict)  # its settings
    tree_version: int = 0  # of the installed release; 0.1.0 has none
    service: Service | None = None
    status: Status | None = None
    unused: bool = False  # the host has neither a running service nor a store
    outcome: str = ""  # of an order that the probe passed on

    @classmethod
    def from_json(cls, answer: dict[str, Any]) -> "Findings":
        findings = from_json(cls, answer)
        findings.service = from_json(Service, answer["service"]) if answer["service"] else None
        findings.status = from_json(Status, answer["status"]) if answer["status"] else None
        return findings

    @property
    def fault(self) -> str:
        """The first reason to leave the host out, if there is one."""
        return next((f"{topic}: {self.faults[topic]}" for topic in TOPICS if topic in self.faults),
                    "")
