"""Has the node show what is wrong with its host, in the status of the whole cluster."""

import asyncio
from pathlib import Path

from . import service
from .admission import Admission
from .node import Node
from .roll import Roll
from .service import ERROR, log

LOOK_SECONDS = 3.0


def warnings_file() -> Path | None:
    """The node reads it as it starts, and at each reload."""
    folder = service.scratch_folder()
    return Path(folder, "warnings") if folder else None


async def run(node: Node, admission: Admission, roll: Roll) -> None:
    path, shown = warnings_file(), ""
    while True:
        await node.next_status()
        if roll.trouble:
            await roll.refresh()
        key_error = node.status.tree_key_error if node.status else ""
        warning = "; ".join(filter(None, [admission.warning, roll.trouble,
                                          key_error and f"no new job can start: {key_error}"]))
        if path and warning != shown:
            shown = warning
            try:
                path.write_text(service.printable(warning), encoding="utf-8")
            except OSError as error:
                log(ERROR, f"cannot write {path}: {error.strerror}")
            await node.reload()
        await asyncio.sleep(LOOK_SECONDS)
