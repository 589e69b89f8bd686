"""welford-launch --set-up, with real nodes. tests/systemd adds real users, sshd and systemd."""

import json
import time

import pytest

from harness import TIMEOUT_SECONDS, WELFORD, run, wait_until
from launching import LAUNCH, SANITIZED
from setting_up import fleet


@pytest.fixture
def four():
    if SANITIZED:
        pytest.skip("the launcher has deadlines")
    with fleet("ash", "birch", "cedar", "dogwood") as hosts:
        yield hosts


def secrets_of(hosts):
    files = [hosts.file("ash", name) for name in
             ("tree.key", "tokens", "node.key", "authority/ca.key", "~/.ssh/id_ed25519")]
    return [word for file in files for word in file.read_text().split() if len(word) > 40]


def test_a_cluster_is_set_up_finished_and_changed(four):
    bare = four.files()
    said = four.set_up("--dry-run", listing="ash birch cedar")
    assert "Would issue a certificate for ash, birch, cedar\n" in said
    assert (four.files(), four.orders()) == (bare, [])

    four.hosts["cedar"].set_connected(False)
    said = four.set_up(status=1)
    assert "FAILED cedar: ssh: connect to host cedar port 22: Connection timed out" in said
    assert "2 of 3 hosts are set up" in said
    assert not any(secret in said for secret in secrets_of(four))
    admin, push = four.file("ash", "admin.token"), four.file("birch", "push.token")
    four.welford("birch", push, "push", "x", 1, 2)
    assert "role" in four.welford("birch", push, "status", status=1)

    four.hosts["cedar"].set_connected(True)
    four.orders()
    said = four.set_up(listing="ash birch cedar dogwood")
    assert "4 of 4 hosts are set up" in said
    orders = four.orders()
    assert sorted(orders[:2]) == ["reload ash", "reload birch"]
    assert sorted(orders[2:]) == ["enable cedar", "enable dogwood", "restart cedar",
                                  "restart dogwood"]
    assert len({four.file(host, "node.key").read_text() for host in four.hosts}) == 4
    assert [host for host in four.hosts if four.file(host, "authority").exists()] == ["ash"]
    assert four.file("cedar", "~/.ssh/known_hosts").read_text().split("\n")[3] == \
        "dogwood ssh-ed25519 dogwood"

    done = four.files()
    assert four.set_up().startswith("4 of 4 hosts are set up")
    assert "is set up from ash" in four.set_up(on="birch", status=2)
    assert (four.files(), four.orders()) == (done, [])

    # The operator's own host needs the reload too, although its file is not written.
    token = four.folder / "token"
    token.write_text("t" * 40)
    with four.file("ash", "tokens").open("a") as tokens:
        tokens.write(f"read {token.read_text()}\n")
    four.set_up()
    assert sorted(four.orders()) == [f"reload {host}" for host in four.hosts]
    for host in four.hosts:
        wait_until(lambda: "4 of 4 nodes" in four.welford(host, token, "status", status=None))

    config = four.file("ash", "welford.conf")
    good = config.read_text()
    config.write_text(good + "threads = many\n")
    done = four.files()
    assert 'threads: "many" is not a whole number' in four.set_up(status=2)
    assert (four.files(), four.orders()) == (done, [])
    config.write_text(good + "threads = 2\n")
    four.set_up()
    assert sorted(four.orders()) == [f"restart {host}" for host in four.hosts]
    assert json.loads(four.welford("dogwood", admin, "status", "--json"))["threads"] == 2
    answer = json.loads(four.welford("dogwood", admin, "query", "x", "--fresh", "--json"))
    assert (answer["series"][0]["count"], answer["series"][0]["sum"]) == (2, 3)


def test_a_host_that_is_not_listed_sets_up_another_and_renews_its_expired_certificate(four):
    said = four.set_up(listing="birch")
    assert "export WELFORD_SERVER=birch:7620 " in said
    assert four.orders() == ["enable birch", "restart birch"]
    assert not four.file("ash", "~/.ssh/authorized_keys").exists()

    key, certificate = four.file("birch", "node.key"), four.file("birch", "node.pem")
    authority, old_key = four.file("ash", "ca.pem"), key.read_text()
    public = four.folder / "public"
    run("openssl", "pkey", "-in", key, "-pubout", "-out", public)
    certificate.write_text(run(
        "openssl", "x509", "-new", "-force_pubkey", public, "-subj", "/CN=old", "-days", 0,
        "-CA", authority, "-CAkey", four.file("ash", "authority/ca.key")).stdout)
    wait_until(lambda: run("openssl", "x509", "-in", certificate, "-checkend", 0,
                           status=None).returncode, "the certificate's end")
    assert "Issued a certificate for birch\nReloaded birch\n" in four.set_up()
    assert key.read_text() == old_key
    for name in ("-verify_hostname", "birch"), ("-verify_hostname", "localhost"), \
            ("-verify_ip", "127.0.0.1"), ("-verify_ip", four.hosts["birch"].ip):
        run("openssl", "verify", "-x509_strict", "-purpose", "sslserver", *name,
            "-attime", int(certificate.stat().st_mtime) - 3600, "-trusted", authority, certificate)


def test_hosts_of_other_clusters_are_named(four):
    four.set_up(listing="ash")
    four.file("cedar", "tree.key").write_text("k" * 64)
    foreign = four.files("cedar")
    four.run("birch", "systemctl", "restart")
    wait_until(lambda: four.run("birch", WELFORD, "push", "x", 1, status=None).returncode == 0)
    four.run("birch", WELFORD, "query", "--fresh")
    said = four.set_up(listing="ash birch cedar", status=1)
    assert "FAILED birch: it belongs to another cluster" in said
    assert "FAILED cedar: its " in said and "tree.key is not this cluster's" in said
    assert four.files("cedar") == foreign


@pytest.mark.slow
def test_a_new_cluster_does_not_wait_for_a_first_host_that_is_down(four):
    four.hosts["dogwood"].set_connected(False)
    began = time.monotonic()
    assert "0 of 3 hosts" in four.set_up(listing="dogwood ash birch", status=1)
    assert time.monotonic() - began < TIMEOUT_SECONDS
    four.hosts["dogwood"].set_connected(True)
    assert "3 of 3 hosts" in four.set_up()


@pytest.mark.parametrize("listing, message", [
    ("ash admin@birch", "the service logs in as welford"),
    ("localhost birch", "List it by its name"),
    ("#nothing", "no host")])
def test_a_hostfile_that_cannot_work_is_refused(four, listing, message):
    bare = four.files()
    assert message in four.set_up(listing=listing, status=2)
    assert four.files() == bare


def test_its_flags_need_it():
    assert "--dry-run needs --set-up" in run(LAUNCH, "--dry-run", status=2).stderr
