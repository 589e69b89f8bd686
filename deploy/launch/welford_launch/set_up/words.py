"""Words what --set-up does, in a few lines however many hosts there are. Pure."""

import posixpath
import shlex
from typing import Callable, Collection, Mapping

from ..settings import Host
from .layout import Layout
from .plan import PUSHERS, Steps, some


def deeds(layout: Layout, steps: Mapping[str, Steps], done: bool) -> list[str]:
    """What has been done, or would be. Files that go to the same hosts share a line."""
    hosts_by_file: dict[str, list[str]] = {}
    for node, each in steps.items():
        for file in each.files + each.late_files:
            hosts_by_file.setdefault(file.path, []).append(node)
    files_by_hosts: dict[tuple[str, ...], list[str]] = {}
    for path, nodes in hosts_by_file.items():
        short = path.removeprefix(posixpath.dirname(layout.config) + "/").removeprefix("~/")
        files_by_hosts.setdefault(tuple(nodes), []).append(short)
    lines = [f"{'Wrote' if done else 'Would write'} {', '.join(files)} on {some(nodes)}"
             for nodes, files in files_by_hosts.items()]
    kinds: list[tuple[str, str, Callable[[Steps], object]]] = [
        ("Issued a certificate for", "Would issue a certificate for", lambda each: each.certify),
        ("Reloaded", "Would reload", lambda each: each.reload),
        ("Enabled the service on", "Would enable the service on", lambda each: each.enable),
        ("Started", "Would start", lambda each: each.start),
        ("Restarted, all at once:", "Would restart, all at once:", lambda each: each.restart),
        ("Restarting, one at a time:", "Would restart, one at a time:",
         lambda each: each.restart_in_turn)]
    for past, future, applies in kinds:
        if nodes := [node for node, each in steps.items() if applies(each)]:
            lines.append(f"{past if done else future} {some(nodes)}")
    return lines


def failures(faults: Mapping[str, str], hosts: Mapping[str, Host]) -> list[str]:
    """Names every host that failed. Those with the same cause share a line."""
    by_cause: dict[str, list[str]] = {}
    for node in dict.fromkeys([*hosts, *faults]):
        if node in faults:
            cause = faults[node]
            if node in hosts:
                for form in "host {} ", "hostname {}:", "@{}:":  # as ssh names it
                    cause = cause.replace(form.format(hosts[node].address), form.format("HOST"))
            by_cause.setdefault(cause, []).append(node)
    return [f"FAILED {', '.join(nodes)}: {faults[nodes[0]] if len(nodes) == 1 else cause}"
            for cause, nodes in by_cause.items()]


def usage(layout: Layout, settings: Mapping[str, list[str]], paths: Collection[str],
          server: Host | None) -> list[str]:
    """How to use the cluster. `paths` are the files of the operator's host, and `server` is the
    host to ask if that one runs no node."""
    def exports(role: str, **variables: str) -> str:
        if "tls-cert" in settings:
            variables |= ({"WELFORD_TLS_CA": layout.authority} if layout.authority in paths else
                          {"WELFORD_TLS": "1"})
        if "tokens" in settings:
            has_token = layout.token(role) in paths
            variables["WELFORD_TOKEN_FILE"] = layout.token(role) if has_token else "YOUR_TOKEN_FILE"
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())

    address, _, port = settings.get("listen", ["127.0.0.1:7620"])[0].rpartition(":")
    local = "127.0.0.1" if address in ("0.0.0.0", "[::]") else address
    own = {"WELFORD_SERVER": f"{local}:{port}"} if (local, port) != ("127.0.0.1", "7620") else {}
    lines = []
    if layout.token("push") in paths:
        lines += [f"A program on a host pushes as a member of the group {PUSHERS}, with:",
                  f"  {exports('push', **own)}"]
    if server and address in ("127.0.0.1", "localhost", "[::1]"):
        return [*lines, f"To see the cluster, run welford status on {server.node}."]
    if server:
        name = f"[{server.address}]" if ":" in server.address else server.address
        own = {"WELFORD_SERVER": f"{name}:{port}"}
    variables = exports("admin", **own)
    return [*lines, "To see the cluster:", *[f"  export {variables}"] * bool(variables),
            "  welford status"]
