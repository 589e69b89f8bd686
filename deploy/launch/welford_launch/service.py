"""The log, and what systemd is told."""

import os
import socket
import sys
import time
from contextlib import suppress

ERROR, WARNING, INFO = 3, 4, 6
LABELS = {ERROR: "error: ", WARNING: "warning: ", INFO: ""}


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def has_journal() -> bool:
    """Whether standard error goes to the journal. A terminal can inherit JOURNAL_STREAM from the
    service that opened it."""
    return "JOURNAL_STREAM" in os.environ and not sys.stderr.isatty()


def write(line: str, priority: int | None = None) -> None:
    prefix = f"<{priority}>" if priority and has_journal() else ""
    with suppress(OSError):  # the cluster matters more than its log
        os.write(sys.stderr.fileno(), f"{prefix}{printable(line)}\n".encode())


def log(priority: int, text: str) -> None:
    write(f"welford-launch: {LABELS[priority]}{text}", priority)


class Notices:
    """Logs what is wrong with each subject, but only when that changes."""

    def __init__(self) -> None:
        self._last: dict[str, str] = {}

    def say(self, subject: str, text: str, priority: int = WARNING) -> None:
        if text and self._last.get(subject) != text:
            log(priority, text)
        self._last[subject] = text


def scratch_folder() -> str:
    """The unit's folder in memory, if there is one."""
    return os.environ.get("RUNTIME_DIRECTORY", "").partition(":")[0]


class Notifier:
    """Speaks sd_notify. It takes its variables out of the environment that children inherit."""

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._beat_seconds = min(int(os.environ.pop("WATCHDOG_USEC", 4e6)) / 4e6, 1)
        self._beat_at = 0.0
        self._status = ""
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.settimeout(1)

    def send(self, message: str) -> None:
        if self._address:
            with suppress(OSError):
                self._socket.sendto(message.encode(), self._address)

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            self.send(f"STATUS={printable(text)[:1000]}")

    def beat(self, busy: bool) -> None:
        """Feeds systemd's watchdog. While `busy` it also extends the unit's timeouts, so that a
        long start or drain can finish."""
        if time.monotonic() - self._beat_at >= self._beat_seconds:
            self._beat_at = time.monotonic()
            self.send("WATCHDOG=1" + "\nEXTEND_TIMEOUT_USEC=30000000" * busy)
