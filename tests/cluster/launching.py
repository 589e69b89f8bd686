"""Runs welford-launch on hosts in network namespaces, and plays systemd's part."""

import os
import signal
import socket
import subprocess
import threading
import time
from array import array
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from durable import Pusher
from harness import BUILD, TIMEOUT_SECONDS, Node, environment, run, wait_until
from hosts import Host

LAUNCH = BUILD / "bin" / "welford-launch"
CMAKE_CACHE = (BUILD / "CMakeCache.txt").read_text()
SANITIZED = "WELFORD_SANITIZE:STRING=\n" not in CMAKE_CACHE
UNDER_TSAN = "WELFORD_SANITIZE:STRING=thread\n" in CMAKE_CACHE
PORT = 7620
RUN = 200


class Launcher:
    """A running welford-launch, with its log and what it has told systemd."""

    def __init__(self, command: Sequence[object], folder: Path, env: Mapping[str, str]) -> None:
        name = f"welford-{time.monotonic_ns()}"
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
    def starts(self) -> int:
        """How many of its jobs have served."""
        return self.notices.count("READY=1")

    def wait_log(self, text: str, times: int = 1) -> None:
        wait_until(lambda: self.log.count(text) >= times, repr(text))

    def wait_serving(self, nodes: str, start: int = 1, timeout: float = TIMEOUT_SECONDS) -> None:
        wait_until(lambda: self.starts >= start and self.status.startswith(f"{nodes} nodes"),
                   f"start {start} to serve on {nodes} nodes", timeout)

    def stop(self, number: int = signal.SIGTERM) -> None:
        self.process.send_signal(number)
        assert self.process.wait(TIMEOUT_SECONDS) == 0
        wait_until(lambda: "STOPPING=1" in self.notices)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        print(self.log)


class Deployment:
    """Hosts with a config file. Its path has what a shell would trip over."""

    def __init__(self, hosts: list[Host], folder: Path, stack: ExitStack) -> None:
        self.hosts = hosts
        self.folder = folder
        self.config = folder / "it's $(a) `b`; c" / "welford.conf"
        self.hostfile = self.config.with_name("hosts")
        self.state = folder / "state"
        self.path = f"{hosts[0].ssh.parent}:{os.environ['PATH']}"
        self.nodes = [Node(folder, rank, host.ip, PORT) for rank, host in enumerate(hosts)]
        self._stack = stack
        self.config.parent.mkdir()
        self.hostfile.write_text("".join(f"{host.name}\n" for host in hosts))
        self.configure()

    def configure(self, **changes: object) -> None:
        values = {"listen": f"0.0.0.0:{PORT}", "trusted-network": "on",
                  "interval": "100ms", "hostfile": "hosts",
                  "state_dir": self.state, **changes}
        self.config.write_text("".join(f"{k} = {v}\n" for k, v in values.items() if v))

    def _command(self, head: int, flags: Sequence[str]) -> list[object]:
        return [*self.hosts[head].enter, LAUNCH, "--config", self.config, *flags]

    def run(self, *flags: str, head: int = 0, status: int = 0) -> str:
        done = run(*self._command(head, flags), env={"PATH": self.path}, status=status)
        return done.stdout + done.stderr

    def launch(self, *flags: str, head: int = 0, tmpdir: Path | None = None) -> Launcher:
        launcher = Launcher(self._command(head, flags), self.folder,
                            {"PATH": self.path, "TMPDIR": str(tmpdir or self.hosts[head].folder)})
        self._stack.callback(launcher.close)
        return launcher

    def pids(self, host: int, *programs: str) -> list[int]:
        return [pid for pid, name in self.hosts[host].processes().items() if name in programs]

    def signal(self, host: int, number: int, *programs: str) -> None:
        pids = self.pids(host, *programs)
        assert pids, f"no {programs} on {self.hosts[host].name}"
        for pid in pids:
            os.kill(pid, number)

    def ranks(self) -> list[int]:
        return [pid for host in range(len(self.hosts)) for pid in self.pids(host, "welfordd")]

    def time_healing(self, launcher: Launcher, what: str, fault: Callable[[], None],
                     nodes: str) -> float:
        """The seconds from a fault until the next job serves, and gives a fresh answer."""
        starts, began = launcher.starts, time.monotonic()
        fault()
        launcher.wait_serving(nodes, starts + 1)
        assert not self.nodes[0].query()["stale"]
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
