"""Runs welford-launch on hosts in network namespaces, and plays systemd's part."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from array import array
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

from durable import Pusher
from harness import BUILD, TIMEOUT_SECONDS, Node, environment, run, wait_until
from hosts import Host, network

LAUNCH = BUILD / "bin" / "welford-launch"
CMAKE_CACHE = (BUILD / "CMakeCache.txt").read_text()
SANITIZED = "WELFORD_SANITIZE:STRING=\n" not in CMAKE_CACHE
UNDER_TSAN = "WELFORD_SANITIZE:STRING=thread\n" in CMAKE_CACHE
PORT = 7620
RUN = 200
MPIRUNS = ("mpirun", "prterun")


class Launcher:
    """A running welford-launch, with its log and what it has told systemd."""

    def __init__(self, command: Sequence[object], folder: Path, env: Mapping[str, str]) -> None:
        name = f"launcher-{time.monotonic_ns()}"
        self._log = folder / f"{name}.log"
        self.notices: list[str] = []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(folder / name))
        threading.Thread(target=self._listen, daemon=True).start()
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [str(part) for part in command], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env=environment({"NOTIFY_SOCKET": str(folder / name), "JOURNAL_STREAM": "8:1",
                                 **env}))

    def _listen(self) -> None:
        with self._socket:
            while message := self._socket.recv(4096):
                self.notices += message.decode().split("\n")

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def status(self) -> str:
        return next((n[7:] for n in reversed(self.notices) if n.startswith("STATUS=")), "")

    @property
    def jobs(self) -> int:
        """How many jobs that it launched have served."""
        return self.log.count("welford-launch: serving on ")

    def wait_log(self, text: str, times: int = 1) -> None:
        wait_until(lambda: self.log.count(text) >= times, repr(text))

    def wait_status(self, text: str) -> None:
        wait_until(lambda: text in self.status, f"the status {text!r}")

    def wait_ready(self) -> "Launcher":
        """Waits until its node takes samples."""
        wait_until(lambda: "READY=1" in self.notices, "READY=1")
        return self

    def wait_exit(self, status: int) -> None:
        assert self.process.wait(TIMEOUT_SECONDS) == status
        wait_until(lambda: "STOPPING=1" in self.notices)

    def stop(self, number: int = signal.SIGTERM) -> None:
        """Stops this host's service, as systemctl does."""
        self.process.send_signal(number)
        self.wait_exit(0)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        print(f"---- {self._log.name}\n{self.log}")


