"""The Fortran module."""

import re

import pytest

from exact import assert_accurate
from harness import BUILD, ROOT, run
from mpi_jobs import SOURCES, settings

MODULE = ROOT / "client/fortran/welford.f90"
FIGURES = ("count sum mean m2 variance stddev sample_variance sample_stddev min max last last_sum "
           "quantiles_covered").split()


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared()[0]


@pytest.fixture(scope="module")
def compile_and_run(node, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fortran")
    compiler = ["gfortran", "-std=f2008", "-Wall", "-Wextra", "-Werror", "-fcheck=bounds,pointer"]
    run(*compiler, "-c", MODULE, cwd=folder)

    def go(source):
        run(*compiler, source, "welford.o", f"-L{BUILD}/lib", "-lwelford",
            f"-Wl,-rpath,{BUILD}/lib", cwd=folder)
        return run(folder / "a.out", env=settings(WELFORD_SERVER=node.address))

    return go


def test_each_call(node, compile_and_run):
    done = compile_and_run(SOURCES / "user.f90")
    bad_server, *lines = done.stdout.splitlines()
    figures = [float(word) for word in lines.pop(4).split()]
    assert bad_server.startswith("1 ") and "127.0.0.1:" in bad_server
    assert lines == ["1 size(values) is not size(series)", "1", "43", "f.x|é b||-3", "1 1 T",
                     "2 4 T F 2.0", "T 0", "0"]
    assert done.stderr == "welford: the client is not open\n"

    x = node.series("f.x")
    cube = list(range(1, 9))
    assert_accurate(x, [10, 20, 5, 7, 1, 2, 5, 6, *cube, 1, 2, 1, 2, 3, 4, *cube, 30, 30])
    assert figures == pytest.approx([*(x[name] for name in FIGURES), 30, x["quantiles"]["0.5"], 1])
    assert_accurate(node.series("f.first"), [100, 1, 3])
    assert_accurate(node.series("f.second", "-t", "a=b"), [200, 2, 4])
    assert node.series("f.named")["tags"] == {"step": str(2**40)}
    summary = node.series("f.step", "-t", "rank=4")
    assert [summary[name] for name in ("count", "mean", "m2", "max")] == [500, 2, 0.5, 9]


def test_the_manuals_example(compile_and_run, tmp_path):
    example = re.search(r"(?s)```fortran\n(.*?)```", (ROOT / "docs/fortran.md").read_text())[1]
    (tmp_path / "job.f90").write_text(example)
    done = compile_and_run(tmp_path / "job.f90")
    assert (done.stdout, done.stderr) == ("rank 0: mean 0.50\n", "")


def test_the_constants_are_those_of_the_header():
    header = (ROOT / "client/lib/welford.h").read_text()
    constants = re.findall(r"(WELFORD_\w+) = (-?\d+)", MODULE.read_text())
    assert len(constants) > 15
    for name, value in constants:
        assert re.search(rf"{name} (= |\(){value}\b", header), name
