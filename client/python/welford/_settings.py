"""A client's settings, from which any process can open a handle."""

import os
from ctypes import byref, c_void_p
from dataclasses import dataclass

from ._errors import InvalidError
from ._native import check, encode, milliseconds, quick, slow

File = str | os.PathLike[str] | None


def pinned(file: File) -> bytes | None:
    """Makes a path absolute, so that it outlasts a change of folder. A path that names no file is
    left as it is for the library to refuse, since it may be a token given by mistake."""
    if file is None:
        return None
    path = os.fsencode(file)
    if b"\0" in path:
        raise InvalidError("a file's name has a NUL")
    return os.path.abspath(path) if os.path.exists(path) else path


@dataclass(frozen=True)
class Settings:
    servers: str
    cluster: str | None
    block: float | None
    window_bytes: int | None
    exit_timeout: float
    tls: bool
    tls_ca: bytes | None
    token_file: bytes | None

    def open(self) -> c_void_p:
        milliseconds(self.exit_timeout, "exit_timeout")
        if self.window_bytes is not None and not 0 <= self.window_bytes < 2**63:
            raise InvalidError(f"window_bytes is out of range: {self.window_bytes}")
        handle = c_void_p()
        try:
            check(handle, slow.welford_open(encode(self.servers, "the server"), byref(handle)))
            check(handle, quick.welford_set_block_ms(handle, milliseconds(self.block, "block")))
            if self.cluster is not None:
                cluster = encode(self.cluster, "the cluster")
                check(handle, quick.welford_set_cluster(handle, cluster))
            if self.tls or self.tls_ca is not None:
                check(handle, slow.welford_set_tls(handle, self.tls_ca))
            if self.token_file is not None:
                check(handle, slow.welford_set_token_file(handle, self.token_file))
            if self.window_bytes is not None:
                check(handle, quick.welford_set_window_bytes(handle, self.window_bytes))
        except BaseException:
            quick.welford_close(handle, 0)
            raise
        return handle
