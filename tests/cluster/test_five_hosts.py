"""A healthy node never goes dark: five hosts under the service and under load, through each fault
of faults.py. `tests/run --slow` runs all but the first."""

import pytest

import faults
from five_hosts import five_hosts
from launching import SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="these have deadlines")
slow = pytest.mark.slow
each_role = pytest.mark.parametrize("role", ["non-voter", "voter", "root"])


@pytest.fixture
def five():
    with five_hosts() as hosts:
        yield hosts


def test_the_heads_disk_hangs_and_then_the_head_is_lost(five):
    faults.bad_disk(five, "root", "hung", seconds=2)
    faults.reboot(five, "root")


@slow
@each_role
def test_a_reboot(five, role):
    faults.reboot(five, role)


@slow
@each_role
@pytest.mark.parametrize("trouble", ["full", "slow", "hung"])
def test_a_bad_disk(five, role, trouble):
    faults.bad_disk(five, role, trouble)


@slow
@each_role
def test_a_reboot_on_a_full_disk(five, role):
    faults.reboot_on_a_full_disk(five, role)


@slow
@pytest.mark.parametrize("role", ["non-voter", "root"])
def test_a_damaged_store(five, role):
    faults.damaged_store(five, role)


@slow
@pytest.mark.parametrize("power_cut", [False, True], ids=["live", "power-cut"])
def test_a_take_over_from_a_keeper_that_was_away(five, power_cut):
    faults.take_over(five, power_cut)


@slow
@each_role
def test_a_hung_host(five, role):
    faults.hang(five, role)


@slow
def test_a_start_names_the_disk_that_it_cannot_do_without(five):
    faults.two_bad_voters(five)


@slow
def test_a_flapping_host(five):
    faults.flap(five, "voter")


@slow
def test_a_partition_with_the_head_on_the_smaller_side(five):
    faults.partition(five)


@slow
def test_a_restart_of_each_service(five):
    faults.restart_services(five)
