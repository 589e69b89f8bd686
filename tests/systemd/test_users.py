"""Ordinary users, with no checkout: by hand, and in a Slurm job."""

import json

import pytest

from exact import assert_accurate
from harness import wait_until
from installed import assert_main_job_runs
from listeners import parse_listeners

SLURM_CONF = """
ClusterName=test
SlurmctldHost=ash
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
SlurmdParameters=config_overrides
NodeName=ash,birch CPUs=2 RealMemory=1000
PartitionName=all Nodes=ALL Default=YES
"""
SCRIPT = "/usr/share/welford/slurm/with-welford.sbatch"


def test_the_main_job_from_the_package(workstations):
    assert_main_job_runs(lambda script: workstations[0].out(script, "user"))


def test_the_main_job_from_an_install_of_a_clone(workstations):
    machine = workstations[1]
    machine.run("dpkg --purge welford")
    try:
        paths = "export PATH=/mnt/prefix/bin:$PATH PKG_CONFIG_PATH=/mnt/prefix/lib/pkgconfig"
        assert_main_job_runs(lambda script: machine.out(paths + script, "user"))
    finally:
        machine.run("dpkg -i /mnt/welford.deb")


@pytest.fixture(scope="module")
def slurm(workstations):
    """The first of two Slurm nodes. Their image gave them the same munge key."""
    head = workstations[0]
    for machine in workstations:
        machine.write("/etc/slurm/slurm.conf", SLURM_CONF)
        # It uses no cgroups here, but would refuse to guess on a host that has both versions.
        machine.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
        machine.run("systemctl restart slurmd" + " slurmctld" * (machine is head))
    wait_until(lambda: head.out("sinfo -h -o '%t %D'", status=None) == "idle 2", "Slurm's nodes")
    return head


def submit(slurm, task, options=""):
    """Runs `task` on every CPU of both nodes."""
    return slurm.out(f"sbatch --parsable -N 2 --ntasks-per-node 2 {options} {SCRIPT} "
                     f"srun sh -c '{task}'", "user")


def client_of(job):
    """What follows a command of welford, for the job's node on this host."""
    return f"-s 127.0.0.1:{20000 + int(job)} --token-file /tmp/welford-{job}-*/token"


def wait_for_tasks(slurm, job):
    wait_until(lambda: slurm.run(f"welford wait task --until 'count == 4' {client_of(job)}",
                                 status=None).returncode == 0, "the tasks' samples")


def finish(slurm, job):
    """The job's exit status and its saved answer."""
    wait_until(lambda: not slurm.out("squeue -h"), "the job to end")
    print(slurm.out(f"cat slurm-{job}.out", "user"))  # shown on a failure
    assert not slurm.pids("welfordd") and not slurm.out(f"find /tmp -name 'welford-{job}-*'")
    status = slurm.out(f"scontrol show job {job}").split(" ExitCode=")[1].split(":")[0]
    return int(status), json.loads(slurm.out(f"cat welford-{job}.json", "user"))


@pytest.mark.parametrize("options", ["", "--export=NONE"])
def test_a_slurm_job_saves_its_statistics(slurm, options):
    status, answer = finish(slurm, submit(slurm, "welford push task $SLURM_PROCID", options))
    assert (status, answer["nodes"]["reporting"]) == (0, 2)
    assert_accurate(answer["series"][0], range(4))


def test_a_slurm_job_of_mpi_ranks_from_a_users_own_install(slurm):
    job = slurm.out("""
        export PATH=/mnt/prefix/bin:$PATH
        sbatch --parsable -N 2 --ntasks-per-node 2 /mnt/prefix/share/welford/slurm/*.sbatch \\
            mpirun sh -c 'readlink /proc/$(pgrep -x welfordd)/exe | grep -q ^/mnt/ &&
                          welford push rank $OMPI_COMM_WORLD_RANK'""", "user")
    status, answer = finish(slurm, job)
    assert status == 0
    assert_accurate(answer["series"][0], range(4))


def test_a_slurm_job_that_fails_keeps_its_status(slurm):
    status, answer = finish(slurm, submit(slurm, "exit 7"))
    assert (status, answer["series"]) == (7, [])


def test_a_slurm_job_near_its_time_limit_saves_its_statistics(slurm):
    job = submit(slurm, "welford push task $SLURM_PROCID; sleep 600")
    wait_for_tasks(slurm, job)
    slurm.run(f"scontrol update job={job} TimeLimit=1")
    status, answer = finish(slurm, job)
    assert status != 0 and "near: ending srun" in slurm.out(f"cat slurm-{job}.out", "user")
    assert_accurate(answer["series"][0], range(4))


@pytest.mark.parametrize("name", ["URG", "USR1"])
def test_a_slurm_job_survives_a_warning_before_its_command(slurm, name):
    """URG comes all the time from the shell's start on, and USR1 while the nodes start."""
    sender = "pgrep -u user -x srun" if name == "USR1" else "pgrep -u user -x slurm_script"
    job = submit(slurm, "sleep 600", "--hold")
    slurm.run(f"""scontrol release {job}
                  until {sender}; do :; done
                  while pkill -{name} -o -u user -x slurm_script; do sleep 0.01; done""")
    status, answer = finish(slurm, job)
    assert (status, answer["series"], answer["nodes"]["reporting"]) == (1, [], 2)
    assert "not starting srun" in slurm.out(f"cat slurm-{job}.out", "user")


def test_a_slurm_job_is_closed_to_other_users_and_leaves_no_secret(slurm, workstations):
    job = submit(slurm, "welford push task $SLURM_PROCID; sleep 600")
    wait_for_tasks(slurm, job)
    secrets = slurm.out(f"cat /tmp/welford-{job}-*/token /tmp/welford-{job}-*/*.key").split()
    assert len(set(secrets)) == 3
    for machine in workstations:
        for command in "query", "push x 1", "delete task":
            assert "token" in machine.run(f"welford {command} -s 127.0.0.1:{20000 + int(job)}",
                                          "daemon", status=1).stderr
        assert "Permission denied" in machine.run(f"ls /tmp/welford-{job}-*/", "daemon",
                                                  status=2).stderr
        public = machine.out("ps -eww -o args; cat /home/user/slurm-*.out", status=None)
        assert not any(secret in public for secret in secrets)

        ports = [each.port for each in parse_listeners(machine.out("ss -Hltnp4"))
                 if each.program in ("mpirun", "orted", "welfordd")
                 and each.port != 20000 + int(job)]
        assert len(ports) >= 3
        for caller in workstations:
            address = "127.0.0.1" if caller is machine else machine.ip
            calls = "".join(f"(timeout 1 bash -c ': </dev/tcp/{address}/{port}' && echo {port}) &\n"
                            for port in [*ports, 22])
            assert caller.out(f"{calls} wait", "daemon") == "22"
    slurm.run(f"welford query task --fresh {client_of(job)}")
    slurm.run(f"scancel {job}")
    wait_until(lambda: not slurm.out("squeue -h"), "the job to end")
    for machine in workstations:
        assert not machine.out(f"find /tmp -name 'welford-{job}-*'")
