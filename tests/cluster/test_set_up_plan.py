"""The decisions of welford-launch --set-up."""

import itertools
import sys

import pytest

from harness import ROOT, WELFORDD, run

sys.path.insert(0, str(ROOT / "deploy" / "launch"))

from welford_launch import Refusal, settings  # noqa: E402
from welford_launch.reports import Status  # noqa: E402
from welford_launch.set_up import keys, words  # noqa: E402
from welford_launch.set_up.layout import (KNOWN_HOSTS, SSH_KEY, Layout, completed,  # noqa: E402
                                          given)
from welford_launch.set_up.plan import (Certificate, Facts, Order, Planner, Steps,  # noqa: E402
                                        broken_by, in_turn)
from welford_launch.settings import Host  # noqa: E402

CONFIG, TOKENS, TREE_KEY, CA, CA_KEY, CERTIFICATE, KEY = (f"/e/{name}" for name in (
    "welford.conf", "tokens", "tree.key", "ca.pem", "authority/ca.key", "node.pem", "node.key"))
SHIPPED = "#listen = 127.0.0.1:7620\nstate-dir = /s\n"
BY_HAND = SHIPPED + "hostfile = /e/hosts\nlisten = 0.0.0.0:7620\ntrusted-network = on\n"


class Model:
    """Hosts that do as a plan says. It is also the plan's maker of secrets."""

    def __init__(self, *names, config=SHIPPED):
        self.found, self.hosts, self._numbers = {}, [], itertools.count(100)
        for name in names:
            self.add(name, config)

    def add(self, name, config=SHIPPED, port=None):
        self.hosts.append(Host(name, name, port))
        self.found[name] = Facts(True, files={CONFIG: config}, host_keys=[f"ssh-rsa {name}"])

    def token(self):
        return f"secret{next(self._numbers):032}\n"

    ssh_key = token

    def public_ssh_key(self, key):
        return f"ssh-ed25519 public-{key.strip()}"

    def authority(self):
        return self.token(), self.token()

    def plan(self, down=(), me=None, **options):
        me = me or self.hosts[0].node
        layout = Layout(CONFIG, given(self.found[me].files[CONFIG]))
        order = Order(layout, " ".join(self.found), self.hosts, me, 1000, **options)
        found = {node: facts for node, facts in self.found.items() if node not in down}
        return Planner(order, found, self).plan()

    def start(self, node):
        facts = self.found[node]
        facts.state, facts.enabled, facts.status = "active", True, Status(phase="serving")
        facts.config_in_force = facts.files[CONFIG]

    def apply(self, **options):
        plan = self.plan(**options)
        for node, steps in plan.steps.items():
            facts = self.found[node]
            for file in steps.files + steps.late_files:
                assert file.replaces or file.path not in facts.files
                facts.files[file.path] = file.text
            if steps.certify:
                facts.files |= {KEY: "", CERTIFICATE: node}
                facts.certificate = Certificate(True, 800, steps.certify)
            self.start(node)
        return plan


@pytest.fixture
def three():
    model = Model("ash", "birch", "cedar")
    model.apply()
    return model


def written(steps):
    return [file.path for file in steps.files + steps.late_files]


@pytest.mark.parametrize("text", [
    "\ufeffHTTP = off\r\n  --max_series=5 # few\r\n", "http: off\rmax-series = '5' ; few",
    '[welfordd]\n;threads = 2\nhttp\t=\t"off"\nmax-series = 5\n#cluster = x'])
def test_it_reads_and_completes_a_config_as_the_daemon_does(tmp_path, text):
    assert given(text) == {"http": ["off"], "max-series": ["5"]}
    (tmp_path / "c").write_bytes(completed(text, {"http": "[::1]:1", "threads": "3"}).encode())
    read = settings.parse(run(WELFORDD, "--config", tmp_path / "c", "--check-config").stdout)
    assert [read.get(key) for key in ("http", "max-series", "threads")] == ["off", "5", "3"]


