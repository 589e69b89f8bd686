"""Looks at the host that it runs on, and passes orders to its launcher. Others run it by ssh.

Its errand is one of these:
  look     report on the service and the node
  await    the same, after a short wait for the node to be free
  recheck  the same, after the launcher has tried anew whether it can launch
  examine  as recheck, with the slower checks of --check
  stop, replace-voter NAME, follow now|late CLUSTER TIME NAME UNTOLD..., guard ADDRESS...,
  admit job|guests ADDRESS...
           pass that order on, and report the outcome
  reload   the same, but fail if it does. The unit runs this
"""

import time

from . import Refusal, settings, signing, sockets
from .reports import NO_SERVICE, Findings, Service, from_json
from .settings import HOSTS_KEY, Site

MARK = "-- findings --"  # the answer is the line after it
AWAIT_SECONDS = 1.5
RECHECK_SECONDS = 20.0
ORDER_SECONDS = 150.0


def look_at_node(service: Service, wait_seconds: float, findings: Findings) -> None:
    end = time.monotonic() + wait_seconds
    try:
        status = sockets.ask_node(service.socket)
        while status.phase != "alone" and time.monotonic() < end:
            time.sleep(0.05)
            status = sockets.ask_node(service.socket)
    except OSError as error:
        findings.faults["node"] = ("it hangs" if isinstance(error, TimeoutError) else
                                   f"it is down: {service.node_error or 'it is starting'}")
        return
    if status.phase == "starting" and service.node_error:
        findings.faults["node"] = f"it is down: {service.node_error}"
        return
    findings.status = status
    findings.facts["node"] = {"serving": f"in the job of {status.head}",
                              "alone": "takes samples, in no job"}.get(status.phase, status.phase)


def look_at_service(site: Site, node: str, errand: str, findings: Findings) -> None:
    if errand in ("recheck", "examine"):
        sockets.ask_launcher(site, "recheck", RECHECK_SECONDS)
    answer = sockets.ask_launcher(site, "report")
    if not answer:
        raise Refusal(NO_SERVICE)
    findings.service = service = from_json(Service, answer)
    findings.values = service.values
    if service.node != node:
        raise Refusal(f"the service there runs the node {service.node}. Give every host the same "
                      "hostfile, and restart that service")
    if service.cannot_launch:
        findings.warnings["launch"] = service.cannot_launch
    else:
        findings.facts["launch"] = "it can start a job"
    if service.unfiltered:
        findings.warnings["filter"] = service.unfiltered
    elif service.has_filter:
        findings.facts["filter"] = "Open MPI's ports admit only the job"
    # A head answers at once, so that no launcher goes on without knowing of it.
    look_at_node(service, AWAIT_SECONDS * (errand == "await" and not service.leading), findings)
    key_path = findings.status.signing_path if findings.status else ""
    if key_path and len(service.values.get(HOSTS_KEY, [])) > 1:  # one host needs no mpirun
        if obstacle := signing.obstacle(key_path):
            findings.faults["mpi"] = obstacle


def look(site: Site, node: str, errand: str) -> Findings:
    findings = Findings()
    try:
        findings.facts["version"], findings.tree_version = settings.versions(site)
    except Refusal as refusal:
        return Findings(faults={"version": str(refusal)})
    try:
        if errand in ("look", "await", "recheck", "examine"):
            look_at_service(site, node, errand, findings)
        elif outcome := sockets.ask_launcher(site, errand, ORDER_SECONDS):
            findings.outcome = outcome
        else:
            raise Refusal(NO_SERVICE)
    except Refusal as refusal:
        if errand == "reload":
            raise
        findings.faults["node"] = str(refusal)
    status, installed = findings.status, findings.facts["version"]
    if status and (status.version, status.tree_version) != (installed, findings.tree_version):
        # The relay is of the installed release, and must speak the node's protocol.
        notes = findings.warnings if status.tree_version == findings.tree_version else \
            findings.faults
        notes["version"] = (f"{installed} is installed, but the node runs {status.version}. "
                            "Restart the service")
    if errand == "examine":
        look_closer(site, node, findings)
    return findings


def look_closer(site: Site, node: str, findings: Findings) -> None:
    from . import examine  # not at the top, since a job's start waits for the other errands

    try:
        own = settings.read(site)
    except Refusal as refusal:
        findings.faults["config"] = str(refusal)
        return
    findings.values = own.compared
    examine.look_at_state(own, node, findings)
    examine.look_at_ports(own, findings)
