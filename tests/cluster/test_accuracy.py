"""Every node of a real cluster gives the same bits, close to exact arithmetic."""

import random
from array import array

import pytest

import datasets
from asking import without_rates
from exact import Exact, assert_accurate
from wire import Client


@pytest.fixture(scope="module", ids=lambda shape: f"{shape[0]}-{shape[1]}",
                params=[(n, transport) for n in (1, 2, 5, 8) for transport in ("shm", "tcp")])
def shaped(request, start_shared):
    ranks, transport = request.param
    cluster = start_shared(ranks, transport=transport)
    yield cluster
    cluster.drain()


def push_unevenly_and_check(cluster, sets):
    rng = random.Random(len(cluster))
    lines = [[] for _ in cluster]
    for name, values in sets.items():
        for node_lines, part in zip(rng.sample(lines, len(lines)),
                                    datasets.split(values, len(cluster), rng)):
            node_lines += [f"{name} {value!r}\n" for value in part]
    for node, node_lines in zip(cluster, lines):
        if node_lines:
            node.welford("push", input="".join(node_lines))

    answers = [node.query() for node in cluster]
    for answer in answers:
        assert answer["nodes"]["reporting"] == answer["nodes"]["expected"] == len(cluster)
        # repr tells -0.0 from 0.0
        assert repr(without_rates(answer["series"])) == repr(without_rates(answers[0]["series"]))
    found = {series["name"]: series for series in answers[0]["series"]}
    for name, values in sets.items():
        assert_accurate(found[name], values)


def test_generated_data(shaped):
    push_unevenly_and_check(shaped, datasets.generated())


@datasets.needs_public_data
def test_public_data(shaped):
    push_unevenly_and_check(shaped, datasets.public())


# Rounding the decimal text to doubles already moves some deviations by more than 1e-13.
@datasets.needs_public_data
def test_nist_certified_values(cluster):
    floors = {"Lew": 0, "Lottery": 0, "PiDigits": 0, "NumAcc1": 0, "NumAcc2": 0,
              "Mavro": 7.6e-14, "Michelso": 1.5e-14, "NumAcc3": 3.6e-10, "NumAcc4": 5.7e-9}
    sets = datasets.public()
    for name, floor in floors.items():
        for node in cluster:
            with Client(node) as client:
                client.push(name, sets[f"nist.{name}"][node.rank::len(cluster)])
        series = cluster[1].series(name)
        mean, stddev = datasets.certified(name)
        assert series["mean"] == pytest.approx(mean, rel=1e-13, abs=0)
        assert series["sample_stddev"] == pytest.approx(stddev, rel=1e-13 + floor, abs=0)


def test_ten_million_samples_far_from_zero(cluster, name):
    block = datasets.generated(100_000)["hard.offset"]
    for node, repeats in zip(cluster, (1, 9, 90)):
        node.welford("push", name, "--format", "f64", input=array("d", block).tobytes() * repeats)
    assert_accurate(cluster[0].series(name), Exact.of(block, weight=100))


def test_integers_add_up_exactly(cluster, name):
    rng = random.Random(2)
    values = [rng.randrange(-2**41, 2**41) for _ in range(3000)]
    for node, part in zip(cluster, (values[:7], values[7:1000], values[1000:])):
        node.push(name, part)
    assert cluster[2].series(name)["sum"] == sum(values)


def test_every_form_of_sample_in_one_series(cluster, name):
    rng = random.Random(3)
    exact = Exact()
    for node in cluster:
        with Client(node) as client:
            series = client.define(name)
            for _ in range(20):
                wide, scattered, narrow = ([1e6 + rng.random() for _ in range(rng.randrange(100))]
                                           for _ in range(3))
                narrow = list(array("f", narrow))
                weight = rng.choice((1, 0.1, 1 / 3, 1e6))
                summary = {"count": rng.uniform(1, 99), "mean": 1e6 + 0.5, "m2": rng.random()}
                client.batch(runs=[{"id": series, "f64": wide, "f32": narrow, "weight": weight}],
                             ids=[series] * len(scattered), values=scattered,
                             summaries=[{"id": series, **summary}])
                exact += Exact.of(wide + narrow, weight) + Exact.of(scattered)
                exact += Exact.of_summary(**summary)
            client.flush()
    assert_accurate(cluster[1].series(name), exact)


def test_nodes_with_different_folds_agree(start):
    cluster = start(2, rank_flags={1: ["--fold", "portable"]})
    push_unevenly_and_check(cluster, datasets.generated())
    assert cluster[1].status()["fold"] == "portable"
