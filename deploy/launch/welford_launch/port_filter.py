"""The port filter: keeps Open MPI's ports to a job's hosts, and there to one user, with nftables.

This is the service's only privileged part. It reads no file of the service's, and all that it
takes from the launcher is two lists of IP addresses.
"""

import ipaddress
import json
import os
import pwd
import select
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterable, NamedTuple

from . import Refusal, sockets
from .commands import MPI_PORTS
from .service import Notices, Notifier
from .settings import Site

TABLE = "inet welford_ports"
REMOVAL = f"table {TABLE}\ndelete table {TABLE}\n"  # made first, since it may not be there
NFT_SECONDS = 10
REQUEST_SECONDS = 2
BEAT_SECONDS = 5
REPAIR_SECONDS = 0.5  # between looks at the table, while other programs keep changing theirs
MOST_REQUEST_BYTES = 1 << 20
NETLINK_NETFILTER, NFTABLES_EVENTS = 12, 1 << 6
USAGE = "--port-filter takes: print USER ADDRESS..., serve USER SOCKET, or remove"

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Hosts(NamedTuple):
    admitted: frozenset[Address] = frozenset()  # may connect to this host's ports
    guarded: frozenset[Address] = frozenset()  # this host's other users may not connect to theirs


def parse_addresses(words: Iterable[str]) -> frozenset[Address]:
    def parse(word: str) -> Address:
        try:
            # By way of its bytes, which drops an IPv6 address's zone: that may be any text.
            return ipaddress.ip_address(ipaddress.ip_address(word).packed)
        except ValueError as error:
            raise Refusal(f'"{word}" is not an IP address') from error

    return frozenset(map(parse, words))


def parse_hosts(request: bytes) -> Hosts:
    return Hosts(*(parse_addresses(map(str, words)) for words in json.loads(request)))


def rules(user: int, hosts: Hosts) -> str:
    """A script for nft, which replaces the table in one step. Only the first packet of a connection
    is judged, so a connection that exists is never cut."""
    sets = ""
    for name, addresses in hosts._asdict().items():
        for version in 4, 6:
            own = ", ".join(sorted(str(each) for each in addresses if each.version == version))
            elements = f"elements = {{ {own} }}; " if own else ""
            sets += f"    set {name}{version} {{ type ipv{version}_addr; {elements}}}\n"
    opening = f"tcp dport {MPI_PORTS} tcp flags & (syn | ack) == syn"
    refuse = "meta l4proto tcp counter reject with tcp reset"
    return f"""{REMOVAL}table {TABLE} {{
{sets}    chain input {{
        type filter hook input priority filter; policy accept;
        {opening} iif != lo jump arriving
    }}
    chain output {{
        type filter hook output priority filter; policy accept;
        {opening} meta skuid != {{ {', '.join(map(str, sorted({0, user})))} }} jump leaving
    }}
    chain forward {{
        type filter hook forward priority filter; policy accept;
        {opening} jump passing
    }}
    # The sender's filter guards only listed destinations, so both ends must be listed.
    chain arriving {{
        ip saddr @admitted4 ip daddr @admitted4 accept
        ip6 saddr @admitted6 ip6 daddr @admitted6 accept
        {refuse}
    }}
    chain leaving {{
        oif lo {refuse}
        ip daddr @guarded4 {refuse}
        ip6 daddr @guarded6 {refuse}
    }}
    # A container behind NAT would arrive with this host's address.
    chain passing {{
        ip saddr != @guarded4 ip daddr @guarded4 {refuse}
        ip6 saddr != @guarded6 ip6 daddr @guarded6 {refuse}
    }}
}}
"""


