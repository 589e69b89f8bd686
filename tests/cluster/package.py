"""The Python package, put together from its source and the build's libwelford."""

import functools
import sys
import tempfile
from pathlib import Path

from harness import BUILD, ROOT, run

LIBRARY = BUILD / "lib" / "libwelford.so"

_folder = tempfile.TemporaryDirectory()
PATH = Path(_folder.name)
(PATH / "welford").mkdir()
for _file in *(ROOT / "client/python/welford").glob("*.py"), LIBRARY:
    (PATH / "welford" / _file.name).symlink_to(_file)


@functools.cache
def sanitizer() -> str:
    """The runtime that must be loaded before the library, if it was built with ASan."""
    return "".join(word for word in run("ldd", LIBRARY).stdout.split() if "/libasan" in word)


def run_script(source, node, folder, *args, **options):
    """Runs a program that uses the package, with `node` as its server."""
    script = folder / "program.py"
    script.write_text(source)
    return run(sys.executable, script, *args, **options,
               env={"PYTHONPATH": str(PATH), "WELFORD_SERVER": node.address,
                    "LD_PRELOAD": sanitizer(), "ASAN_OPTIONS": "detect_leaks=0"})
