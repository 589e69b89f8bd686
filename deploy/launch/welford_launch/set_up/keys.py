"""Makes keys, tokens and certificates, with openssl and ssh-keygen.

Those programs get each secret as a file in memory, so that none is on a disk or a command line.
"""

import ipaddress
import os
import re
import secrets
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Sequence

from .. import Refusal
from .plan import Certificate

AUTHORITY_DAYS = 7300
CERTIFICATE_DAYS = 825  # the longest that Apple's systems accept
DAY_SECONDS = 86400

SIGNING = """
[ca]
default_ca = welford
[welford]
database = index
new_certs_dir = .
rand_serial = yes
default_md = sha256
policy = policy
x509_extensions = extensions
[policy]
commonName = supplied
[extensions]
subjectKeyIdentifier = hash
"""
AS_AUTHORITY = """
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, keyCertSign
"""
AS_SERVER = """
authorityKeyIdentifier = keyid
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth
"""


class Text(str):
    """An argument of `run` that the program gets as a file with this text."""


def run(*command: str, folder: str | None = None) -> str:
    with ExitStack() as stack:
        words, descriptors = [], []
        for word in command:
            if isinstance(word, Text):
                file = stack.enter_context(open(os.memfd_create("welford"), "wb", buffering=0))
                os.fchmod(file.fileno(), 0o600)
                file.write(os.fsencode(word))
                descriptors.append(file.fileno())
                word = f"/proc/self/fd/{file.fileno()}"
            words.append(word)
        try:
            # With no terminal, a key that has a passphrase fails, and nothing waits for input.
            done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, cwd=folder,
                                  pass_fds=descriptors, start_new_session=True)
        except OSError as error:
            raise Refusal(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        cause = " ".join(os.fsdecode(done.stderr).split())[:300]
        raise Refusal(f"{command[0]} {command[1]} failed: {cause}")
    return os.fsdecode(done.stdout)


def tls_key() -> str:
    return run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")


def signing_request(key: str) -> str:
    return run("openssl", "req", "-new", "-key", Text(key), "-subj", "/CN=Welford")


def _sign(request: str, subject: str, days: int, extensions: str, *signer: str) -> str:
    """The certificate starts a day ago, so that a host whose clock is behind takes it at once.
    Only `openssl ca` can do that, and it wants a folder for its records."""
    start = time.strftime("%y%m%d%H%M%SZ", time.gmtime(time.time() - DAY_SECONDS))
    with tempfile.TemporaryDirectory(prefix="welford-") as folder:
        Path(folder, "index").touch()
        return run("openssl", "ca", "-batch", "-notext", "-config", Text(SIGNING + extensions),
                   "-in", Text(request), "-subj", f"/CN={subject}", "-startdate", start,
                   "-days", str(days - 1), *signer, folder=folder)


def alternative_names(names: Sequence[str]) -> list[str]:
    """Leaves out what is neither an address nor a host name, since a host reports its own."""
    entries = []
    for name in names:
        try:
            entries.append(f"IP:{ipaddress.ip_address(name.partition('%')[0])}")
        except ValueError:
            entries += [f"DNS:{name}"] * bool(re.fullmatch(r"[a-z0-9_.-]{1,253}", name))
    return list(dict.fromkeys(entries))


def issue(request: str, names: Sequence[str], authority: tuple[str, str]) -> str:
    extensions = f"{AS_SERVER}subjectAltName = {', '.join(alternative_names(names))}\n"
    return _sign(request, "Welford node", CERTIFICATE_DAYS, extensions,
                 "-keyfile", Text(authority[0]), "-cert", Text(authority[1]))


def self_signed(key: str) -> str:
    return run("openssl", "req", "-x509", "-key", Text(key), "-subj", "/CN=Welford")


def inspect(certificate: str, authority: str) -> Certificate:
    said = run("openssl", "x509", "-in", Text(certificate), "-noout", "-enddate",
               "-ext", "subjectAltName")
    end = ssl.cert_time_to_seconds(said.partition("\n")[0].partition("=")[2])
    names = [name.lower() for name in re.findall(r"DNS:([^,\s]+)", said)]
    names += [str(ipaddress.ip_address(address))
              for address in re.findall(r"IP Address:([\dA-F.:]+)", said)]
    found = Certificate(False, (end - time.time()) / DAY_SECONDS, names)
    with suppress(Refusal):
        run("openssl", "verify", "-no_check_time", "-trusted", Text(authority), Text(certificate))
        found.is_ours = True
    return found


class Maker:
    def token(self) -> str:
        return secrets.token_hex(32) + "\n"

    def ssh_key(self) -> str:
        """ssh-keygen needs a path to write to, so it gets a private folder in memory."""
        with tempfile.TemporaryDirectory(prefix="welford-", dir="/dev/shm") as folder:
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "welford", "-f", "key",
                folder=folder)
            return Path(folder, "key").read_text()

    def public_ssh_key(self, key: str) -> str:
        return " ".join(run("ssh-keygen", "-y", "-P", "", "-f", Text(key)).split()[:2])

    def authority(self) -> tuple[str, str]:
        """Its name is unique, so that a client can trust several clusters' authorities."""
        key = tls_key()
        return key, _sign(signing_request(key), f"Welford authority {secrets.token_hex(4)}",
                          AUTHORITY_DAYS, AS_AUTHORITY, "-selfsign", "-keyfile", Text(key))


class Sketcher(Maker):
    """For a plan that is only shown or checked. It makes nothing that needs a folder."""

    UNMADE = "not made yet"

    def ssh_key(self) -> str:
        return self.UNMADE

    def public_ssh_key(self, key: str) -> str:
        return key if key == self.UNMADE else super().public_ssh_key(key)

    def authority(self) -> tuple[str, str]:
        return self.UNMADE, self.UNMADE