def nft(*words: str, script: str = "") -> str:
    program = shutil.which("nft", path=f"{os.environ.get('PATH') or os.defpath}:/usr/sbin:/sbin")
    if not program:
        raise Refusal("nft is not installed")
    try:
        done = subprocess.run([program, *words], input=script, capture_output=True, text=True,
                              errors="replace", timeout=NFT_SECONDS)
    except OSError as error:
        raise Refusal(f"cannot run {program}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise Refusal(f"nft gave no answer in {NFT_SECONDS} s") from error
    if done.returncode != 0:
        cause = done.stderr.strip().partition("\n")[0][:200]
        raise Refusal(f"nft failed: {cause or f'status {done.returncode}'}")
    return done.stdout


class Table:
    def __init__(self, user: int, notifier: Notifier, memory: Path) -> None:
        """`memory` keeps the lists through a restart, which must open no port."""
        self.trouble = ""
        self._user = user
        self._memory = memory
        self._hosts = Hosts()
        with suppress(OSError, Refusal, ValueError, TypeError):
            self._hosts = parse_hosts(memory.read_bytes())
        self._listing = ""  # of the table as it was loaded
        self._notices = Notices()
        self._notifier = notifier
        self._load()

    def update(self, request: bytes) -> None:
        hosts = parse_hosts(request)
        if self.trouble or hosts != self._hosts:
            self._hosts = hosts
            with suppress(OSError):
                self._memory.write_bytes(request)
            self._load()

    def repair(self) -> None:
        """Puts the table back if another program has changed it, as `nft flush ruleset` does."""
        with suppress(Refusal):
            if self.trouble or self._list() == self._listing:
                return
        self._load()

    def _list(self) -> str:
        return nft("--stateless", "list", "table", *TABLE.split())

    def _load(self) -> None:
        try:
            nft("-f", "-", script=rules(self._user, self._hosts))
            self._listing, self.trouble = self._list(), ""
        except Refusal as refusal:
            self.trouble = str(refusal)
            with suppress(Refusal):  # an outdated table would keep a job from forming
                nft("-f", "-", script=REMOVAL)
        self._notices.say("nft", self.trouble)
        self._notifier.status(self.trouble or f"Ports {MPI_PORTS} admit "
                                              f"{len(self._hosts.admitted)} addresses")


def answer(connection: socket.socket, user: int, table: Table) -> None:
    """A request is a line of JSON with the lists of Hosts. The answer is the trouble, if any."""
    with suppress(OSError), connection, connection.makefile("rb") as request:
        if sockets.peer_user(connection) not in (user, 0):
            return
        connection.settimeout(REQUEST_SECONDS)
        try:
            table.update(request.readline(MOST_REQUEST_BYTES))
            trouble = table.trouble
        except (Refusal, ValueError, TypeError, RecursionError) as error:
            trouble = f"the port filter refused a list of hosts: {error}"
        connection.sendall(json.dumps(trouble).encode() + b"\n")


def watch_rules() -> list[socket.socket]:
    """A socket that is readable after any change to nftables. Where that fails, so does nft."""
    try:
        events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
        events.bind((0, NFTABLES_EVENTS))
    except OSError:
        return []
    events.setblocking(False)
    return [events]


def serve(user: int, path: Path) -> None:
    """Runs until it is killed. The unit removes the table."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        path.unlink(missing_ok=True)
        listener.bind(str(path))
        path.chmod(0o666)
    except OSError as error:
        raise Refusal(f"cannot listen on {path}: {error.strerror or error}") from error
    listener.listen(64)
    notifier = Notifier()
    watched, next_look = watch_rules(), 0.0
    table = Table(user, notifier, path.with_suffix(".hosts"))
    notifier.send("READY=1")
    while True:
        notifier.beat(busy=False)
        pause = next_look - time.monotonic()
        ready = (select.select([listener], [], [], pause) if pause > 0 else
                 select.select([listener, *watched], [], [], BEAT_SECONDS))[0]
        for each in ready:
            if each is listener:
                answer(listener.accept()[0], user, table)
                continue
            discard_events(each)
            table.repair()
            next_look = time.monotonic() + REPAIR_SECONDS


def discard_events(events: socket.socket) -> None:
    while True:
        try:
            events.recv(1)
        except BlockingIOError:
            return
        except OSError:  # the kernel has dropped some, and there are more to read
            continue


def user_id(name: str) -> int:
    try:
        return pwd.getpwnam(name).pw_uid
    except KeyError as error:
        raise Refusal(f'there is no user named "{name}"') from error


def run(site: Site, words: list[str]) -> int:
    match words:
        case ["print", user, *listed]:
            addresses = parse_addresses(listed)
            print(rules(user_id(user), Hosts(addresses, addresses)), end="")
        case ["serve", user, path]:
            serve(user_id(user), Path(path))
        case ["remove"]:
            nft("-f", "-", script=REMOVAL)
        case _:
            raise Refusal(USAGE)
    return 0
