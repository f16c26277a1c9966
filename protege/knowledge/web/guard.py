"""Decides which addresses an import may connect to.

Whoever controls a site also controls its DNS and its redirects. So every request asks here, and
connects only to the addresses that it is given.
"""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_PUBLIC_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python call these global. The last is Azure's service for its own machines.
_ALSO_PRIVATE = [
    ip_network(one) for one in ("192.0.0.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")
]


class Refused(Exception):
    """The host has a private address. The message tells an admin how to allow it."""


def checked_addresses(host: str, allowed: Sequence[str]) -> list[str]:
    """Resolve the host once, and return its addresses. Raise `Refused` if any is private."""
    literal = _literal(host)
    addresses = [literal] if literal else [ip_address(one) for one in look_up(host)]
    _check(host, addresses, allowed)
    return [str(one) for one in addresses]


def check_without_dns(host: str, allowed: Sequence[str]) -> None:
    """Raise `Refused` if the host is plainly private, so that a form can say so at once."""
    is_local = host == "localhost" or host.endswith(".localhost")
    if address := _literal("127.0.0.1" if is_local else host):
        _check(host, [address], allowed)


def look_up(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(one[4][0]) for one in found))


def _literal(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError):  # the system also reads 127.1, 0x7f000001 and 2130706433
        return IPv4Address(socket.inet_aton(host))
    return None


def _check(host: str, addresses: list[Address], allowed: Sequence[str]) -> None:
    networks = [ip_network(one) for one in allowed if "/" in one]
    for address in map(_unwrapped, addresses):
        if not (host in allowed or _is_public(address) or any(address in one for one in networks)):
            raise Refused(
                f"{host} is on a private network, and Protege imports only public sites. "
                "If it is your own site, add it to PROTEGE_PRIVATE_HOSTS in the app's settings."
            )


def _unwrapped(address: Address) -> Address:
    """Return the IPv4 address that an IPv6 address stands for, if any."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: Address) -> bool:
    if address.is_multicast or any(address in one for one in _ALSO_PRIVATE):
        return False
    return address.is_global and (address.version == 4 or address in _PUBLIC_IPV6)
