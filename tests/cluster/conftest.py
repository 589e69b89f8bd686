"""Fixtures for the end-to-end tests. Any cluster that a test leaves running must drain cleanly."""

from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("archived", "asking", "durable", "exact", "faults", "five_hosts",
                               "harness", "launching", "sorted_samples", "wire")

from durable import Site  # noqa: E402
from harness import WELFORDD, Cluster  # noqa: E402
from hosts import network  # noqa: E402
from isolation import isolate_network  # noqa: E402

_open_clusters = []


def pytest_configure():
    if not WELFORDD.exists():
        raise pytest.UsageError(f"{WELFORDD} is missing: run tests/run, or set WELFORD_BUILD")
    try:
        isolate_network()
    except OSError as error:
        raise pytest.UsageError(f"cannot make a network namespace: {error}. The tests need "
                                "unprivileged user namespaces, or root with CAP_SYS_ADMIN")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        for cluster in _open_clusters:
            report.sections.append((f"cluster at port {cluster.port}", cluster.log[-20000:]))


def _starter():
    with ExitStack() as stack:
        def start(*args, wait=True, **options):
            cluster = stack.enter_context(Cluster(*args, **options))
            _open_clusters.append(cluster)
            stack.callback(_open_clusters.remove, cluster)
            return cluster.wait_ready() if wait else cluster

        yield start


@pytest.fixture
def start():
    """start(ranks, *flags, **options) returns a Cluster that serves, or at once if wait=False."""
    yield from _starter()


@pytest.fixture(scope="module")
def start_shared():
    """As `start`, for a cluster that the tests of one file share."""
    yield from _starter()


@pytest.fixture(scope="module")
def cluster(start_shared):
    """Three ranks, shared by the tests of a file. Keep to series of your own: see `name`."""
    return start_shared(3)


@pytest.fixture
def site(start, tmp_path):
    """site.start("ash birch") starts a job with a state folder, and later the next one."""
    return Site(start, tmp_path / "state")


@pytest.fixture(scope="module")
def hosts():
    """Three hosts, as in start(3, hosts=hosts)."""
    with network("ash.example.org", "birch", "cedar") as three:
        yield three


@pytest.fixture
def name(request):
    """A series name that no other test uses, with no wildcard or space in it."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in request.node.name)[:200]
