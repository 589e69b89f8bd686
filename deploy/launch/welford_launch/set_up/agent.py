"""Runs as root on one host: reports what it holds, writes its files and drives its service.

This file's text is sent with each request, so it works whichever version the host has installed.
It therefore imports nothing of the launcher. It decides nothing either.
"""

import glob
import grp
import hashlib
import json
import os
import pwd
import socket
import stat
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator

MARK = "-- set-up --"  # the answer is the line after it
USER = "welford"
UNIT = "welford.service"
# What the running service has read, so that a run which was cut short is finished by the next.
IN_FORCE = "/run/welford-set-up.json"
LARGEST_FILE_BYTES = 4 << 20
START_SECONDS = 20  # a start that takes longer goes on, and the wait for the job reports on it
FAILING_SECONDS = 10  # for a node that has failed to start after all

Json = dict[str, Any]


class Failure(Exception):
    pass


def account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(USER)
    except KeyError:
        raise Failure(f"it has no user {USER}. Finish installing the service there") from None


def run(*command: str, as_service: bool = False, seconds: float = 60, **options: Any) -> str:
    if as_service and account().pw_uid != os.geteuid():
        user = account()
        # That user can trace the process, so it gets neither root's terminal nor its environment.
        options |= {"user": user.pw_uid, "group": user.pw_gid,
                    "extra_groups": os.getgrouplist(USER, user.pw_gid), "start_new_session": True,
                    "stdin": subprocess.DEVNULL, "env": {"PATH": os.defpath, "HOME": user.pw_dir}}
    try:
        done = subprocess.run(command, capture_output=True, timeout=seconds, **options)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise Failure(f"{' '.join(command[:2])} took over {seconds:g} s") from error
    if done.returncode != 0:
        raise Failure(" ".join(os.fsdecode(done.stderr).split())[:500]
                      or f"{command[0]} ended with status {done.returncode}")
    return os.fsdecode(done.stdout)


def output(*command: str, **options: Any) -> str:
    """What a command prints, or nothing if it fails."""
    with suppress(Failure):
        return run(*command, **options)
    return ""


@contextmanager
def entering(name: str) -> Iterator[Path]:
    """Yields the file's real path. The service's user can plant links in a folder of its own, so
    below such a folder this process has only that user's rights."""
    user = account()
    path = Path(user.pw_dir + name[1:] if name.startswith("~/") else name)
    folders = [*path.parents, *Path(os.path.realpath(path)).parents]
    with ExitStack() as stack:
        if user.pw_uid != os.geteuid() and (name.startswith("~/") or any(
                os.path.exists(each) and each.stat().st_uid == user.pw_uid for each in folders)):
            stack.callback(os.setgroups, os.getgroups())
            stack.callback(os.setegid, os.getegid())
            stack.callback(os.seteuid, os.geteuid())
            os.setgroups([])
            os.setegid(user.pw_gid)
            os.seteuid(user.pw_uid)
        try:
            yield Path(os.path.realpath(path))
        except OSError as error:
            raise Failure(f"{path}: {error.strerror}") from error


def read(name: str) -> tuple[str, os.stat_result] | None:
    with entering(name) as path, suppress(FileNotFoundError), \
            open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        facts = os.fstat(file.fileno())
        if not stat.S_ISREG(facts.st_mode) or facts.st_size > LARGEST_FILE_BYTES:
            raise Failure(f"{name} is not a plain file of up to {LARGEST_FILE_BYTES >> 20} MiB")
        return file.read(LARGEST_FILE_BYTES).decode(errors="surrogateescape"), facts
    return None


def group_id(name: str) -> int:
    with suppress(KeyError):
        return grp.getgrnam(name).gr_gid
    run("groupadd", "--system", name)
    return grp.getgrnam(name).gr_gid


