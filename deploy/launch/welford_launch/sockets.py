"""The abstract Unix sockets of a host's node and of its launcher.

Anyone can bind or reach an abstract name, so each end checks the other's user.
"""

import hashlib
import json
import os
import socket
import struct
from typing import IO, Any

from . import Refusal
from .reports import Status, from_json
from .settings import Site

FRAME = struct.Struct("=H2xiI")  # the kind, 0, and the size of the data
STATUS, CAN_LAUNCH, CANNOT_LAUNCH, END_JOB = 64, 65, 66, 67
ANSWER_SECONDS = 2.0
LONGEST_ERRAND_BYTES = 1 << 17  # as long as an argument can be


def _digest(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:32]


def node_name(site: Site, node: str) -> str:
    return f"welford-node-{_digest(os.geteuid(), site.config.resolve(), node)}"


def _launcher_address(site: Site) -> str:
    return f"\0welford-launch-{_digest(site.config.resolve())}"


def peer_user(connection: socket.socket) -> int:
    layout = struct.Struct("iII")
    return int(layout.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size))[1])


def listen_as_launcher(site: Site) -> socket.socket:
    """The socket is also the lock that keeps a second launcher from this config file."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(_launcher_address(site))
    except OSError as error:
        listener.close()
        raise Refusal(f"another welford-launch already runs {site.config} here") from error
    listener.listen(64)
    return listener


def _connect(connection: socket.socket, address: str, seconds: float | None) -> None:
    connection.settimeout(seconds)
    connection.connect(address)
    user = peer_user(connection)
    if os.geteuid() not in (user, 0):
        raise Refusal(f"the service runs as the user with the id {user}. Run this as that user")


def ask_node(name: str, request: int = STATUS) -> Status:
    """Raises OSError if the node is not there, and its kind TimeoutError if the node hangs."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
        _connect(connection, "\0" + name, ANSWER_SECONDS)
        connection.sendall(FRAME.pack(request, 0, 0))
        try:
            size = FRAME.unpack(answer.read(FRAME.size))[2]
            return from_json(Status, json.loads(answer.read(size).decode(errors="replace")))
        except (struct.error, ValueError) as error:
            raise ConnectionResetError("the node closed the connection") from error


def ask_launcher(site: Site, errand: str, seconds: float | None = ANSWER_SECONDS,
                 body: IO[bytes] | None = None) -> Any:
    """Returns the answer once the launcher has closed the connection, or None if none runs."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
        try:
            _connect(connection, _launcher_address(site), seconds)
            connection.sendall(os.fsencode(errand) + b"\n")
            if body:
                while block := body.read(1 << 20):
                    connection.sendall(block)
                connection.shutdown(socket.SHUT_WR)
            reply = json.loads(answer.read())
        except (ConnectionError, ValueError):
            return None
        except (TimeoutError, BlockingIOError) as error:
            raise Refusal(f"the service gave no answer in {seconds:g} s") from error
    if "refusal" in reply:
        raise Refusal(reply["refusal"])
    return reply["answer"]
