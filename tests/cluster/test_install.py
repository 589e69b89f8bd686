"""`cmake --install`, moved elsewhere and used by an ordinary user. tests/systemd has the .deb."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, run
from installed import assert_main_job_runs
from launching import MPIRUNS
from listeners import parse_listeners
from manual import assert_links_lead_somewhere
from mpi_jobs import LOCAL_MPIRUN, build
from package import sanitizer

pytestmark = [pytest.mark.xdist_group("install"),
              pytest.mark.skipif(sanitizer() != "", reason="a sanitized build is not installed")]

INCLUDE = Path("/usr/include")
PROGRAM = """
#include <stdio.h>
#include <welford.h>

int main(void)
{
    welford *handle;
    welford_series series;
    if (welford_open(NULL, &handle) || welford_series_open(handle, "linked", NULL, &series) ||
        welford_push(handle, series, 7))
        return 1;
    return welford_close(handle, 60000);
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(User C)
find_package(Welford 0.1 REQUIRED)
add_executable(shared program.c)
target_link_libraries(shared Welford::welford)
add_executable(static program.c)
target_link_libraries(static Welford::static)
"""
BUILDS = {
    "pkg-config": """
        cc program.c -o shared $(pkg-config --cflags --libs welford) \
            -Wl,-rpath,"$(pkg-config --variable=libdir welford)"
        cc program.c -o static $(pkg-config --cflags --libs --static welford |
                                 sed s/-lwelford/-l:libwelford.a/)""",
    "cmake": "cmake -G Ninja . && ninja",
}


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory(prefix="welford-") as name:
        folder = Path(name)
        folder.chmod(0o777)
        run("cmake", "--install", BUILD, "--prefix", folder / "first")
        yield (folder / "first").rename(folder / "moved")


def one(prefix, name):
    (found,) = prefix.rglob(name)
    return found


def as_user(prefix, script):
    if Path("/proc/self/uid_map").read_text().split()[2] == "1":  # root of a user namespace only
        drop = ["unshare", "--map-user=65534", "--map-group=65534"]
    else:
        drop = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    return run(*drop, "env", "-i", f"HOME={prefix.parent}", f"TMPDIR={prefix.parent}",
               f"PATH={prefix}/bin:/usr/bin:/bin",
               f"PKG_CONFIG_PATH={one(prefix, 'pkgconfig')}",
               "sh", "-ec", script, cwd=prefix.parent).stdout


def options_of(prefix, *command):
    text = run(prefix / "bin" / command[0], *command[1:], "--help").stdout
    found = set(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", text))
    assert "--help" in found and len(found) > 3
    return found


def commands(prefix):
    text = run(prefix / "bin/welford", "--help").stdout
    return re.findall(r"(?m)^  (\w+)", text.split("Commands:")[1].split("\n\n")[0])


def command_lines(prefix):
    return [("welfordd",), ("welford-launch",), ("welford",),
            *(("welford", command) for command in commands(prefix))]


def complete(prefix, line):
    """What Tab offers at the end of `line`."""
    script = """
        . /usr/share/bash-completion/bash_completion
        COMP_LINE=$2 COMP_POINT=${#2}
        read -ra COMP_WORDS <<<"$2"
        [[ $2 == *' ' ]] && COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        . "$1/share/bash-completion/completions/${COMP_WORDS[0]}"
        read -r _ _ function _ < <(complete -p "${COMP_WORDS[0]}")
        $function
        echo "${COMPREPLY[*]}"
    """
    return set(run("bash", "-c", script, "-", prefix, line, cwd=prefix).stdout.split())


def test_an_ordinary_user_runs_the_main_job_and_the_c_example(prefix):
    assert_main_job_runs(lambda script: as_user(prefix, script))


def test_an_ordinary_user_runs_a_cluster_on_loopback(prefix):
    found = parse_listeners(as_user(prefix, """
        welford-launch --nodes 2 -- --listen 127.0.0.1:9720 --http off &
        trap 'kill $!; wait $!' EXIT
        welford status --wait 60s -s 127.0.0.1:9720 >&2
        ss -Hltnp"""))
    assert {each.address for each in found if each.program in MPIRUNS} == {"127.0.0.1", "::1"}


@pytest.mark.parametrize("tool", BUILDS)
def test_a_program_links_shared_and_static(prefix, start, tmp_path, tool):
    (tmp_path / "program.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run("sh", "-ec", BUILDS[tool], cwd=tmp_path,
        env={"PKG_CONFIG_PATH": str(one(prefix, "pkgconfig")), "CMAKE_PREFIX_PATH": str(prefix)})
    assert f"libwelford.so.0 => {prefix}/" in run("ldd", tmp_path / "shared").stdout
    assert "libwelford" not in run("ldd", tmp_path / "static").stdout
    node = start()[0]
    for program in "shared", "static":
        run(tmp_path / program, env={"WELFORD_SERVER": node.address})
    assert node.series("linked")["sum"] == 14


@pytest.mark.parametrize("library, table", [("libwelford.so.0", "-D"), ("libwelford.a", "-g")])
def test_the_library_exports_its_api_and_nothing_else(prefix, library, table):
    header = run("cc", "-E", "-P", prefix / "include/welford.h").stdout
    exported = run("nm", table, "--defined-only", "-j", one(prefix, library)).stdout.split()
    assert "welford_push" in exported
    assert set(exported) == set(re.findall(r"\b(welford_\w+)\(", header))


def test_nothing_installed_needs_the_checkout_or_the_first_prefix(prefix):
    for path in prefix.rglob("*"):
        if path.is_file() and path.suffix != ".service":
            binary = path.read_bytes().startswith((b"\x7fELF", b"!<arch>"))
            text = run("readelf", "-d", path).stdout if binary else path.read_text("latin-1")
            for place in f"{ROOT}/client", f"{ROOT}/deploy", f"{BUILD}/", f"{prefix.parent}/first":
                assert place not in text, path


def test_the_installed_manual_has_what_it_links_to(prefix):
    assert_links_lead_somewhere(prefix / "share/doc/welford")


def test_the_notices_name_all_that_is_compiled_in(prefix):
    # By the debug information. The compiler's and the C library's headers need no notice, and nor
    # do the few inline lines of libunistring, which is under the LGPL and loaded at run time.
    exempt = {"c++", "unistr.h", "stdlib.h", "ctype.h"}
    exempt |= {folder.name for folder in INCLUDE.glob("*-linux-*")}
    notices = (prefix / "share/doc/welford/NOTICES").read_text()
    compiled = set()
    for binary in prefix / "bin/welfordd", prefix / "bin/welford", one(prefix, "libwelford.so.0"):
        lines = run("readelf", "--debug-dump=decodedline", "-W", binary).stdout
        compiled |= set(re.findall(rf"{INCLUDE}/([^/:]+)", lines)) - exempt
    assert {"xxhash.h", "fast_float"} <= compiled
    assert [name for name in compiled if name.removesuffix(".h") not in notices.lower()] == []

    banners = re.findall(r"/\*!\n \* (\S+) v.*\n.*\n \* \(c\) \d+ (.*)",
                         (prefix / "bin/welfordd").read_text("latin-1"))
    assert len(banners) >= 2
    for name, holder in banners:
        assert re.search(rf"(?m)^{name}: +Copyright .* {holder}$", notices)


def test_the_unit_names_the_launcher_where_it_was_installed(prefix):
    unit = (prefix / "lib/systemd/system/welford.service").read_text()
    assert f'\nExecStart="{prefix.parent}/first/bin/welford-launch"\n' in unit


def test_the_man_pages_render_and_name_every_option(prefix):
    for line in command_lines(prefix):
        page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", one(prefix, f"{line[0]}.[18]"))
        assert page.stderr == ""
        listed = set(re.findall(r"(?m)^ {7}(?:-\w, )?(--[\w-]+)", page.stdout))
        assert options_of(prefix, *line) <= listed


def test_completion_offers_every_command_and_option(prefix):
    assert complete(prefix, "welford ") == set(commands(prefix)) >= {"push", "forget"}
    for line in command_lines(prefix):
        assert complete(prefix, " ".join(line) + " --") == options_of(prefix, *line)
    assert complete(prefix, "welford push x --file incl") == {"include"}
    assert complete(prefix, "welfordd --state-dir sh") == {"share"}
    assert complete(prefix, "welfordd --threads ") == set()


def test_the_sample_config_has_every_key_with_its_true_default(prefix, tmp_path):
    def settings(path):
        return run(prefix / "bin/welfordd", "--config", path, "--check-config").stdout

    sample = Path(shutil.copy(prefix / "share/welford/welford.conf", tmp_path))
    as_shipped = settings(sample)
    assert "/var/lib/welford/state" in as_shipped
    keys = set(re.findall(r"(?m)^#?([a-z-]+)(?= =)", sample.read_text()))
    for option in options_of(prefix, "welfordd") - {f"--{key}" for key in keys}:
        (tmp_path / "other").write_text(f"{option[2:]} = x\n")
        refusal = run(prefix / "bin/welfordd", "--config", tmp_path / "other", status=2).stderr
        assert "cannot be in a config file" in refusal

    # Not those whose value is only a placeholder or a suggestion.
    text, defaults = re.subn(r"(?m)^#([a-z-]+ = [a-z0-9])", r"\1", sample.read_text())
    sample.write_text(text)
    assert defaults > 10
    before, after = set(as_shipped.splitlines()), set(settings(sample).splitlines())
    assert before <= after
    assert all(line.endswith(" = off") for line in after - before)  # an unset switch is not listed


def test_the_installed_mpi_library_reports_and_the_fortran_module_is_there(prefix, start, tmp_path):
    program = build("mpicc", "ranks.c", tmp_path / "ranks", "-pthread")
    done = run(prefix / "bin/welford", "run", "-s", start()[0].address, "--job", "installed", "--",
               *LOCAL_MPIRUN, "-n", 2, program, "sum")
    assert done.stdout == "sum 1\n" and "Job installed: 2 ranks" in done.stderr
    assert one(prefix, "welford.f90").parent == one(prefix, "welford.h").parent
