"""The operator's permission to take over, which holds until one start has served."""

import os
from pathlib import Path

from . import Refusal
from .settings import Settings

FILE_NAME = ".take-over"  # no node's name starts with a dot


def note_path(settings: Settings) -> Path | None:
    folder = settings.get("state-dir")
    return Path(folder, FILE_NAME) if folder else None


def leave_note(settings: Settings, flags: list[str]) -> Path:
    """Writes the flags to a file for the next start, since the service's command line is fixed."""
    path = note_path(settings)
    if not path:
        raise Refusal("there is no state-dir, and so nothing to take over")
    try:
        path.unlink(missing_ok=True)
        with path.open("x") as note:
            os.fchmod(note.fileno(), 0o644)  # root may write it for the service's user
            note.write(" ".join(flags) + "\n")
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error
    return path


class TakeOver:
    def __init__(self, flags: list[str]) -> None:
        self._given = flags
        self._note: Path | None = None

    def flags(self, settings: Settings) -> list[str]:
        """Returns the take-over flags for the next start, from the command line and from the
        file."""
        path = note_path(settings)
        self._note = path if path and os.path.exists(path) else None
        try:
            noted = self._note.read_text(errors="replace").split() if self._note else []
        except OSError as error:
            raise Refusal(f"cannot read {path}: {error.strerror}") from error
        return [flag for flag in ("--take-over", "--accept-loss") if flag in self._given + noted]

    def spend(self) -> None:
        self._given = []
        if self._note:
            self._note.unlink(missing_ok=True)
