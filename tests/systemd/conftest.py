"""Fixtures that boot machines. `tests/run --systemd` prepares and runs these tests."""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "cluster"))
pytest.register_assert_rewrite("exact", "harness", "installed", "machine")

from hosts import network  # noqa: E402
from isolation import isolate_network  # noqa: E402
from machine import boot  # noqa: E402

_machines = []


def pytest_configure():
    isolate_network()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for machine in _machines:
            report.sections.append((machine.name, machine.out("journalctl -n 40", status=None)))


@contextmanager
def _booted(layers):
    with network("ash", "birch") as hosts, ExitStack() as stack:
        stack.callback(_machines.clear)
        _machines.extend(stack.enter_context(boot(host, hosts, layers)) for host in hosts)
        yield list(_machines)


@pytest.fixture
def servers():
    """Two machines with only what the package depends on, and sshd."""
    with _booted("runtime:base") as machines:
        yield machines


@pytest.fixture(scope="module")
def workstations():
    """Two machines with the package, a compiler and Slurm, shared by the tests of a file."""
    with _booted("tools:runtime:base") as machines:
        for machine in machines:
            machine.run("dpkg -i /mnt/welford.deb")
        yield machines
