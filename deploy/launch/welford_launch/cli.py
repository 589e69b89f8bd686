"""The command line."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from . import Refusal, probe, settings, sockets, takeover
from .service import ERROR, log, printable
from .settings import Site

DEFAULT_CONFIG = "/etc/welford/welford.conf"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="welford-launch", allow_abbrev=False,
        description="Keeps this host's node running. On a voter, it also joins the nodes of the "
                    "config's hostfile into a job. Run it on every host, and run the commands "
                    "below, except --set-up, as the same user.",
        epilog="SIGTERM and SIGINT stop this host. SIGUSR1 drains and stops the whole cluster. "
               "SIGHUP reads the tokens, the certificate and the hostfile again. "
               "Exit status: 0 this host was stopped, or the command succeeded; 1 a check or a "
               "command failed; 2 wrong usage or settings; 3 the whole cluster was stopped.")
    add, add_action = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--config", metavar="FILE",
        help=f"welfordd's config file, at the same path on every host [{DEFAULT_CONFIG}]")
    add_action("--nodes", metavar="N", type=int,
               help="run a cluster of N nodes on this host alone, with nothing listening off "
                    "loopback. Flags after -- go to welfordd")
    add_action("--set-up", metavar="FILE", nargs="?", const="",
               help="make the hosts of this hostfile, or of the config's, a running cluster with "
                    "this host's config, and exit. It uses your own ssh, and root or sudo on each "
                    "host. Run it again to add a host or to spread a change")
    add_action("--check", action="store_true",
               help="report on each host's ssh, version, config, disk, ports and node, and on the "
                    "voters, and exit")
    add_action("--stop-cluster", action="store_true",
               help="drain the cluster, stop the service on every host, and exit")
    add_action("--replace-voter", metavar="NAME",
               help="have the running cluster choose another voter in place of this one, and exit")
    add_action("--restore", metavar="FILE",
               help="have the running service set every host's store aside and go on from this "
                    "file of welford backup, and exit. - is standard input")
    add_action("--take-over", action="store_true",
               help="start one job without a majority of the voters, and choose new voters. If the "
                    "service runs, tell it to, and exit")
    add("--accept-loss", action="store_true",
        help="with --take-over: start although samples are known to be lost")
    add("--next-start", action="store_true",
        help="with --take-over: if the service does not run, leave it for its next start, and exit")
    add("--package", metavar="FILE",
        help="with --set-up: install this .deb where Welford is missing or older")
    add("--login", metavar="USER", help="with --set-up: log in to the hosts as this user")
    add("--tls", action="store_true",
        help="with --set-up: turn on TLS and tokens although hosts are in use without them")
    add("--renew", metavar="WHAT", action="append", default=[],
        choices=["certificates", "read", "push", "admin"],
        help="with --set-up: issue new certificates, or add a new read, push or admin token")
    add("--dry-run", action="store_true",
        help="with --set-up: say what it would do, and change nothing")
    add("--version", action="store_true", help="print the version, and exit")
    add("--probe", nargs=2, help=argparse.SUPPRESS)  # what other launchers run here
    add("--port-filter", nargs="+", help=argparse.SUPPRESS)  # the unit's privileged steps
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:end], argparse.Namespace(daemon_flags=words[end + 1:]))
    if arguments.daemon_flags and arguments.nodes is None:
        parser.error("flags after -- need --nodes")
    if (arguments.accept_loss or arguments.next_start) and not arguments.take_over:
        parser.error("--accept-loss and --next-start need --take-over")
    for flag in "package", "login", "tls", "renew", "dry-run":
        if getattr(arguments, flag.replace("-", "_")) and arguments.set_up is None:
            parser.error(f"--{flag} needs --set-up")
    return arguments


def restore(site: Site, path: str) -> int:
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as backup:
            outcome = sockets.ask_launcher(site, "restore", None, backup)
        if not outcome:
            raise Refusal("the service does not run here, or has just ended. Start it, and run "
                          "this again")
    except (OSError, Refusal) as error:
        log(ERROR, f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error))
        return 1
    print(*map(printable, outcome), sep="\n")
    return 0


def launch(site: Site, arguments: argparse.Namespace) -> int:
    # Not at the top: asyncio would double the time of a probe, which every job's start waits for.
    import asyncio

    from . import actions
    from .supervisor import Supervisor
    from .survey import Surveyor

    own = settings.read(site)
    surveyor = Surveyor(site, own, settings.own_name(own))
    flags = ["--take-over"] * arguments.take_over + ["--accept-loss"] * arguments.accept_loss
    if arguments.check:
        return asyncio.run(actions.check(surveyor))
    if arguments.stop_cluster:
        return asyncio.run(actions.stop_cluster(surveyor))
    try:
        if arguments.replace_voter is not None:
            print(printable(asyncio.run(actions.replace_voter(surveyor, arguments.replace_voter))))
            return 0
        if flags and sockets.ask_launcher(site, "report"):
            outcome = sockets.ask_launcher(site, " ".join(["take-over", *flags]),
                                           probe.ORDER_SECONDS)
            if not outcome:
                raise Refusal("the service ended before it had taken over")
            print(printable(outcome))
            return 0
    except Refusal as refusal:
        log(ERROR, str(refusal))
        return 1
    if arguments.next_start:
        note = takeover.leave_note(own, surveyor.me, flags)
        print(printable(f"The next start has {' '.join(flags)}. To undo that, remove {note}"))
        return 0
    with sockets.listen_as_launcher(site) as listener:
        return asyncio.run(Supervisor(surveyor, flags).run(listener))


def main(programs: Path) -> int:
    arguments = parse_arguments()
    site = Site(programs, Path(arguments.config or DEFAULT_CONFIG).absolute())
    try:
        if arguments.version:
            print("welford-launch", settings.versions(site)[0])
        elif arguments.probe:
            findings = probe.look(site, *arguments.probe)
            print(f"{probe.MARK}\n{json.dumps(asdict(findings))}")
        elif arguments.nodes is not None:
            from . import local
            config = ["--config", arguments.config] * bool(arguments.config)
            return local.run(site, arguments.nodes, [*config, *arguments.daemon_flags])
        elif arguments.restore is not None:
            return restore(site, arguments.restore)
        elif arguments.set_up is not None:
            from .set_up import run
            return run.main(site, arguments)
        elif arguments.port_filter:
            from . import port_filter
            return port_filter.run(site, arguments.port_filter)
        else:
            return launch(site, arguments)
    except Refusal as refusal:
        log(ERROR, str(refusal))
        return 2
    except KeyboardInterrupt:
        return 1
    return 0
