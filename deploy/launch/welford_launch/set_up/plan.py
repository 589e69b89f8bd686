"""Decides, from what the hosts hold, what each one is to get. Pure.

The operator's host is the source of the config, the tokens and the keys. A key that it lacks is
taken from the other hosts, and is made only if the cluster cannot have one.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Callable, Collection, Mapping, Protocol, Sequence

from .. import Refusal
from ..lineup import CANDIDATES
from ..reports import Status
from ..settings import Host
from .layout import (AUTHORIZED_KEYS, FOR_A_CLUSTER, FOR_TLS, KNOWN_HOSTS, ROLES, SSH_KEY, Layout,
                     completed, given)

HERE = "this host"  # the name of the operator's host, if the hostfile does not list it
USER = "welford"
PUSHERS = "welford-push"  # the group that may read the push token
RENEW_DAYS = 30
MOST_NAMED = 4
CERTIFICATES = "certificates"  # what --renew takes, besides a role
REPLACED = "# replaced"
ACCESS_KEYS = (*FOR_TLS, "statsd", "trusted-network")
SHIPPED_KEYS = {"state-dir", "sample-host"}  # a config with only these is not worth keeping
JOINING_KEYS = ("tree-key", "cluster")  # nodes that differ in these cannot share a job


@dataclass
class Certificate:
    is_ours: bool  # the authority on the operator's host has signed it
    days_left: float
    names: list[str]


@dataclass
class Facts:
    """What a host holds. The defaults describe a bare host."""

    installed: bool = False
    version: str = ""  # of the Debian package
    files: dict[str, str] = field(default_factory=dict)  # by path; a private key's text is empty
    world_readable: list[str] = field(default_factory=list)
    host_keys: list[str] = field(default_factory=list)  # of its sshd
    names: list[str] = field(default_factory=list)  # and addresses
    signing_request: str = ""  # for the TLS key that it has
    certificate: Certificate | None = None
    has_store: bool = False
    state: str = "inactive"  # of the service
    enabled: bool = False
    config_in_force: str | None = None  # None if the file changed after the service had read it
    reload_is_due: bool = False
    status: Status = field(default_factory=Status)

    @property
    def runs(self) -> bool:
        return self.state in ("active", "reloading", "activating")

    @property
    def serves(self) -> bool:
        return self.status.phase == "serving"


@dataclass(frozen=True)
class File:
    path: str
    text: str = field(repr=False)
    mode: int = 0o644
    owner: str | int = "root"
    group: str = "root"
    replaces: bool = True  # a key does not, even if one has appeared since the look


@dataclass
class Steps:
    """What one host needs."""

    files: list[File] = field(default_factory=list)
    certify: list[str] = field(default_factory=list)  # the names of a certificate to issue
    reload: bool = False
    # Clients get a new token only once every node takes it.
    late_files: list[File] = field(default_factory=list)
    enable: bool = False
    start: bool = False
    restart: bool = False  # together with other hosts
    restart_in_turn: bool = False


@dataclass(frozen=True)
class Order:
    """What the operator has asked for."""

    layout: Layout
    hostfile: str  # its text
    hosts: Sequence[Host]
    me: str
    operator: int  # the user's id
    tls: bool = False
    renew: Collection[str] = ()


@dataclass
class Plan:
    config: str = ""
    steps: dict[str, Steps] = field(default_factory=dict)  # the operator's host is first
    faults: dict[str, str] = field(default_factory=dict)  # of the hosts that are left alone
    notes: list[str] = field(default_factory=list)
    authority: tuple[str, str] | None = field(default=None, repr=False)  # its key and certificate


class Maker(Protocol):
    def token(self) -> str: ...
    def ssh_key(self) -> str: ...
    def public_ssh_key(self, key: str) -> str: ...
    def authority(self) -> tuple[str, str]: ...


def check_hosts(hosts: Sequence[Host]) -> None:
    for host in hosts:
        if host.login not in (host.address, f"{USER}@{host.address}"):
            raise Refusal(f"the hostfile has {host.login}, but the service logs in as {USER}. "
                          f"List it as {host.address}, and give your own user with --login or in "
                          "~/.ssh/config")
        if host.is_loopback and len(hosts) > 1:
            raise Refusal(f"the hostfile has {host.address}, which is another host on each host. "
                          "List it by its name")


def some(nodes: Sequence[str]) -> str:
    if len(nodes) <= MOST_NAMED:
        return ", ".join(nodes)
    return f"{', '.join(nodes[:MOST_NAMED - 1])} and {len(nodes) - MOST_NAMED + 1} more"


def in_turn(nodes: Collection[str], found: Mapping[str, Facts]) -> list[str]:
    """The order of restarts. A change that fails then costs a voter only if all hosts are voters.
    The head is last, so that the cluster changes its head only once."""
    return sorted(nodes, key=lambda node: (found[node].status.head == node,
                                           node in found[node].status.voters))


def broken_by(has_change: Callable[[Facts], bool], found: Mapping[str, Facts]) -> list[str]:
    """The hosts whose nodes are down with a change, unless some node runs with it."""
    changed = {node: facts for node, facts in found.items() if facts.runs and has_change(facts)}
    return [] if any(facts.status.version for facts in changed.values()) else list(changed)


def known_as(host: Host) -> str:
    address = host.address.lower()
    return address if host.port in (None, "22") else f"[{address}]:{host.port}"


def with_lines(text: str, lines: Sequence[str], outdated: Callable[[str], bool]) -> str:
    kept = [line for line in text.splitlines() if line in lines or not outdated(line)]
    return "".join(f"{line}\n" for line in dict.fromkeys([*kept, *lines]))


class Planner:
    def __init__(self, order: Order, found: Mapping[str, Facts], maker: Maker) -> None:
        """`found` has the operator's host, and the listed hosts that were reached."""
        self._order, self._layout, self._found, self._maker = order, order.layout, found, maker
        self._own = found[order.me]
        self._listed = {host.node: host for host in order.hosts}
        self._plan = Plan()
        self._everywhere: list[File] = []
        self._only_here: list[File] = []
        self._late: list[File] = []
        self._ending: list[str] = []  # hosts whose certificate is due, and cannot be renewed here

    def plan(self) -> Plan:
        self._check_source()
        self._choose_config()
        self._settings = given(self._plan.config)
        self._choose_keys()
        if "tls-cert" in self._settings:
            self._choose_authority()
        elif CERTIFICATES in self._order.renew:
            raise Refusal("the config has no tls-cert, so there is no certificate to renew")
        if "tokens" in self._settings:
            self._choose_tokens()
        elif set(self._order.renew) & set(ROLES):
            raise Refusal("the config has no tokens, so there is no token to renew")
        for node in self._found:
            if fault := self._conflict(node):
                self._plan.faults[node] = fault
        self._learn_host_keys()
        for node in dict.fromkeys([self._order.me, *self._found]):
            if node not in self._plan.faults:
                self._plan.steps[node] = self._steps(node)
        if self._order.me in self._plan.faults:
            raise Refusal(f"{self._order.me}: {self._plan.faults[self._order.me]}")
        self._choose_restarts()
        if self._ending:
            self._plan.notes.append(
                f"This host cannot renew {self._layout.path('tls-cert')} on {some(self._ending)}, "
                f"which ends within {RENEW_DAYS} days. Replace it, and run set-up again.")
        return self._plan

    def _config_of(self, node: str) -> dict[str, list[str]]:
        return given(self._found[node].files.get(self._layout.config, ""))

    def _holders(self, path: str) -> list[str]:
        return [node for node, facts in self._found.items() if path in facts.files]

    def _check_source(self) -> None:
        """Another host's config and tokens may be out of date, and must not be spread."""
        layout, me = self._layout, self._order.me
        keepers = self._holders(layout.authority_key)
        if keepers and me not in keepers:
            raise Refusal(f"this cluster is set up from {keepers[0]}, which has its authority. Run "
                          f"this there, or move {layout.beside('authority')} to this host")
        members = [node for node in self._found if "hostfile" in self._config_of(node)]
        if members and me not in members and me in keepers:
            raise Refusal(f"this host's config is not the cluster's. Copy {layout.config} from "
                          f"{members[0]}, and run this again")
        if members and me not in members:
            raise Refusal(f"{members[0]} is in a cluster already, and this host lacks that "
                          "cluster's config. Run this on the host that set the cluster up")
        in_job = max((facts.status.reporting for facts in self._found.values() if facts.serves),
                     default=0)
        if in_job > sum(node not in self._found or self._found[node].runs for node in self._listed):
            raise Refusal(f"the job has {in_job} hosts, and the hostfile lacks some of them. List "
                          "them all, or first stop the service on those that you remove")
        if me == HERE and self._own.runs:
            raise Refusal("the service runs on this host, which the hostfile does not list. List "
                          "every host of the cluster, or stop the service here")

    def _choose_config(self) -> None:
        settings = self._layout.settings
        may_have_clients = any(facts.runs or facts.has_store
                               for node, facts in self._found.items() if node != HERE)
        is_chosen = settings.keys() & {"tokens", "tls-cert"} or \
            settings.get("trusted-network", ["off"])[0].lower() != "off"
        adds_tls = self._order.tls or not (may_have_clients or is_chosen)
        self._plan.config = completed(self._own.files[self._layout.config],
                                      FOR_A_CLUSTER | (FOR_TLS if adds_tls else {}))
        if "state-dir" not in settings:
            self._plan.notes.append("The config has no state-dir, so samples are in memory only.")
        if not adds_tls and "tls-cert" not in settings:
            self._plan.notes.append("Clients connect as before, without TLS. Run this with --tls "
                                    "to turn on TLS and tokens, which every client then needs.")

    def _existing(self, path: str, was_set_up: bool) -> str | None:
        """The cluster's copy of a file, or None if one may be made."""
        if path in self._own.files:
            return self._own.files[path]
        if copies := Counter(self._found[node].files[path] for node in self._holders(path)):
            return copies.most_common(1)[0][0]
        unseen = [node for node in self._listed if node not in self._found]
        if was_set_up and unseen:
            raise Refusal(f"no host that answers has {path}, but {unseen[0]} may. Bring that host "
                          "back, or take it out of the hostfile")
        return None

    def _choose_keys(self) -> None:
        settings, path = self._layout.settings, self._layout.path("tree-key")
        key = self._existing(path, "tree-key" in settings) or self._maker.token()
        self._everywhere.append(File(path, key, 0o640, group=USER, replaces=False))
        key = self._existing(SSH_KEY, "hostfile" in settings) or self._maker.ssh_key()
        self._ssh_key = File(SSH_KEY, key, 0o600, USER, USER, replaces=False)
        self._public_ssh_key = self._maker.public_ssh_key(key)

    def _choose_authority(self) -> None:
        layout = self._layout
        certified = self._holders(layout.path("tls-cert"))
        key = self._own.files.get(layout.authority_key)
        certificate = self._existing(layout.authority,
                                     "tls-cert" in layout.settings and not certified)
        if key and not certificate:
            raise Refusal(f"{layout.authority_key} is here, but not its certificate. Put that in "
                          f"{layout.authority}, or move the key away")
        if not certificate and not certified:
            key, certificate = self._maker.authority()
            self._only_here.append(File(layout.authority_key, key, 0o600, replaces=False))
        if certificate:
            self._everywhere.append(File(layout.authority, certificate, replaces=False))
        if key and certificate:
            self._plan.authority = key, certificate
        elif CERTIFICATES in self._order.renew:
            raise Refusal(f"renewing needs the authority's key, {layout.authority_key}, which this "
                          "host lacks")

    def _choose_tokens(self) -> None:
        """A comment in the tokens file marks the token that goes in each role's own file, so that
        a run which was cut short loses none."""
        layout = self._layout
        path = layout.path("tokens")
        old = self._existing(path, "tokens" in layout.settings)
        tokens = old or ""
        for role in ROLES:
            marked = re.compile(rf"([\w.~+/=-]{{32,}})([ \t]+)# {role}\.token\b")
            if old is None or role in self._order.renew:
                tokens, replaced = marked.subn(rf"\1\2{REPLACED}", tokens)
                tokens += "\n" * (tokens[-1:] not in "\n")
                tokens += f"{role} {self._maker.token().strip()}  # {role}.token\n"
                if replaced:
                    self._plan.notes.append(
                        f"The old {role} token still works. To withdraw it, delete the line with "
                        f'"{REPLACED}" from {path}, and run set-up again.')
            if matches := marked.findall(tokens):
                file = File(layout.token(role), f"{matches[-1][0]}\n", 0o600, self._order.operator)
                if role == "push":
                    self._late.append(replace(file, mode=0o640, owner="root", group=PUSHERS))
                else:
                    self._only_here.append(file)
            elif self._own.files.get(layout.token(role), "").strip() not in tokens:
                self._plan.notes.append(f"The token in {layout.token(role)} is withdrawn. "
                                        f"--renew {role} makes another.")
        self._everywhere.append(File(path, tokens, 0o640, group=USER))

    def _conflict(self, node: str) -> str:
        """Why the host must be left alone, if it must."""
        facts, layout = self._found[node], self._layout
        for file in self._ssh_key, *self._everywhere:
            if not file.replaces and facts.files.get(file.path, file.text).split() != \
                    file.text.split():
                return (f"its {file.path} is not this cluster's. If the host is in no other "
                        "cluster, move that file away")
        if node == HERE:
            return ""
        theirs = self._config_of(node)
        if "hostfile" in theirs and "tree-key" not in theirs and "tree-key" not in layout.settings:
            for key in ACCESS_KEYS:
                if theirs.get(key) != layout.settings.get(key):
                    return (f"its config differs from this host's in {key}, which its clients may "
                            "rely on. Make the two the same")
        if "tls-cert" in self._settings and not facts.certificate and not self._plan.authority:
            return (f"it needs a certificate, and this host lacks {layout.authority_key}. Bring "
                    f"that back, or give the host {layout.path('tls-cert')} and its key yourself")
        if facts.installed and not facts.host_keys and len(self._listed) > 1:
            return "it has no /etc/ssh/ssh_host_*_key.pub. Install an ssh server there"
        return ""

    def _learn_host_keys(self) -> None:
        """The keys come over the operator's ssh, which has verified each host. Those of a host that
        is down are the ones learnt before."""
        seen = {known_as(host): self._found[node].host_keys for node, host in self._listed.items()
                if node in self._found and node not in self._plan.faults}
        unseen = set(map(known_as, self._listed.values())) - seen.keys()
        self._seen = seen.keys()
        self._known_hosts = [f"{name} {key}" for name, keys in seen.items() for key in keys] + [
            line for line in self._own.files.get(KNOWN_HOSTS, "").splitlines()
            if line.partition(" ")[0] in unseen]

    def _ssh_files(self, node: str) -> list[File]:
        """Only a host that may launch a job gets the private key."""
        facts, files = self._found[node], []
        if node == self._order.me or SSH_KEY in facts.files or \
                node in [*list(self._listed)[:CANDIDATES], *facts.status.voters]:
            known = with_lines(facts.files.get(KNOWN_HOSTS, ""), self._known_hosts,
                               lambda line: line.partition(" ")[0] in self._seen)
            files += [self._ssh_key, File(KNOWN_HOSTS, known, 0o600, USER, USER)]
        authorized = facts.files.get(AUTHORIZED_KEYS, "")
        if node != HERE and not re.search(rf"(?m)^[^#\n]*{re.escape(self._public_ssh_key)}",
                                          authorized):
            text = with_lines(authorized, [f"restrict {self._public_ssh_key}"], lambda _: False)
            files.append(File(AUTHORIZED_KEYS, text, 0o600, USER, USER))
        return files

    def _names_to_certify(self, node: str) -> list[str]:
        facts, old = self._found[node], self._found[node].certificate
        if "tls-cert" not in self._settings or node == HERE:
            return []
        if old and not (old.is_ours and self._plan.authority):
            self._ending += [node] * (old.days_left < RENEW_DAYS)
            return []
        address = self._listed[node].address.lower()
        if old and old.days_left >= RENEW_DAYS and address in old.names and \
                self._layout.path("tls-key") in facts.files and \
                CERTIFICATES not in self._order.renew:
            return []
        return list(dict.fromkeys([address, node.lower(), *facts.names, "localhost", "127.0.0.1",
                                   "::1", *(old.names if old else [])]))

    def _steps(self, node: str) -> Steps:
        facts, layout = self._found[node], self._layout

        def lacking(files: Sequence[File]) -> list[File]:
            return [file for file in files if file.path not in facts.files or file.replaces and (
                facts.files[file.path] != file.text or
                file.path in facts.world_readable and not file.mode & 0o004)]

        files = [*self._only_here * (node == self._order.me), *self._everywhere,
                 *self._ssh_files(node), File(layout.path("hostfile"), self._order.hostfile)]
        if not self._config_of(node).keys() <= SHIPPED_KEYS and any(
                self._settings.get(key) != value for key, value in self._config_of(node).items()):
            files.append(File(f"{layout.config}.old", facts.files[layout.config]))
        # The config is last, since it names the others.
        steps = Steps(lacking([*files, File(layout.config, self._plan.config)]),
                      self._names_to_certify(node), late_files=lacking(self._late))
        if node != HERE:
            steps.enable, steps.start = not facts.enabled, not facts.runs
            steps.reload = facts.runs and (facts.reload_is_due or bool(steps.certify) or any(
                file.path in layout.reloaded for file in steps.files))
        return steps

    def _choose_restarts(self) -> None:
        running = {node: self._found[node] for node in self._plan.steps
                   if node != HERE and self._found[node].runs}
        in_force = {node: given(facts.config_in_force) for node, facts in running.items()
                    if facts.config_in_force is not None}
        changed = [key for key in JOINING_KEYS for node, settings in in_force.items()
                   if settings.get(key) != self._settings.get(key) and "hostfile" in settings
                   and running[node].serves]
        if changed and "state-dir" not in self._settings:
            raise Refusal(f"a new {changed[0]} needs all hosts to restart at once, and with no "
                          "state-dir that loses the statistics. To accept that, stop the cluster "
                          "first")
        for node, facts in running.items():
            steps = self._plan.steps[node]
            # systemd reloads only a service that has finished starting.
            if in_force.get(node) != self._settings or steps.reload and facts.state == "activating":
                steps.restart_in_turn = facts.serves and not changed
                steps.restart = not steps.restart_in_turn
                steps.reload &= steps.restart_in_turn
