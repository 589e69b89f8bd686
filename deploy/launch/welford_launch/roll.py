"""Follows changes to the config file and the hostfile while the service runs."""

import asyncio
import os
from contextlib import suppress

from . import Refusal, settings
from .service import Notices
from .survey import Surveyor


class Roll:
    def __init__(self, surveyor: Surveyor) -> None:
        self.trouble = ""  # why a change to the files was refused
        self._surveyor = surveyor
        self._stamps: list[tuple[int, int, int] | None] = []
        self._notices = Notices()

    def _stamp_files(self) -> list[tuple[int, int, int] | None]:
        def stamp(path: str) -> tuple[int, int, int] | None:
            try:
                facts = os.stat(path)
            except OSError:
                return None
            return facts.st_ino, facts.st_ctime_ns, facts.st_size

        return [stamp(str(self._surveyor.site.config)),
                stamp(self._surveyor.settings.get("hostfile") or "")]

    async def read(self) -> None:
        """Reads the files again. A mistake in them must not cost the cluster its job, so the last
        valid settings hold if this raises Refusal."""
        stamps = self._stamp_files()
        try:
            self._surveyor.settings = await asyncio.to_thread(settings.read, self._surveyor.site)
        except Refusal as refusal:
            trouble = f"{refusal}; going on with the earlier list of hosts"
            self._notices.say("config", trouble)
            self.trouble = trouble * (stamps != self._stamps)
            raise
        self._stamps, self.trouble = stamps, ""
        self._notices.say("config", "")

    async def refresh(self) -> None:
        """Reads the files again if they have changed."""
        if self._stamp_files() != self._stamps:
            with suppress(Refusal):
                await self.read()