def test_200_hosts_take_few_lines_and_few_have_the_ssh_key():
    model = Model(*(f"gpu{number}" for number in range(200)))
    plan = model.apply()
    assert [node for node, steps in plan.steps.items() if SSH_KEY in written(steps)] == [
        f"gpu{number}" for number in range(8)]
    assert {file.path for steps in plan.steps.values() for file in steps.files + steps.late_files
            if "secret" in file.text and file.mode & 0o007} == {CA}
    assert len("\n".join(words.deeds(Layout(CONFIG, {}), plan.steps, True))) < 600
    assert list(model.plan().steps.values()) == [Steps()] * 200


def test_a_new_host_reloads_the_others_and_learns_the_key_of_one_that_is_down(three):
    three.add("Dogwood", port="2222")
    three.found["birch"].host_keys = ["ssh-rsa reinstalled"]
    plan = three.apply(down=["cedar"])
    assert [(each.reload, each.start, each.restart_in_turn) for each in plan.steps.values()] == [
        (True, False, False), (True, False, False), (False, True, False)]
    for node in "ash", "Dogwood":
        assert sorted(three.found[node].files[KNOWN_HOSTS].splitlines()) == [
            "[dogwood]:2222 ssh-rsa Dogwood", "ash ssh-rsa ash", "birch ssh-rsa reinstalled",
            "cedar ssh-rsa cedar"]


@pytest.mark.parametrize("path", [SSH_KEY, TREE_KEY, CA])
def test_a_key_is_neither_replaced_nor_made_twice(three, path):
    key = three.found["ash"].files[path]
    three.found["cedar"].files[path] = "another"
    plan = three.plan()
    assert path in plan.faults["cedar"] and "cedar" not in plan.steps

    del three.found["ash"].files[path], three.found["cedar"].files[path]
    three.apply()
    assert {facts.files[path] for facts in three.found.values()} == {key}
    del three.found["ash"].files[path], three.found["cedar"].files[path]
    with pytest.raises(Refusal, match="birch may|not its certificate"):
        three.plan(down=["birch"])


def test_no_second_authority_is_made(three):
    three.add("dogwood")
    with pytest.raises(Refusal, match="is set up from ash"):
        three.plan(me="birch")
    del three.found["ash"].files[CA_KEY]
    with pytest.raises(Refusal, match="lacks that cluster's config"):
        three.plan(me="dogwood")
    with pytest.raises(Refusal, match="needs the authority's key"):
        three.plan(renew=["certificates"])
    plan = three.plan()
    assert "it needs a certificate" in plan.faults["dogwood"]
    assert not plan.authority and CA_KEY not in written(plan.steps["ash"])

    for facts in three.found.values():  # as the manual says to start anew
        facts.files = {path: text for path, text in facts.files.items()
                       if path not in (CA, CERTIFICATE)}
        facts.certificate = None
    assert all(steps.certify for steps in three.plan().steps.values())


def test_only_its_own_certificates_are_renewed(three):
    three.found["birch"].certificate = Certificate(True, 29, ["birch", "alias"])
    three.found["cedar"].certificate = Certificate(False, 29, ["cedar"])
    plan = three.plan()
    assert [steps.certify for steps in plan.steps.values()] == [
        [], ["birch", "localhost", "127.0.0.1", "::1", "alias"], []]
    assert "/e/node.pem on cedar" in plan.notes[0]
    renewed = three.plan(renew=["certificates"]).steps
    assert [node for node, each in renewed.items() if each.certify and each.reload] == [
        "ash", "birch"]


def test_a_name_that_a_host_reports_cannot_add_to_its_certificate():
    assert keys.alternative_names(["a.b", "x,DNS:*", "y\nkeyUsage=z", "fe80::1%eth0", "a.b"]) == [
        "DNS:a.b", "IP:fe80::1"]


