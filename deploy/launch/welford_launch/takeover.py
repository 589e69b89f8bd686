"""The file in which --take-over --next-start waits for the service to start."""

import os
from pathlib import Path

from . import Refusal
from .settings import Settings

FILE_NAME = ".take-over"  # no node's name starts with a dot
FLAGS = ("--take-over", "--accept-loss")


def note_path(settings: Settings) -> Path | None:
    folder = settings.get("state-dir")
    return Path(folder, FILE_NAME).absolute() if folder else None


def leave_note(settings: Settings, node: str, flags: list[str]) -> Path:
    """Writes the flags to a file for the next start, since the service's command line is fixed.
    The file also names the node, since hosts may share a state folder."""
    path = note_path(settings)
    if not path:
        raise Refusal("there is no state-dir to leave that in. Start the service, and then run "
                      "welford-launch --take-over")
    try:
        path.unlink(missing_ok=True)
        with path.open("x") as note:
            os.fchmod(note.fileno(), 0o644)  # root may write it for the service's user
            note.write(" ".join([*flags, node]) + "\n")
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error
    return path


def read_note(path: Path | None, node: str) -> list[str]:
    try:
        noted = path.read_text(errors="replace").split() if path and os.path.exists(path) else []
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from error
    return [flag for flag in FLAGS if flag in noted and node in noted]
