"""A Debian system with a real systemd, booted by systemd-nspawn from the layers of `prepare`."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator, Sequence

from harness import ROOT, run, wait_until
from hosts import Host

IMAGES = ROOT / "build-systemd"
ENVIRONMENT = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root"]

# The mounts are private, and what the machine writes goes to memory.
BOOT = """
scratch=$1 layers=$2 name=$3; shift 3
for cgroup; do echo $$ >"$cgroup/cgroup.procs"; done
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs "$scratch"
mkdir "$scratch/upper" "$scratch/work" "$scratch/root"
mount -t overlay -o "lowerdir=$layers,upperdir=$scratch/upper,workdir=$scratch/work" \
    overlay "$scratch/root"
echo "$name" >"$scratch/root/etc/hostname"
echo "$HOSTS" >"$scratch/root/etc/hosts"
SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec systemd-nspawn --boot --directory "$scratch/root" \
    --machine "$name" --bind-ro "$PWD/files:/mnt" --register=no --keep-unit --link-journal=no \
    --capability=CAP_NET_ADMIN --resolv-conf=off --console=pipe --quiet
"""


class Machine:
    def __init__(self, host: Host, init: int) -> None:
        self.name = host.name
        self.ip = host.ip
        self._enter = ["nsenter", "--target", init, "--all", *ENVIRONMENT]

    def run(self, script: str, user: str = "root",
            **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs a script under `sh -e` in the user's home, with the options of harness.run."""
        return run(*self._enter, "setpriv", "--reuid", user, "--regid", user, "--init-groups",
                   "--reset-env", "sh", "-ec", f"cd; {script}", **{"timeout": 300} | options)

    def out(self, script: str, user: str = "root", **options: Any) -> str:
        return self.run(script, user, **options).stdout.strip()

    def write(self, path: str, text: str) -> None:
        self.run(f"cat >>{path}", input=text)

    def service(self, field: str) -> str:
        return self.out(f"systemctl show --value -p {field} welford")

    def pids(self, program: str) -> list[int]:
        """Its living processes, in the machine's numbers."""
        return list(map(int, self.out(f"pgrep -r D,R,S,T -x {program}", status=None).split()))

    def query(self, name: str) -> dict[str, Any]:
        return json.loads(self.out(f"welford query {name} --fresh --json --timeout 60s", "user"))


def _own_cgroups() -> Iterator[Path]:
    """This process's group in each hierarchy that systemd uses."""
    paths = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    top = Path("/sys/fs/cgroup")
    yield (top / "unified" if (top / "unified").exists() else top) / paths[""][1:]
    if "name=systemd" in paths:
        yield top / "systemd" / paths["name=systemd"][1:]


def _remove_cgroup(cgroup: Path) -> None:
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def _init_of(nspawn: subprocess.Popen[bytes]) -> int | None:
    assert nspawn.poll() is None, "systemd-nspawn ended"
    found = run("pgrep", "--parent", nspawn.pid, "-x", "systemd", status=None).stdout
    return int(found) if found else None


@contextmanager
def boot(host: Host, neighbours: Sequence[Host], layers: str) -> Iterator[Machine]:
    """Boots a machine in the host's network namespace. It has an ordinary user named user."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="welford-"))
        cgroups = [parent / Path(scratch).name for parent in _own_cgroups()]
        for cgroup in cgroups:
            cgroup.mkdir()
            stack.callback(_remove_cgroup, cgroup)
        names = "".join(f"{each.ip} {each.name}\n" for each in neighbours)
        nspawn = stack.enter_context(subprocess.Popen(
            [*host.enter, "unshare", "--mount", f"--wd={IMAGES}",
             *ENVIRONMENT, f"HOSTS={names}127.0.0.1 localhost",
             "sh", "-ec", BOOT, "-", scratch, layers, host.name, *cgroups],
            stdin=subprocess.DEVNULL))
        init = wait_until(lambda: _init_of(nspawn), "systemd to start")
        stack.callback(os.kill, init, signal.SIGKILL)
        machine = Machine(host, init)
        wait_until(lambda: machine.out("systemctl is-system-running", status=None)
                   in ("running", "degraded"), "the boot to end")
        machine.run("useradd --create-home --uid 2000 user")
        yield machine