class Deployment:
    """Hosts with a config file, whose path has what a shell would trip over. The methods take a
    host's place in the list."""

    def __init__(self, hosts: list[Host], folder: Path, stack: ExitStack) -> None:
        self.hosts = hosts
        self.folder = folder
        self.config = folder / "it's $(a) `b`; c" / "welford.conf"
        self.hostfile = self.config.with_name("hosts")
        self.state = folder / "state"
        self.path = f"{hosts[0].ssh.parent}:{os.environ['PATH']}"
        self.nodes = [Node(folder, rank, host.ip, PORT) for rank, host in enumerate(hosts)]
        self.launchers: dict[int, Launcher] = {}  # the latest of each host
        self.filters: dict[int, Launcher] = {}
        self._stack = stack
        self.config.parent.mkdir()
        self.hostfile.write_text("".join(f"{host.name}\n" for host in hosts))
        self.configure()

    def configure(self, **changes: object) -> None:
        values = {"listen": f"0.0.0.0:{PORT}", "trusted-network": "on",
                  "interval": "100ms", "hostfile": "hosts",
                  "state_dir": self.state, **changes}
        self.config.write_text("".join(f"{k} = {v}\n" for k, v in values.items() if v))

    def _command(self, host: int, flags: Sequence[str]) -> list[object]:
        return [*self.hosts[host].enter, LAUNCH, "--config", self.config, *flags]

    def run(self, *flags: str, host: int = 0, status: int = 0) -> str:
        """Runs one of welford-launch's commands, and returns all that it printed."""
        done = run(*self._command(host, flags), status=status, timeout=2 * TIMEOUT_SECONDS,
                   env={"PATH": self.path, "TMPDIR": str(self.hosts[host].folder)})
        return done.stdout + done.stderr

    def start_filter(self, host: int, **variables: str) -> Launcher:
        """Starts a host's port filter, unless it runs. Its socket is in the host's folder."""
        own = self.hosts[host]
        if host not in self.filters or self.filters[host].process.poll() is not None:
            self.filters[host] = Launcher([*own.enter, LAUNCH, "--port-filter", "serve", "root",
                                           own.folder / "filter"], own.folder, variables)
            self._stack.callback(self.filters[host].close)
        return self.filters[host].wait_ready()

    def launch(self, host: int, *flags: str, **variables: str) -> Launcher:
        """Starts a host's service. Unlike systemd, nothing restarts it."""
        folder = self.hosts[host].folder
        if "WELFORD_PORT_FILTER" not in variables:
            self.start_filter(host)
        self.launchers[host] = launcher = Launcher(
            self._command(host, flags), folder,
            {"PATH": self.path, "TMPDIR": str(folder), "RUNTIME_DIRECTORY": str(folder),
             "WELFORD_PORT_FILTER": str(folder / "filter"), **variables})
        self._stack.callback(launcher.close)
        return launcher

    def start(self) -> list[Launcher]:
        """Starts every host's service, and waits for a job of them all that has its voters. On a
        first start, its head is the first host."""
        everyone = range(len(self.hosts))
        for launcher in [self.launch(host) for host in everyone[1:]]:
            launcher.wait_ready()
        self.launch(0)
        self.wait_voters(3 if len(self.hosts) >= 3 else 1)
        self.wait_serving(*everyone)
        return [self.launchers[host] for host in everyone]

    def node_status(self, host: int) -> dict[str, Any]:
        """What the node tells its launcher, or nothing if it is down."""
        said = self.run("--probe", self._listed_name(host), "look", host=host)
        return json.loads(said.splitlines()[-1])["status"] or {}

    def _listed_name(self, host: int) -> str:
        own = self.hosts[host]
        return own.ip if own.ip in self.hostfile.read_text() else own.name.partition(".")[0]

    def wait_voters(self, count: int, host: int = 0) -> list[str]:
        def settled() -> list[str]:
            status = self.node_status(host)
            steady = status.get("phase") == "serving" and not (
                status["old_voters"] or status["wants_new_job"])
            return status["voters"] if steady and len(status["voters"]) == count else []

        self.launchers[host].wait_status("nodes reporting")
        return wait_until(settled, f"{count} voters")

    @property
    def jobs(self) -> int:
        """How many jobs have served, of the launchers in `launchers`."""
        return sum(launcher.jobs for launcher in self.launchers.values())

    def wait_serving(self, *hosts: int, timeout: float = TIMEOUT_SECONDS) -> int:
        """Waits until these hosts, and no others, report in one job. Returns its head."""
        def head() -> list[int]:
            lines = {host: self.launchers[host].status for host in hosts}
            heads = [host for host in hosts if "; the head is" not in lines[host]]
            serving = all(line.startswith(f"{len(hosts)}/") for line in lines.values())
            return heads if serving and len(heads) == 1 else []

        return wait_until(head, f"a job on the hosts {hosts}", timeout)[0]

    def pids(self, host: int, *programs: str) -> list[int]:
        """The host's processes of these programs. welfordd counts as "node" or as "relay"."""
        def role(pid: int, name: str) -> str:
            with suppress(OSError):
                words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
                if name == "welfordd":
                    return "node" if b"--launcher" in words else "relay" * (b"--relay" in words)
            return name

        return [pid for pid, name in self.hosts[host].processes().items()
                if role(pid, name) in programs]

    def signal(self, host: int, number: int, *programs: str) -> None:
        pids = self.pids(host, *programs)
        assert pids, f"no {programs} on {self.hosts[host].name}"
        for pid in pids:
            os.kill(pid, number)

    def everywhere(self, *programs: str) -> list[int]:
        return [pid for host in range(len(self.hosts)) for pid in self.pids(host, *programs)]

    def time_healing(self, what: str, fault: Callable[[], object], witness: int) -> float:
        """The seconds from a fault until a later job gives the host `witness` a fresh answer."""
        jobs, began = self.jobs, time.monotonic()
        fault()
        wait_until(lambda: self.jobs > jobs, f"a job after {what}")
        wait_until(lambda: not self.nodes[witness].query(fresh=False)["stale"], "a fresh answer")
        seconds = time.monotonic() - began
        print(f"healed in {seconds:.1f} s: {what}")
        return seconds

    @contextmanager
    def load(self) -> Iterator[Callable[[], None]]:
        """A client pushes to each node, and at the end every sample must be counted once.
        Yields a function that waits until samples flow from all of them."""
        def block(number: int) -> bytes:
            return (array("d", [number]) * RUN).tobytes()

        def totals() -> dict[str, tuple[float, float]]:
            return {s["name"]: (s["count"], s["sum"]) for s in self.nodes[1].query()["series"]}

        def wait_flowing() -> None:
            before = totals()
            wait_until(lambda: all(totals().get(name) != before.get(name) for name in pushers),
                       "samples from every client")

        with ExitStack() as stack:
            pushers = {f"load.{node.rank}": stack.enter_context(Pusher(
                node.address, f"load.{node.rank}", "--format", "f64", "--retry", "5m", block=block,
                pause=0.01)) for node in self.nodes}
            wait_flowing()
            yield wait_flowing
            wait_flowing()
            for pusher in pushers.values():
                pusher.finish()
        found = totals()
        for name, pusher in pushers.items():
            assert found[name] == (RUN * pusher.blocks, RUN * sum(range(pusher.blocks))), name

    def use_sshd(self, port: int) -> None:
        """Starts a real sshd on each host, and puts the real ssh in place of the stand-in."""
        keys = self.folder / "ssh"
        keys.mkdir()
        for key in "host", "user":
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / key)
        (keys / "known_hosts").write_text(f"* {(keys / 'host.pub').read_text()}")
        (keys / "config").write_text(
            f"IdentityFile {keys}/user\nUserKnownHostsFile {keys}/known_hosts\n"
            + "".join(f"Host {host.name}\nHostName {host.ip}\n" for host in self.hosts))
        (keys / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {keys}/config "$@"\n')
        (keys / "ssh").chmod(0o755)
        self.path = f"{keys}:{os.environ['PATH']}"
        for host in self.hosts:
            (host.folder / "sshd_config").write_text(
                f"ListenAddress {host.ip}:{port}\nHostKey {keys}/host\nPidFile none\n"
                f"AuthorizedKeysFile {keys}/user.pub\nStrictModes no\n"
                f"SetEnv TMPDIR={host.folder}\n")
            run(*host.enter, "sh", "-c", "mount -t tmpfs tmpfs /run && mkdir -m 755 /run/sshd")
            self.start_sshd(host)

    def start_sshd(self, host: Host) -> None:
        run(*host.enter, "/usr/sbin/sshd", "-f", host.folder / "sshd_config")
        wait_until(lambda: host.ip in run(*host.enter, "ss", "-Hltn").stdout, "sshd to listen")


@contextmanager
def deployment(*names: str) -> Iterator[Deployment]:
    """Hosts of these names, with nothing running yet. At the end it prints every log."""
    with ExitStack() as stack:
        hosts = stack.enter_context(network(*names))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="welford-"))
        for host in hosts:
            stack.callback(host.power_off)
        yield Deployment(hosts, Path(folder), stack)
