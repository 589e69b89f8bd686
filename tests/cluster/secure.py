"""Certificates and tokens, made by the commands in docs/security.md, and nodes that use them."""

import re
import ssl
from pathlib import Path
from typing import Any, Callable

from harness import ROOT, Cluster, run, wait_until

MANUAL = (ROOT / "docs/security.md").read_text()
MAKE, SERVE, USE, *_ = re.findall(r"```sh\n(.*?)```", MANUAL, re.S)


class Secrets:
    def __init__(self, folder: Path, more_names: str = "") -> None:
        script = MAKE.replace("names=", f"names={more_names},") if more_names else MAKE
        run("sh", "-ec", script, cwd=folder)
        self.folder = folder
        self.ca = folder / "ca.pem"
        self.tls = ["--tls-cert", folder / "node.pem", "--tls-key", folder / "node.key"]
        self.tokens = ["--tokens", folder / "tokens"]
        self.file("wrong").write_text(self.token("admin")[:-1] + "x")

    def file(self, role: str) -> Path:
        return self.folder / f"{role}.token"

    def token(self, role: str) -> str:
        return self.file(role).read_text().strip()

    def options(self, role: str | None) -> list[object]:
        """For the CLI."""
        return ["--tls-ca", self.ca, *(["--token-file", self.file(role)] if role else [])]

    def dated(self, start: str, end: str) -> Path:
        """A certificate for the node's key, valid between these years."""
        (self.folder / "index").write_text("")
        (self.folder / "ca.cnf").write_text(
            "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\n"
            "default_md=sha256\npolicy=any\ncopy_extensions=copy\n[any]\nCN=supplied\n")
        run("sh", "-ec", "openssl req -new -key node.key -subj /CN=Welford -out request "
            "-addext subjectAltName=IP:127.0.0.1; openssl ca -batch -config ca.cnf -cert ca.pem "
            f"-keyfile ca.key -in request -notext -out {start}.pem "
            f"-startdate {start}0102030405Z -enddate {end}0102030405Z", cwd=self.folder)
        return self.folder / f"{start}.pem"

    def context(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.ca)

    def assert_absent(self, text: str) -> None:
        for role in "read", "push", "admin":
            assert self.token(role)[:16] not in text and self.token(role)[-16:] not in text


def start_guarded(start: Callable[..., Cluster], *args: Any, **options: Any) -> Cluster:
    """For a cluster that would refuse the harness's own Hello."""
    cluster = start(*args, wait=False, **options)
    wait_until(lambda: cluster.process.poll() is not None
               or all("serving on" in node.log for node in cluster), "every rank to serve")
    assert cluster.process.poll() is None, cluster.log
    return cluster
