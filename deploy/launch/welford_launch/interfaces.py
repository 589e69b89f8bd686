"""This host's network addresses, for which Python has no call."""

import ctypes
import ipaddress
import os
import socket

IFF_UP = 1
LAYOUTS = {socket.AF_INET.value: (4, 4), socket.AF_INET6.value: (8, 16)}  # offset and size


class Interface(ctypes.Structure):
    """The start of a struct ifaddrs."""

    _fields_ = [("next", ctypes.c_void_p), ("name", ctypes.c_char_p), ("flags", ctypes.c_uint),
                ("place", ctypes.c_void_p)]


def own_addresses() -> list[str]:
    """Every address from which Open MPI may connect to another host."""
    libc, first = ctypes.CDLL(None, use_errno=True), ctypes.c_void_p()
    if libc.getifaddrs(ctypes.byref(first)) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    found, at = set(), first.value
    while at:
        interface = Interface.from_address(at)
        family = ctypes.c_ushort.from_address(interface.place).value if interface.place else 0
        if interface.flags & IFF_UP and family in LAYOUTS:
            offset, size = LAYOUTS[family]
            found.add(ipaddress.ip_address(ctypes.string_at(interface.place + offset, size)))
        at = interface.next
    libc.freeifaddrs(first)
    return sorted(str(address) for address in found
                  if not address.is_loopback
                  and not (address.version == 6 and address.is_link_local))