def write(path: str, text: str, mode: int, owner: str | int, group: str, replaces: bool) -> None:
    """The file has its whole text, its owner and its mode before it has its name."""
    ids = pwd.getpwnam(owner).pw_uid if isinstance(owner, str) else owner, group_id(group)
    with entering(path) as target:
        is_root = os.geteuid() == 0
        if not is_root and USER not in (owner, group) and not mode & 0o004:
            raise Failure(f"{path} is not for the user {USER}, who owns a folder above it")
        target.parent.mkdir(0o755 if mode & 0o044 else 0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(text.encode(errors="surrogateescape"))
                file.flush()
                if is_root:
                    os.fchown(descriptor, *ids)
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            if replaces:
                os.replace(draft, target)
            else:
                os.link(draft, target)  # which fails if the name is taken
        finally:
            Path(draft).unlink(missing_ok=True)
        folder = os.open(target.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)


def unit() -> dict[str, str]:
    said = run("systemctl", "show", UNIT, "--property=ActiveState,UnitFileState,InvocationID,Job,"
               "StatusText,ExecMainStartTimestampMonotonic")
    return dict(line.split("=", 1) for line in said.split("\n") if "=" in line)


class Agent:
    def __init__(self, programs: str, config: str, node: str, reloaded: list[str]) -> None:
        self._programs, self._config, self._node, self._reloaded = programs, config, node, reloaded

    def _on_disk(self, unchanged_since: float = float("inf")) -> Json:
        """The config's text and a digest of what a reload reads. Either is None if it is newer."""
        def texts(names: list[str]) -> list[str] | None:
            files = list(filter(None, map(read, names)))
            is_newer = any(facts.st_ctime > unchanged_since for _, facts in files)
            return None if is_newer else [text for text, _ in files]

        config, others = texts([self._config]), texts(self._reloaded)
        return {"config": config[0] if config else None,
                "digest": others and hashlib.sha256(json.dumps(others).encode()).hexdigest()}

    def _in_force(self) -> Json:
        service = unit()
        noted: Json = json.loads((read(IN_FORCE) or ["{}"])[0])
        if noted.get("invocation") == service["InvocationID"]:
            return noted
        age = time.monotonic() - int(service["ExecMainStartTimestampMonotonic"]) / 1e6
        return {"invocation": service["InvocationID"], **self._on_disk(time.time() - age)}

    def _note(self, in_force: Json) -> None:
        if in_force["invocation"]:
            write(IN_FORCE, json.dumps(in_force), 0o600, "root", "root", True)

    def _probe(self) -> Json:
        """The launcher's findings, or nothing if it is too old to give them."""
        said = output(f"{self._programs}/welford-launch", f"--config={self._config}", "--probe",
                      self._node, "look", as_service=True, cwd="/")
        with suppress(ValueError, IndexError):
            return dict(json.loads(said.splitlines()[-1]))
        return {}

    def look(self, paths: list[str], private: list[str], tls_key: str, state: str) -> Json:
        files = {name: file for name in paths if (file := read(name))}
        service, in_force = unit(), self._in_force()
        host = socket.gethostname().lower()
        has_store = False
        with entering(state) as folder, suppress(FileNotFoundError):
            has_store = any(folder.glob("*/store.db"))
        package = output("dpkg-query", "-W", "-f=${db:Status-Status} ${Version}", "welford")
        return {
            "installed": True,
            "version": package.removeprefix("installed ") * package.startswith("installed "),
            "files": {name: text * (name not in private) for name, (text, _) in files.items()},
            "world_readable": [name for name, (_, facts) in files.items() if facts.st_mode & 0o004],
            "host_keys": [" ".join(Path(name).read_text().split()[:2])
                          for name in sorted(glob.glob("/etc/ssh/ssh_host_*_key.pub"))],
            "names": [host, host.partition(".")[0],
                      *output("hostname", "--fqdn", seconds=5).lower().split(),
                      *output("hostname", "--all-ip-addresses").split()],
            "signing_request": output(
                "openssl", "req", "-new", "-key", "/dev/stdin", "-subj", "/CN=Welford",
                input=os.fsencode(files[tls_key][0])) if tls_key in files else "",
            "has_store": has_store,
            "state": service["ActiveState"],
            "enabled": service["UnitFileState"] == "enabled",
            "config_in_force": in_force["config"],
            "reload_is_due": in_force["digest"] != self._on_disk()["digest"],
            "status": service["ActiveState"] == "active" and self._probe().get("status") or {},
        }

    def check(self, files: list[Json], flags: dict[str, str]) -> Json:
        """Has welfordd judge the files as they would be. `flags` has the path that each names."""
        texts, words, paths = {file["path"]: file["text"] for file in files}, [], {}
        with ExitStack() as stack:
            for flag, path in flags.items():
                if path in texts:
                    draft = stack.enter_context(open(os.memfd_create("welford"), "wb", buffering=0))
                    draft.write(texts[path].encode(errors="surrogateescape"))
                    os.fchown(draft.fileno(), account().pw_uid, -1)
                    os.fchmod(draft.fileno(), 0o600)
                    paths[draft.fileno()] = path
                    path = f"/proc/self/fd/{draft.fileno()}"
                words += [f"--{flag}", path]
            try:
                run(f"{self._programs}/welfordd", "--check-config", *words, as_service=True,
                    pass_fds=list(paths), cwd=os.path.dirname(self._config))
            except Failure as failure:
                cause = str(failure).removeprefix("welfordd: error: ")
                for descriptor in sorted(paths, reverse=True):
                    cause = cause.replace(f"/proc/self/fd/{descriptor}", paths[descriptor])
                raise Failure(cause) from failure
        return {}

    def put(self, files: list[Json], flags: dict[str, str], reload: bool) -> Json:
        self.check(files, flags)
        in_force = self._in_force()
        self._note(in_force)
        for file in files:
            write(**file)
        if reload:
            digest = self._on_disk()["digest"]
            run("systemctl", "reload", UNIT)
            self._note(in_force | {"digest": digest})
        return {}

    def activate(self, files: list[Json], enable: bool, start: bool) -> Json:
        for file in files:
            write(**file)
        if enable:
            run("systemctl", "enable", "--quiet", UNIT)
        if start:
            run("systemctl", "restart", "--no-block", UNIT)
            end = time.monotonic() + START_SECONDS
            while unit()["Job"] and time.monotonic() < end:
                time.sleep(0.1)
        return {}

    def join(self, restart: bool, tree_version: int, seconds: float) -> Json:
        """Waits until the node is in a job that is not about to be replaced. A node that no longer
        has this `tree_version` need only run, since its job forms once the voters have followed."""
        self.activate([], False, restart)
        end = deadline = time.monotonic() + seconds
        while True:
            service = unit()
            found = {} if service["Job"] else self._probe()
            status = found.get("status") or {}
            is_ahead = 0 < tree_version < status.get("tree_version", 0)
            if is_ahead and status["phase"] == "alone" or status.get("phase") == "serving" and not (
                    found["faults"] or status["wants_new_job"] or status["old_voters"]):
                self._note(self._in_force())
                return dict(status)
            if (found.get("service") or {}).get("node_error"):
                end = min(end, time.monotonic() + FAILING_SECONDS)
            elif status:
                end = deadline
            if time.monotonic() >= end or service["ActiveState"] in ("inactive", "failed") and \
                    not service["Job"]:
                why = service["StatusText"] or f"its service is {service['ActiveState']}"
                raise Failure(f"it has not joined: {why}")
            time.sleep(0.3)


def serve(host: Json, errand: str, arguments: Json) -> None:
    os.umask(0o022)
    try:
        answer = {"answer": getattr(Agent(**host), errand)(**arguments)}
    except (Failure, OSError) as failure:
        answer = {"failure": str(failure)}
    print(f"\n{MARK}\n{json.dumps(answer)}")
