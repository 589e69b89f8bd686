"""Records the frames that cross a test host's link to the bridge, as tcpdump would."""

import socket
import struct
import threading
from contextlib import contextmanager
from typing import Iterator

from harness import WELFORD, Node, run
from hosts import Host

ETH_P_ALL = 3
SOL_PACKET, PACKET_STATISTICS = 263, 6
NAME, TAG_KEY, TAG_VALUE = "takeover.bid", "target", "initech"
SERIES = 4000  # enough for pieces that MPI sends in several parts


@contextmanager
def capture(host: Host) -> Iterator[bytearray]:
    """Yields the frames' bytes, which are complete once the block has ended."""
    frames, stop = bytearray(), threading.Event()

    def record() -> None:
        while True:
            try:
                frames.extend(tap.recv(1 << 20))
            except TimeoutError:
                if stop.is_set():
                    return

    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as tap:
        tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 20)
        tap.bind((f"host{host.ip.rpartition('.')[2]}", ETH_P_ALL))
        tap.settimeout(0.01)
        thread = threading.Thread(target=record)
        thread.start()
        try:
            yield frames
        finally:
            stop.set()
            thread.join()
        _, dropped = struct.unpack("II", tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert dropped == 0, "the capture has missed frames"


def shown_in(frames: bytearray) -> list[str]:
    return [word for word in (NAME, TAG_KEY, TAG_VALUE) if word.encode() in frames]


def push_from_within(host: Host, node: Node) -> None:
    """Gives the host's node many series, by a path that does not cross its link."""
    lines = "".join(f"{NAME} 1 {TAG_KEY}={TAG_VALUE}{number}\n" for number in range(SERIES))
    run(*host.enter, WELFORD, "push", "-s", f"127.0.0.1:{node.port}", input=lines)


def assert_hidden(frames: bytearray, host: Host, node: Node) -> None:
    """Asserts that the series crossed the link unseen, and that a plain client's would be seen."""
    assert len(frames) > SERIES * len(NAME + TAG_KEY + TAG_VALUE)
    assert shown_in(frames) == []
    with capture(host) as control:
        node.welford("push", input=f"{NAME} 1 {TAG_KEY}={TAG_VALUE}\n")
    assert shown_in(control) == [NAME, TAG_KEY, TAG_VALUE]
