"""Builds libwelford with CMake, into the Python package."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
NEEDS = ("On Debian or Ubuntu: apt install gcc make cmake libprotobuf-c-dev protobuf-c-compiler "
         "libgnutls28-dev libunistring-dev libxxhash-dev")


def cmake(*arguments: object) -> None:
    if not shutil.which("cmake"):
        raise SystemExit(f"Building libwelford needs cmake, which is not on the PATH. {NEEDS}")
    if subprocess.run(["cmake", *map(str, arguments)]).returncode != 0:
        raise SystemExit(f"Building libwelford failed, for the reason above. {NEEDS}")


class BuildLibrary(build_ext):
    def get_ext_filename(self, name: str) -> str:
        return os.path.join(*name.split(".")) + ".so"  # loaded by ctypes, so tied to no Python

    def build_extension(self, extension: Extension) -> None:
        folder = Path(self.build_temp).resolve()
        generator = "Ninja" if shutil.which("ninja") else "Unix Makefiles"
        cmake("-S", ROOT, "-B", folder, "-G", generator, "-DCMAKE_BUILD_TYPE=Release",
              "-DWELFORD_CLIENT_ONLY=ON", "-DWELFORD_WERROR=OFF")
        cmake("--build", folder, "--target", "welford_shared", "--parallel", os.cpu_count() or 1)
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / "lib" / "libwelford.so", target)


# Setuptools would otherwise work in build/, which is CMake's.
with tempfile.TemporaryDirectory() as scratch:
    setup(version=re.findall(r"Welford VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
          ext_modules=[Extension("welford.libwelford", sources=[])],
          cmdclass={"build_ext": BuildLibrary},
          options={"build": {"build_base": scratch}})
