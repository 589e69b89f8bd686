"""Where the cluster's files are, and the lines that the config file needs for them. Pure.

`welfordd --check-config` cannot give these paths: it fails while a file is missing or a certificate
has expired, which is when set-up is needed. It does judge every config before that takes effect.
"""

import posixpath
import re
from dataclasses import dataclass

SSH_KEY = "~/.ssh/id_ed25519"  # ~ is the home of the service's user
AUTHORIZED_KEYS = "~/.ssh/authorized_keys"
KNOWN_HOSTS = "~/.ssh/known_hosts"
ROLES = ("read", "push", "admin")
FOR_A_CLUSTER = {"hostfile": "hosts", "tree-key": "tree.key"}
FOR_TLS = {"listen": "0.0.0.0:7620", "http": "0.0.0.0:7820",
           "tls-cert": "node.pem", "tls-key": "node.key", "tokens": "tokens"}
FILE_KEYS = ("hostfile", "tree-key", "tls-cert", "tls-key", "tokens")

SETTING = re.compile(r"""(?:--)?(\w[\w-]*)\s*[=:]\s*(?:"(.*?)"|'(.*?)'|(.*?))(?:\s+[#;].*)?""")


def given(config: str) -> dict[str, list[str]]:
    """The keys that a config file sets, with their values."""
    values: dict[str, list[str]] = {}
    for line in re.split(r"[\r\n]", config):
        if match := SETTING.fullmatch(line.lstrip("\ufeff").strip()):
            key = match[1].lower().replace("_", "-")
            values.setdefault(key, []).append(match[2] or match[3] or match[4] or "")
    return values


def completed(config: str, wanted: dict[str, str]) -> str:
    """Appends the settings that the config lacks, and leaves the operator's own as they are."""
    lines = [f"{key} = {value}\n" for key, value in wanted.items() if key not in given(config)]
    if not lines:
        return config
    return config.rstrip("\n") + "\n\n# Added by welford-launch --set-up\n" + "".join(lines)


@dataclass(frozen=True)
class Layout:
    """The paths, which are the same on every host."""

    config: str
    settings: dict[str, list[str]]  # those that the config file of the operator's host gives

    def beside(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(self.config), name)

    def path(self, key: str) -> str:
        """The file that one of FILE_KEYS names, or will name."""
        return self.beside(self.settings.get(key, [(FOR_A_CLUSTER | FOR_TLS)[key]])[0])

    def token(self, role: str) -> str:
        return self.beside(f"{role}.token")

    @property
    def authority(self) -> str:
        return self.beside("ca.pem")

    @property
    def authority_key(self) -> str:
        return self.beside("authority/ca.key")

    @property
    def private(self) -> list[str]:
        """The keys that never leave their host."""
        return [self.path("tls-key"), self.authority_key]

    @property
    def everything(self) -> list[str]:
        return [self.config, *map(self.path, FILE_KEYS), *map(self.token, ROLES), self.authority,
                self.authority_key, SSH_KEY, AUTHORIZED_KEYS, KNOWN_HOSTS]

    @property
    def reloaded(self) -> list[str]:
        """The files that `systemctl reload` reads again."""
        return [self.path(key) for key in FILE_KEYS if key != "tree-key"]
