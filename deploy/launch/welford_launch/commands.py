"""The command lines of ssh, mpirun, the node and the relays. Pure."""

import re
import shlex
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from . import Refusal
from .reports import Service
from .settings import Host, Site

SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=3", "ServerAliveInterval=2", "LogLevel=ERROR")
MPI_PORTS = "61700-61827"  # above Linux's ephemeral ports. An mpirun or a helper takes three


class Member(NamedTuple):
    """A host on which mpirun is to start a program."""

    host: Host
    service: Service
    signing_path: str  # as in its node's status


def ssh(host: Host) -> list[str]:
    """The ssh command line for `host`. The caller appends the shell command to run there."""
    options = [word for option in SSH_OPTIONS for word in ("-o", option)]
    return ["ssh", "-xT", *options, *(["-p", host.port] if host.port else []), "--", host.login]


def probe(site: Site, host: Host, me: str, errand: str) -> list[str]:
    """Every version takes these words, so a host of another version can say which it has."""
    command = [site.launcher, f"--config={site.config}", "--probe", host.node, errand]
    return command if host.node == me else [*ssh(host), shlex.join(command)]


def node(site: Site, name: str, socket: str, warnings: Path | None) -> list[str]:
    return [site.welfordd, "--config", str(site.config), "--node", name, "--launcher", socket,
            *(["--warnings", str(warnings)] if warnings else [])]


def relay(site: Site, service: Service, flags: Sequence[str] = ()) -> list[str]:
    return [site.welfordd, "--relay", service.socket, *flags]


def label(rank_number: int) -> str:
    """What mpirun calls a host. mpirun would shorten, resolve or split some of the real names."""
    return f"welford-rank{rank_number}" if rank_number else "localhost"


def confinement(site: Site, variable: str, value: str) -> str:
    """A shell command that preloads ports.c, with one of its settings, into all that follows.
    LD_PRELOAD cannot hold a path with a space, so the folder goes in the search path."""
    library = site.ports_library
    return (f"export {variable}={shlex.quote(value)} "
            f'LD_PRELOAD="{library.name}${{LD_PRELOAD:+:$LD_PRELOAD}}" LD_LIBRARY_PATH='
            f'{shlex.quote(str(library.parent))}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}";')


def pinning(site: Site, signing_path: str) -> str:
    """Keeps Open MPI to its ports, and signs its connections if there is a key."""
    return (confinement(site, "WELFORD_MPI_PORTS", MPI_PORTS)
            + (f" export WELFORD_MPI_KEY={shlex.quote(signing_path)};" if signing_path else
               " unset WELFORD_MPI_KEY;"))


def after(shell_command: str, command: Sequence[str]) -> list[str]:
    return ["sh", "-c", f'{shell_command} exec "$@"', "sh", *command]


def agent(site: Site, others: Sequence[Member], admission: str) -> str:
    """The script that mpirun takes for ssh, so that it reaches a host just as the probe did. There
    it first runs the errand `admission`, which opens the port filter. Open MPI's files go to the
    service's scratch folder, which a full disk does not affect."""
    cases = ""
    for number, (host, service, signing_path) in enumerate(others, 1):
        words = [shlex.join([*ssh(host), pinning(site, signing_path)])]
        if service.scratch:
            words += [shlex.quote(f"export TMPDIR={shlex.quote(service.scratch)};")]
        if service.has_filter:
            command = probe(site, host, host.node, "")[:-1]
            words += [shlex.quote(shlex.join(command)), '"$errand"', "'>/dev/null;'"]
        cases += f'{label(number)}) shift; exec {" ".join(words)} "$@" ;;\n'
    return f'errand={shlex.quote(shlex.quote(admission))}\ncase $1 in\n{cases}esac\nexit 1\n'


def open_mpi_major(version_text: str) -> int:
    match = re.search(r"\((?:Open MPI|OpenRTE)\) (\d+)\.", version_text)
    if not match or int(match[1]) < 4:
        raise Refusal("mpirun is not that of Open MPI 4 or later: "
                      + version_text.strip().partition("\n")[0])
    return int(match[1])


def failed_rank(line: str) -> int | None:
    """The rank that this line of mpirun's says was the first to fail, if it says so."""
    match = re.search(r"Process name: +\[.*,(\d+)\]|noticed that process rank (\d+) ", line)
    return int(match[1] or match[2]) if match else None


def parameters(major: int, agent_path: Path, environment: Mapping[str, str]) -> list[str]:
    """Open MPI's settings, except those that the operator has made in the environment."""
    shell = "rsh" if major == 4 else "ssh"
    runtime = {
        f"plm_{shell}_agent": f"sh {agent_path}",
        f"plm_{shell}_no_tree_spawn": "1",  # only a voter needs a key
        "plm": shell,
        "if_base_do_not_resolve" if major == 4 else "prte_do_not_resolve": "1",
        "odls_base_sigkill_timeout": "0",  # a relay has nothing to save
        # Open MPI's helper on a host that is cut off would otherwise stay for hours. The nodes'
        # own deadline must come first, since only that names the culprit.
        "oob_tcp_keepalive_time": "30",
        "oob_tcp_keepalive_intvl": "10",
        "oob_tcp_keepalive_probes": "3",
    }
    library = {"pml": "ob1", "btl": "self,tcp"}
    for family in "v4", "v6":  # asks for any port, so that ports.c chooses it
        library |= {f"btl_tcp_port_min_{family}": "0", f"btl_tcp_port_range_{family}": "1"}
    layers = [("--mca", "OMPI_MCA_", library),
              ("--mca", "OMPI_MCA_", runtime) if major == 4 else
              ("--prtemca", "PRTE_MCA_", runtime)]
    return [word for flag, prefix, values in layers for name, value in values.items()
            if prefix + name not in environment for word in (flag, name, value)]


def mpirun(programs: Mapping[int, Sequence[str]], settings: Sequence[str],
           exported: Sequence[str]) -> list[str]:
    """The command line that runs each program on the host with that number. 0 is this host."""
    command = ["mpirun", "--allow-run-as-root", "--bind-to", "none", *settings]
    for number, program in programs.items():
        command += ["-np", "1", "--host", label(number)]
        command += [word for name in exported for word in ("-x", name)]
        command += [*program, ":"]
    return command[:-1]


def local_mpirun(major: int, nodes: int, program: Sequence[str]) -> list[str]:
    """The command line that runs a program `nodes` times on this host, over shared memory."""
    runtime, shell, memory = ("--mca", "rsh", "vader") if major == 4 else ("--prtemca", "ssh", "sm")
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
            "--mca", "pml", "ob1", "--mca", "btl", f"self,{memory}",
            runtime, f"plm_{shell}_agent", "false",  # it would refuse to start without an ssh
            "-np", str(nodes), "--host", f"localhost:{nodes}", *program]
