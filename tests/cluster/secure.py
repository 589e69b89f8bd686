"""Certificates and tokens, made by the commands in docs/security.md, and nodes that use them."""

import re
import ssl
from pathlib import Path
from typing import Any, Callable

from harness import ROOT, Cluster, run, wait_until

MANUAL = (ROOT / "docs/security.md").read_text()
MAKE, SERVE, USE, _ = re.findall(r"```sh\n(.*?)```", MANUAL, re.S)


class Secrets:
    def __init__(self, folder: Path) -> None:
        run("sh", "-ec", MAKE, cwd=folder)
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
