"""Finds out whether Open MPI could sign its connections here, as ports.c would have it do."""

import os
import socket
import struct

TCP_MD5SIG_EXT, FLAG_PREFIX = 32, 1
SIGNATURE = struct.Struct("=H126xBBHi80s")  # the kernel's tcp_md5sig, for every peer of a family


def obstacle(key_path: str) -> str:
    """Returns why it could not, if so. Call it where Open MPI's helper would run."""
    try:
        os.close(os.open(key_path, os.O_RDONLY))
    except OSError as error:
        return f"cannot open the node's key for Open MPI, {key_path}: {error.strerror}"
    try:
        with socket.socket() as trial:
            trial.setsockopt(socket.IPPROTO_TCP, TCP_MD5SIG_EXT,
                             SIGNATURE.pack(socket.AF_INET, FLAG_PREFIX, 0, 5, 0, b"trial"))
    except OSError as error:
        return (f"its kernel cannot sign TCP connections ({error.strerror}): it lacks "
                "CONFIG_TCP_MD5SIG, or is in FIPS mode. To do without, give the service "
                "WELFORD_MPI_SIGNING=off on every host")
    return ""
