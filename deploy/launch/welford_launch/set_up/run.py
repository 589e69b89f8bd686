"""The steps of --set-up, in their order, and what the operator is told of them."""

import argparse
import os
import posixpath
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Callable, Collection, Iterable, Sequence

from .. import Refusal, lineup, settings
from ..reports import Status, from_json
from ..service import printable
from ..settings import Site
from . import keys, plan, words
from .layout import FILE_KEYS, Layout, given
from .plan import HERE, USER, Facts, File, Order, Plan, Planner, Steps
from .reach import NotInstalled, Reach

MOST_AT_ONCE = 32
JOIN_SECONDS = 120.0  # and a second for each host


def say(*lines: str) -> None:
    for line in lines:
        with suppress(BrokenPipeError):  # the hosts matter more than the report
            os.write(sys.stdout.fileno(), f"{printable(line)}\n".encode())


def read_file(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from error


class Package:
    def __init__(self, site: Site, path: str) -> None:
        self.data = read_file(path)
        name, _, self.version = keys.run("dpkg-deb", "--show", "--", path).strip().partition("\t")
        if name != "welford":
            raise Refusal(f"{path} is the package {name}, and not welford")
        if site.programs != Path("/usr/bin"):
            raise Refusal("the package installs in /usr/bin, and this welford-launch is in "
                          f"{site.programs}. Install the package on this host, and run that one")

    def is_wanted(self, node: str, facts: Facts) -> bool:
        if facts.version in ("", self.version):
            return not facts.version
        if subprocess.call(["dpkg", "--compare-versions", facts.version, "gt", self.version]) == 0:
            raise Refusal(f"{node} has version {facts.version}, and the package is the older "
                          f"{self.version}")
        return True


class SetUp:
    def __init__(self, site: Site, order: Order, login: str | None) -> None:
        self._order, self._layout = order, order.layout
        self._hosts = {host.node: host for host in order.hosts}
        self._reach = Reach(site, self._hosts, order.me, login)
        self._found: dict[str, Facts] = {}
        self._faults: dict[str, str] = {}
        self._statuses: dict[str, Status] = {}

    def _each(self, nodes: Iterable[str], action: Callable[[str], object]) -> list[str]:
        """Acts on the hosts that have no fault, several at once. Returns where it succeeded."""
        def attempt(node: str) -> None:
            try:
                action(node)
            except Refusal as refusal:
                self._faults[node] = str(refusal)

        chosen = [node for node in nodes if node not in self._faults]
        pool = ThreadPoolExecutor(MOST_AT_ONCE)
        try:
            list(pool.map(attempt, chosen))
        finally:
            pool.shutdown(cancel_futures=True)
        return [node for node in chosen if node not in self._faults]

    def _in_turn(self, nodes: Collection[str], verb: str, action: Callable[[str], object],
                 has_change: Callable[[Facts], bool]) -> bool:
        """Acts on one host at a time, and stops at a fault. So a bad change costs only one host,
        however often set-up is run."""
        waiting = plan.in_turn([node for node in nodes if node not in self._faults], self._found)
        if waiting and (broken := plan.broken_by(has_change, self._found)):
            self._faults |= dict.fromkeys(
                waiting, f"not {verb}, since {plan.some(broken)} has this change and is down")
            return False
        for number, node in enumerate(waiting, 1):
            if not self._each([node], action):
                self._faults |= dict.fromkeys(waiting[number:], f"not {verb}, since {node} failed")
                return False
            say(f"{verb.capitalize()} {node} ({number} of {len(waiting)})")
        return True

    def _look(self, node: str) -> None:
        layout = self._layout
        try:
            answer = self._reach.ask(
                node, layout, "look", paths=layout.everything, tls_key=layout.path("tls-key"),
                private=[path for path in layout.private
                         if (node, path) != (self._order.me, layout.authority_key)],
                state=layout.beside(layout.settings.get("state-dir", ["state"])[0]))
        except NotInstalled:
            self._found[node] = Facts()
            return
        answer["status"] = from_json(Status, answer["status"])
        facts = Facts(**answer)
        if certificate := facts.files.get(layout.path("tls-cert")):
            own = self._found.get(self._order.me, facts)
            try:
                facts.certificate = keys.inspect(certificate, own.files.get(layout.authority, ""))
            except Refusal as refusal:
                raise Refusal(f"its {layout.path('tls-cert')} is not a certificate. Move it away, "
                              "to get a new one") from refusal
        self._found[node] = facts

    def _plan(self, maker: plan.Maker) -> Plan:
        found = {node: self._found[node] for node in [self._order.me, *self._hosts]
                 if node in self._found}
        made = Planner(self._order, found, maker).plan()
        self._faults = made.faults | self._faults
        return made

    def _flags(self, made: Plan) -> dict[str, str]:
        return {"config": self._layout.config,
                **{key: self._layout.path(key) for key in FILE_KEYS if key in given(made.config)}}

    def _certified(self, certificate: str, key: str | None) -> list[File]:
        files = [File(self._layout.path("tls-cert"), certificate)]
        if key:
            files.insert(0, File(self._layout.path("tls-key"), key, 0o640, group=USER,
                                 replaces=False))
        return files

    def _check(self, sketch: Plan) -> None:
        """Finds a mistake in the operator's files before any host is changed."""
        files, key = sketch.steps[self._order.me].files, keys.tls_key()
        if self._order.me == HERE or sketch.steps[self._order.me].certify:
            files = files + self._certified(keys.self_signed(key), key)
        self._reach.ask(self._order.me, self._layout, "check", files=list(map(asdict, files)),
                        flags=self._flags(sketch))

    def _put(self, node: str, made: Plan) -> None:
        steps, facts = made.steps[node], self._found[node]
        files = steps.files
        if steps.certify:
            assert made.authority
            key = None if self._layout.path("tls-key") in facts.files else keys.tls_key()
            request = keys.signing_request(key) if key else facts.signing_request
            if not request:
                raise Refusal(f"openssl cannot read its {self._layout.path('tls-key')}")
            certified = self._certified(keys.issue(request, steps.certify, made.authority), key)
            # The authority is saved before what it has signed, and the config after what it names.
            files = sorted(files + certified, key=lambda file: file.path == self._layout.config)
        self._reach.ask(node, self._layout, "put", files=list(map(asdict, files)),
                        flags={} if node == HERE else self._flags(made), reload=steps.reload)

    def _activate(self, node: str, steps: Steps) -> None:
        self._reach.ask(node, self._layout, "activate", files=list(map(asdict, steps.late_files)),
                        enable=steps.enable, start=steps.start or steps.restart)

    def _join(self, node: str, restart: bool = False, seconds: float | None = None) -> None:
        self._statuses[node] = from_json(Status, self._reach.ask(
            node, self._layout, "join", restart=restart,
            tree_version=self._found[node].status.tree_version,
            seconds=JOIN_SECONDS + len(self._hosts) if seconds is None else seconds))

    def _install(self, nodes: Sequence[str], package: Package) -> bool:
        def install(node: str) -> None:
            self._reach.install(node, package.data)
            if self._found[node].serves:  # the package has restarted its service
                self._join(node)
            self._look(node)

        serving = [node for node in nodes if self._found[node].serves]
        if done := self._each([node for node in nodes if node not in serving], install):
            say(f"Installed welford {package.version} on {plan.some(done)}")
        return self._in_turn(serving, "upgraded", install,
                             lambda facts: facts.version == package.version)

    def _carry_out(self, made: Plan) -> None:
        def where(wanted: Callable[[Steps], object]) -> list[str]:
            return [node for node, steps in made.steps.items() if wanted(steps)]

        # No host gets a key that the operator's host has not saved.
        me = self._order.me
        to_put = where(lambda steps: steps.files or steps.certify or steps.reload)
        if me in to_put:
            self._put(me, made)
        self._each([node for node in to_put if node != me], lambda node: self._put(node, made))
        # The first host founds a cluster. It starts last, so that one job takes in all hosts.
        first = self._order.hosts[0].node
        to_activate = where(lambda steps: steps.late_files or steps.enable or steps.start
                            or steps.restart)
        for is_first in False, True:
            self._each([node for node in to_activate if (node == first) == is_first],
                       lambda node: self._activate(node, made.steps[node]))
        say(*words.deeds(self._layout, {node: steps for node, steps in made.steps.items()
                                        if node not in self._faults}, done=True))
        self._in_turn(where(lambda steps: steps.restart_in_turn), "restarted",
                      lambda node: self._join(node, restart=True),
                      lambda facts: given(facts.config_in_force or "") == given(made.config))

    def _await_cluster(self, made: Plan) -> None:
        is_new = not any(facts.has_store or facts.serves for facts in self._found.values())
        listed = list(self._hosts)
        is_hopeless = is_new and (listed[0] in self._faults or lineup.against_founding(
            listed[0], listed, [node for node in listed if node not in self._faults]))
        end = time.monotonic() + (0 if is_hopeless else JOIN_SECONDS + len(self._hosts))
        self._each([node for node, steps in made.steps.items()
                    if node != HERE and (steps.restart or not self._found[node].serves)],
                   lambda node: self._join(node, seconds=max(end - time.monotonic(), 0)))
        # A host that has run alone serves too, in a cluster of its own.
        statuses = {node: self._statuses.get(node, self._found[node].status)
                    for node in self._hosts if node not in self._faults}
        cluster = lineup.commonest_cluster(statuses.values())
        self._faults |= {node: lineup.foreign(status, cluster) for node, status in statuses.items()
                         if status.cluster != cluster}

    def _finish(self, lines: Sequence[str] = ()) -> int:
        say(*words.failures(self._faults, self._hosts), *lines)
        return int(bool(self._faults))

    def run(self, package: Package | None, dry_run: bool) -> int:
        me = self._order.me
        try:
            self._look(me)
        except Refusal as refusal:
            raise Refusal(f"{me}: {refusal}") from refusal
        self._each([node for node in self._hosts if node != me], self._look)
        for node, facts in self._found.items():
            if not facts.installed and not package:
                self._faults[node] = "Welford is not installed there. Give --package FILE"
        sketch = self._plan(keys.Sketcher())
        self._check(sketch)
        to_install = [node for node in sketch.steps
                      if package and package.is_wanted(node, self._found[node])]
        if dry_run:
            if package and to_install:
                say(f"Would install welford {package.version} on {plan.some(to_install)}")
            steps = {node: each for node, each in sketch.steps.items() if node not in self._faults}
            return self._finish(words.deeds(self._layout, steps, done=False)
                                or ["Would change no file and no service."])
        if package and not self._install(to_install, package) or me in self._faults:
            return self._finish(["No file was written. Mend that, and run this again."])
        made = self._plan(keys.Maker())
        self._carry_out(made)
        self._await_cluster(made)
        good = [node for node in self._hosts if node not in self._faults]
        lines = [f"{len(good)} of {len(self._hosts)} hosts are set up and in the cluster."
                 + " Mend the others, and run this again." * bool(self._faults), *made.notes]
        if any(self._statuses.get(node, self._found[node].status).expected > len(self._hosts)
               for node in good):
            lines.append("The cluster still expects a host that is not listed. welford status "
                         "names it, and welford forget drops it.")
        if good:
            paths = {*self._found[me].files, *(file.path for file in made.steps[me].files),
                     *(file.path for file in made.steps[me].late_files)}
            server = None if me in good else self._hosts[good[0]]
            lines += words.usage(self._layout, given(made.config), paths, server)
        return self._finish(lines)


def take_order(site: Site, arguments: argparse.Namespace) -> Order:
    config = read_file(site.config).decode(errors="surrogateescape")
    layout = Layout(str(site.config), given(config))
    hostfile = posixpath.abspath(arguments.set_up or layout.path("hostfile"))
    # A pipe could be read only once.
    if os.path.exists(hostfile) and not os.path.isfile(hostfile):
        raise Refusal(f"{hostfile} is not a plain file")
    text = read_file(hostfile).decode(errors="surrogateescape")
    listing = settings.ask_welfordd(site, "--check-config", "--hostfile", hostfile)
    if "\n# expects " not in listing:
        raise Refusal(f"{hostfile} lists no host")
    own = settings.parse(listing)
    plan.check_hosts(own.hosts)
    try:
        me = settings.own_name(own)
    except Refusal:
        me = HERE
    operator = os.getuid() or int(os.environ.get("SUDO_UID", 0))
    return Order(layout, text, own.hosts, me, operator, arguments.tls, arguments.renew)


def main(site: Site, arguments: argparse.Namespace) -> int:
    order = take_order(site, arguments)
    package = Package(site, arguments.package) if arguments.package else None
    try:
        return SetUp(site, order, arguments.login).run(package, arguments.dry_run)
    except KeyboardInterrupt:
        say("Interrupted. Run this again to finish.")
        return 1