def test_a_new_token_reaches_the_nodes_before_their_clients(three):
    old = three.found["ash"].files["/e/push.token"].strip()
    steps = three.apply(renew=["push"]).steps["cedar"]
    (tokens,), (token,) = steps.files, steps.late_files
    assert steps.reload and not steps.restart_in_turn
    line = f"push {token.text.strip()}  # push.token\n"
    assert f"push {old}  # replaced\n" in tokens.text and tokens.text.endswith(line)

    for facts in three.found.values():  # as after a run that was cut short
        facts.files["/e/push.token"] = old
    assert [steps.late_files for steps in three.apply().steps.values()] == [[token]] * 3

    three.found["birch"].world_readable = [TOKENS, CONFIG]
    assert [written(each) for each in three.plan().steps.values()] == [[], [TOKENS], []]
    three.found["ash"].files[TOKENS] = tokens.text.replace(line, "")
    assert "/e/push.token is withdrawn" in three.plan().notes[0]


def test_settings_restart_the_hosts_and_comments_do_not(three):
    own = three.found["ash"]
    own.files[CONFIG] += "# a remark\n"
    steps = three.apply().steps["birch"]
    assert written(steps) == [CONFIG] and steps == Steps(steps.files)

    own.files[CONFIG] += "threads = 2\n"
    three.found["birch"].files[CONFIG] += "threads = 8\n"
    three.found["cedar"].status = Status()
    plan = three.plan()
    assert [(steps.restart_in_turn, steps.restart) for steps in plan.steps.values()] == [
        (True, False), (True, False), (False, True)]
    assert written(plan.steps["birch"]) == [f"{CONFIG}.old", CONFIG]
    own.status.head = "ash"
    assert in_turn(["ash", "birch"], three.found) == ["birch", "ash"]


@pytest.mark.parametrize("config", [BY_HAND, SHIPPED + "hostfile = /e/hosts\n"])
def test_a_cluster_in_use_keeps_its_access_settings(config):
    model = Model("ash", "birch", "cedar", config=config)
    model.found["cedar"].files[CONFIG] += "http = 10.0.0.3:80\n"
    for node in model.found:
        model.start(node)
    plan = model.plan()
    assert given(plan.config) == given(config) | {"tree-key": ["tree.key"]}
    assert "differs from this host's in http" in plan.faults["cedar"]
    assert all(steps.restart and not steps.certify for steps in plan.steps.values())
    assert "--tls" in plan.notes[0]
    assert all(steps.certify for steps in model.plan(tls=True).steps.values())


def test_a_cluster_with_no_disks_is_not_restarted_at_once():
    model = Model("ash", "birch", config="hostfile = /e/hosts\n")
    model.start("ash")
    with pytest.raises(Refusal, match="loses the statistics"):
        model.plan()


def test_hosts_that_fail_alike_share_a_line():
    hosts = {name: Host(name, name) for name in "abc"}
    faults = {name: f"ssh: connect to host {name} port 22: No route." for name in "ca"}
    assert words.failures(faults | {"b": "full"}, hosts) == [
        "FAILED a, c: ssh: connect to host HOST port 22: No route.", "FAILED b: full"]


def test_a_hostfile_that_lacks_hosts_of_the_job_is_refused():
    model = Model("ash", "birch", "cedar")
    model.apply()
    model.found["ash"].status.reporting = 3
    model.plan(down=["birch"])
    del model.hosts[1], model.found["birch"]
    with pytest.raises(Refusal, match="the job has 3 hosts"):
        model.plan()


def test_a_host_that_has_lost_its_config_is_told_where_to_get_it():
    model = Model("ash", "birch")
    model.apply()
    model.found["ash"].files[CONFIG] = SHIPPED
    with pytest.raises(Refusal, match=f"Copy {CONFIG} from birch"):
        model.plan()


def test_a_change_goes_no_further_while_no_node_runs_with_it():
    def host(version, node_runs):
        return Facts(version=version, state="active", status=Status(version="x" * node_runs))

    def is_new(facts):
        return facts.version == "new"

    found = {"ash": host("new", False), "birch": host("old", True)}
    assert broken_by(is_new, found) == ["ash"]
    assert broken_by(is_new, found | {"cedar": host("new", True)}) == []
    assert broken_by(is_new, {"ash": host("old", False)}) == []
