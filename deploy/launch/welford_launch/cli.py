"""The command line."""

import argparse
import hashlib
import json
import os
import socket
from dataclasses import asdict
from pathlib import Path

from . import Refusal, probe, settings, takeover, verdict
from .job import open_mpi_major
from .service import ERROR, log, printable
from .settings import Settings, Site
from .supervisor import Supervisor
from .survey import MARK, require_head, survey

DEFAULT_CONFIG = "/etc/welford/welford.conf"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="welford-launch", allow_abbrev=False,
        description="Runs welfordd on those hosts of the config's hostfile that answer, and keeps "
                    "it running. Run it on the first of them, the head.",
        epilog="SIGUSR1, SIGTERM and SIGINT drain the cluster. Exit status: 0 stopped, or all "
               "checks passed; 1 a check failed; 2 wrong usage or settings.")
    add = parser.add_argument
    add("--config", metavar="FILE", default=DEFAULT_CONFIG,
        help="welfordd's config file, at the same path on every host [%(default)s]")
    add("--check", action="store_true",
        help="report on each host's ssh, version, config, state folder and ports, and exit")
    add("--take-over", action="store_true",
        help="start without the last root's store, until one start has served")
    add("--accept-loss", action="store_true",
        help="with --take-over: start although no keeper is left")
    add("--next-start", action="store_true",
        help="with --take-over: leave it for the service's next start, and exit")
    add("--version", action="store_true", help="print the version, and exit")
    # What the head runs on each host.
    add("--probe", nargs=2, help=argparse.SUPPRESS)
    add("--sweep", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if (arguments.accept_loss or arguments.next_start) and not arguments.take_over:
        parser.error("--accept-loss and --next-start need --take-over")
    if arguments.check and arguments.take_over:
        parser.error("--check starts nothing, so it does not go with --take-over")
    return arguments


def check(site: Site, own: Settings) -> int:
    if len(own.hosts) > 1:
        open_mpi_major()
    found = survey(site, own.hosts, sweep=False)
    for host, findings in found.items():
        print(*map(printable, verdict.table(host.node, findings)), sep="\n")
    fit = sum(not findings.fault for findings in found.values())
    print(f"{fit} of {len(found)} hosts can run")
    return 0 if fit == len(found) else 1


def claim(site: Site) -> socket.socket:
    """Locks the config file against other launchers. A second launcher would take the first one's
    ranks for leftovers, and end them."""
    lock = socket.socket(socket.AF_UNIX)
    name = hashlib.sha256(os.fsencode(site.config.resolve())).hexdigest()
    try:
        lock.bind(f"\0welford-launch-{name}")
    except OSError as error:
        raise Refusal(f"another welford-launch already runs {site.config} here") from error
    return lock


def launch(site: Site, arguments: argparse.Namespace) -> int:
    own = settings.read(site)
    require_head(own)
    if arguments.check:
        return check(site, own)
    flags = ["--take-over"] * arguments.take_over + ["--accept-loss"] * arguments.accept_loss
    if arguments.next_start:
        note = takeover.leave_note(own, flags)
        print(printable(f"The next start has {' '.join(flags)}. To undo that, remove {note}"))
        return 0
    with claim(site):
        Supervisor(site, own, takeover.TakeOver(flags)).run()
    return 0


def main(programs: Path) -> int:
    arguments = parse_arguments()
    site = Site(programs, Path(arguments.config).absolute())
    try:
        if arguments.version:
            print("welford-launch", settings.version(site))
        elif arguments.probe:
            node, head = arguments.probe
            print(MARK + json.dumps(asdict(probe.look(site, node, head, arguments.sweep))))
        else:
            return launch(site, arguments)
    except Refusal as refusal:
        log(ERROR, str(refusal))
        return 2
    return 0
