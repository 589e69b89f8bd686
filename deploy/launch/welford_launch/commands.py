"""The command lines of ssh, mpirun and the ranks. Pure."""

import re
import shlex
from pathlib import Path
from typing import Mapping, Sequence

from . import Refusal
from .settings import Host, Site

SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=3", "ServerAliveInterval=2", "LogLevel=ERROR")


def ssh(host: Host) -> list[str]:
    """The ssh command line for `host`. The caller appends the shell command to run there."""
    options = [word for option in SSH_OPTIONS for word in ("-o", option)]
    return ["ssh", "-xT", *options, *(["-p", host.port] if host.port else []), "--", host.login]


def probe(site: Site, host: Host, head: Host, sweep: bool) -> list[str]:
    command = [site.launcher, f"--config={site.config}", "--probe", host.node, head.node,
               *["--sweep"] * sweep]
    return command if host == head else [*ssh(host), shlex.join(command)]


def rank(site: Site, host: Host, head: Host, flags: Sequence[str]) -> list[str]:
    """The command line of one rank. probe.find_ranks recognises a rank by these words."""
    return [site.welfordd, "--config", str(site.config), "--node", host.node,
            "--launcher", head.node, *flags]


def label(rank_number: int) -> str:
    """What mpirun calls a host. mpirun would shorten, resolve or split some of the real names."""
    return f"welford-rank{rank_number}" if rank_number else "localhost"


def agent(hosts: Sequence[Host]) -> str:
    """The script that mpirun takes for ssh, so that it reaches a host just as the probe did."""
    cases = "".join(f'{label(number)}) shift; exec {shlex.join(ssh(host))} "$@" ;;\n'
                    for number, host in enumerate(hosts) if number)
    return f'case $1 in\n{cases}esac\nexit 1\n'


def open_mpi_major(version_text: str) -> int:
    match = re.search(r"\((?:Open MPI|OpenRTE)\) (\d+)\.", version_text)
    if not match or int(match[1]) < 4:
        raise Refusal("mpirun is not that of Open MPI 4 or later: "
                      + version_text.strip().partition("\n")[0])
    return int(match[1])


def parameters(major: int, agent_path: Path, environment: Mapping[str, str]) -> list[str]:
    """Open MPI's settings, except those that the operator has made in the environment."""
    shell = "rsh" if major == 4 else "ssh"
    runtime = {
        f"plm_{shell}_agent": f"sh {agent_path}",
        f"plm_{shell}_no_tree_spawn": "1",  # only the head needs a key
        "plm": shell,
        "if_base_do_not_resolve" if major == 4 else "prte_do_not_resolve": "1",
        "odls_base_sigkill_timeout": "0",  # ranks cannot drain once one has died
        # A host that vanishes is otherwise missed until the stall timeout.
        "oob_tcp_keepalive_time": "2",
        "oob_tcp_keepalive_intvl": "1",
        "oob_tcp_keepalive_probes": "3",
    }
    # Without the delay, a dead rank's peer often aborts first, and mpirun names that one.
    library = {"pml": "ob1", "btl": "self,tcp", "opal_abort_delay": "2"}
    layers = [("--mca", "OMPI_MCA_", library),
              ("--mca", "OMPI_MCA_", runtime) if major == 4 else
              ("--prtemca", "PRTE_MCA_", runtime)]
    return [word for flag, prefix, values in layers for name, value in values.items()
            if prefix + name not in environment for word in (flag, name, value)]


def mpirun(site: Site, hosts: Sequence[Host], flags: Sequence[str], settings: Sequence[str],
           exported: Sequence[str]) -> list[str]:
    """The command line for one rank on each host, in order, so that the head's is the root."""
    command = ["mpirun", "--allow-run-as-root", "--bind-to", "none", *settings]
    for number, host in enumerate(hosts):
        command += [":"] * (number > 0) + ["-np", "1", "--host", label(number)]
        command += [word for name in exported for word in ("-x", name)]
        command += rank(site, host, hosts[0], flags)
    return command
