"""The check that CI makes of the daemon's includes, and the example in CONTRIBUTING.md."""
import re
import subprocess

import pytest

from harness import BUILD, ROOT


def check(root, file, included):
    path = root / "daemon" / file
    path.parent.mkdir(parents=True)
    path.write_text(f"#pragma once\n#include {included}\n")
    return subprocess.run([ROOT / ".ci/check-layout", root], capture_output=True, text=True)


@pytest.mark.parametrize("file, included, fault", [
    ("server/a.c", '"daemon/http/http.h"', "http/ is not above server/"),
    ("server/a.c", '"daemon/new/new.h"', "new/ is not above server/"),
    ("new/a.c", '"daemon/statsd/statsd.h"', "statsd/ is not above new/"),
    ("server/a.c", '"../http/http.h"', "paths from the root"),
    ("tree/a.h", '"daemon/base/system.h"', "only pure code"),
    ("new/parser/a.c", '"daemon/server/worker.h"', "only pure code"),
    ("query/a.c", "<time.h>", "calls no system"),
])
def test_an_include_against_the_layout_is_named(tmp_path, file, included, fault):
    done = check(tmp_path, file, included)
    assert done.returncode == 1
    assert done.stderr.startswith(f"daemon/{file}:2: ") and fault in done.stderr


def test_a_new_folder_is_a_protocol(tmp_path):
    assert check(tmp_path, "new/a.c", '"daemon/http/decoder.h"').returncode == 0


def test_the_example_of_a_protocol_compiles():
    [example] = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text())
    subprocess.run(["cc", "-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wconversion",
                    "-Werror", "-fsyntax-only", f"-I{ROOT}", f"-I{BUILD}/generated", "-xc", "-"],
                   input=example, text=True, check=True)
