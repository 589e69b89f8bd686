"""Quantiles, distinct counts, rates and totals of a real cluster, against its samples."""

import math
import random
import time

import pytest

import datasets
from asking import ask, delete
from harness import wait_until
from sorted_samples import QUANTILES, assert_quantiles
from test_formats import HISTORY as FOR_EVER
from test_formats import unpack
from wire import Client

ASKED = "--quantile", ",".join(map(str, QUANTILES))
HISTORY = "--history", "500x200ms,9x1h"  # no bucket merges within a test
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(5, *HISTORY, statsd=True)


def quantiles_of(series):
    """Of a Statistics or a Bucket message."""
    return dict(zip(series.figures.quantiles, series.figures.values, strict=True))


def sketched(series):
    """The bits of all that comes from a series' sketch. Rates are left out, as their span grows."""
    figures = series.figures
    return repr((series.name, series.count, quantiles_of(series), figures.quantiles_covered,
                 figures.distinct, figures.histogram.SerializeToString(),
                 [(bucket.from_unix_ms, quantiles_of(bucket), bucket.figures.distinct)
                  for bucket in series.buckets]))


def ask_everywhere(cluster, pattern="", **query):
    """The series of an answer for which every node has the same bits."""
    first, *others = (ask(node, pattern, quantiles=QUANTILES, histogram=True, **query).series
                      for node in cluster)
    assert all(list(map(sketched, other)) == list(map(sketched, first)) for other in others)
    return first


def assert_whole(series, values, weights=None):
    assert tuple(quantiles_of(series)) == QUANTILES
    assert series.figures.quantiles_covered == 1
    assert_quantiles(quantiles_of(series), values, weights)


def scatter(cluster, name, values, rng, tags=None):
    for node, part in zip(rng.sample(cluster.nodes, len(cluster)),
                          datasets.split(values, len(cluster), rng)):
        with Client(node) as client:
            client.push(name, part, tags)


def next_bucket(node, name):
    """Waits until a window can leave out all that was pushed."""
    wait_until(lambda: not ask(node, name, window_ms=1).series, "the bucket's end")


def ask_since(node, name, bucket, **query):
    """The one series of the window that begins with `bucket`. A window is counted back from the
    epoch, so a slow answer may miss that bucket, and is then asked for again."""
    def attempt():
        window_ms = max(round(time.time() * 1000) - bucket.from_unix_ms - 2, 1)
        answer = ask(node, name, window_ms=window_ms, quantiles=QUANTILES, **query)
        return answer.coverage.from_unix_ms == bucket.from_unix_ms and answer.series

    (series,) = wait_until(attempt, "a window that begins with the bucket")
    return series


def members(name, numbers, tags=""):
    return "".join(f"{name}:user{number}|s{tags}\n" for number in numbers)


def shapes():
    rng = random.Random(17)
    return {
        "heavy_tail": [min(rng.paretovariate(0.7), 1e9) for _ in range(20000)],
        "two_modes": [rng.gauss(*rng.choice([(0.002, 1e-4), (30, 2)])) for _ in range(20000)],
        "signs_and_zeros": [rng.choice((-1, -1, 0, 1)) * 10 ** rng.uniform(-4, 4)
                            for _ in range(20000)],
        "negative": [-rng.lognormvariate(0, 2) for _ in range(5000)],
        "narrow": [1.7e12 + rng.uniform(0, 4) for _ in range(5000)],
        "constant": [0.1] * 5000,
        "zeros": [0.0, -0.0] * 50,
        "hundred": [float(i) for i in range(1, 101)],  # as doubles, 0.07 x 100 is above 7
        "single": [-5.0],
    }


def check_totals(cluster, name, sets):
    rng = random.Random(1)
    for label, values in sets.items():
        scatter(cluster, name, values, rng, {"set": label})
    for window_ms in 0, HOUR_MS:
        found = ask_everywhere(cluster, name, window_ms=window_ms)
        for series, label in zip(found, sorted(sets), strict=True):
            assert_whole(series, sets[label])


def test_generated_data(cluster, name):
    check_totals(cluster, name, shapes())


@datasets.needs_public_data
def test_the_nab_files(cluster, name):
    sets = {label: values for label, values in datasets.public().items() if label.startswith("nab")}
    assert sets
    check_totals(cluster, name, sets)


def test_the_ends_are_the_least_and_the_greatest_sample(cluster, name):
    cluster[1].push(name, [-3.21, 1, 7.77])
    assert cluster[2].series(name, "--quantile", "0,1")["quantiles"] == {"0": -3.21, "1": 7.77}
    assert list(cluster[2].series(name)["quantiles"]) == ["0.5", "0.9", "0.99"]


def test_a_histogram_holds_every_sample_in_its_bucket(cluster, name):
    values = shapes()["signs_and_zeros"][:2000]
    scatter(cluster, name, values, random.Random(2))
    buckets = cluster[3].series(name, "--histogram")["histogram"]
    rest = sorted(values)
    assert (buckets[0]["from"], buckets[-1]["to"]) == (rest[0], rest[-1])
    for bucket in buckets:
        held, rest = rest[:int(bucket["count"])], rest[int(bucket["count"]):]
        assert len(held) == bucket["count"]
        assert bucket["from"] <= held[0] <= held[-1] <= bucket["to"]
    assert not rest


def test_the_split_over_nodes_and_forms_of_push_changes_no_bit(cluster, name):
    values = [round(value * 64) / 64 for value in shapes()["heavy_tail"] if value < 1e5]  # floats
    scatter(cluster, name, values, random.Random(3), {"as": "runs"})
    for node in cluster:
        own = values[node.rank::len(cluster)]
        node.statsd("".join(f"{name}:{value}|ms|#as:timings\n" for value in own))
        with Client(node) as client:
            client.batch(runs=[{"id": client.define(name, {"as": "floats"}), "f32": own}],
                         ids=[client.define(name, {"as": "scattered"})] * len(own), values=own)
            client.flush()
    found = ask_everywhere(cluster, name)
    assert len(found) == 4 and len(set(map(sketched, found))) == 1
    assert_whole(found[0], values)


@pytest.mark.parametrize("choices", [(1, 2, 10, 1000), (0.1, 1 / 3, 1, 2.5)],
                         ids=["whole", "parts"])
def test_weights(cluster, name, choices):
    rng = random.Random(4)
    values, weights = [], []
    for node in cluster:
        with Client(node) as client:
            series = client.define(name)
            for _ in range(30):
                weight = rng.choice(choices)
                run = [rng.choice((-1, 0, 1, 1)) * weight * rng.lognormvariate(0, 1)
                       for _ in range(rng.choice((1, 5, 200)))]
                client.batch(runs=[{"id": series, "f64": run, "weight": weight}])
                values += run
                weights += [weight] * len(run)
            client.flush()
    (series,) = ask_everywhere(cluster, name)
    assert_whole(series, values, weights)


def test_a_sampled_timing_stands_for_those_left_out(cluster, name):
    cluster[0].statsd(f"{name}:1|ms\n" * 15)
    cluster[4].statsd(f"{name}:200:300|ms|@0.1\n")
    assert_quantiles(cluster[2].series(name, *ASKED)["quantiles"], [1, 200, 300], [15, 10, 10])


def test_windows_groups_and_timelines(cluster, name):
    rng = random.Random(5)
    steps = []  # each step has the samples of each host
    for step in range(3):
        next_bucket(cluster[0], name)
        steps.append([[rng.lognormvariate(2 * step + host, 1) for _ in range(700)]
                      for host in range(4)])
        for host, values in enumerate(steps[-1]):
            with Client(cluster[(host + step) % 5]) as client:
                client.push(name, values, {"host": str(host), "rack": str(host % 2)})

    def samples(hosts, first_step=0):
        return [value for step in steps[first_step:] for host in hosts for value in step[host]]

    for window_ms in 0, HOUR_MS:
        (merged,) = ask_everywhere(cluster, name, merge=True, window_ms=window_ms)
        assert_whole(merged, samples(range(4)))
        racks = ask_everywhere(cluster, name, by=[b"rack"], window_ms=window_ms)
        for rack, hosts in zip(racks, [(0, 2), (1, 3)], strict=True):
            assert_whole(rack, samples(hosts))

    # Each push is one batch, and so lies in one bucket.
    for host, series in enumerate(ask_everywhere(cluster, name, timeline=True)):
        for bucket, step in zip(series.buckets, steps, strict=True):
            assert_whole(bucket, step[host])
    (merged,) = ask_everywhere(cluster, name, merge=True, timeline=True)
    rest = samples(range(4))
    for bucket in merged.buckets:
        assert_whole(bucket, rest[:int(bucket.count)])
        del rest[:int(bucket.count)]
    assert not rest

    second_step = ask(cluster[0], name, timeline=True).series[0].buckets[1]
    assert_whole(ask_since(cluster[1], name, second_step, merge=True), samples(range(4), 1))


def test_buckets_that_merge_with_age_keep_their_sketches(start):
    cluster = start(2, "--history", "2x100ms,2x400ms,9x1h", statsd=True)
    rng, values = random.Random(6), []
    for step in range(6):
        values += [rng.lognormvariate(step, 1) for _ in range(300)]
        cluster[step % 2].push("x", values[-300:])
        cluster[step % 2].statsd(members("users", range(10 * step, 10 * step + 20)))
        next_bucket(cluster[0], "*")
    wait_until(lambda: len(ask(cluster[0], "x", timeline=True).series[0].buckets) <= 2, "merges")
    users, x = ask_everywhere(cluster, window_ms=HOUR_MS)
    assert_whole(x, values)
    assert users.figures.distinct == 70


def test_a_late_sample_joins_the_sketch_of_its_own_time(cluster, name):
    cluster[0].statsd(f"{name}:1:2:3|ms\n")
    next_bucket(cluster[0], name)
    cluster[1].statsd(f"{name}:50|ms\n")
    early, _ = ask(cluster[0], name, timeline=True).series[0].buckets
    next_bucket(cluster[0], name)
    seconds = (early.from_unix_ms + early.to_unix_ms) / 2000
    cluster[2].statsd(f"{name}:-7:9|ms|T{seconds}\n")
    (series,) = ask_everywhere(cluster, name, timeline=True)
    for bucket, values in zip(series.buckets, ([1, 2, 3, -7, 9], [50]), strict=True):
        assert_whole(bucket, values)


def test_a_deleted_series_leaves_nothing_to_those_that_take_its_place(cluster, name):
    cluster[0].push(name, shapes()["two_modes"])
    cluster[0].statsd(members(name, range(5000)))
    next_bucket(cluster[0], name)
    assert delete(cluster[1], name) == 2
    cluster[0].statsd(members(name, range(3)))
    cluster[0].push(name, [5, 6])
    for window_ms in 0, HOUR_MS:
        plain, users = ask_everywhere(cluster, name, window_ms=window_ms)
        assert_whole(plain, [5, 6])
        assert users.figures.distinct == 3


def test_sketches_outlast_a_kill_and_come_back_from_a_backup(site, tmp_path):
    def state(cluster):
        return [list(map(sketched, ask_everywhere(cluster, **query)))
                for query in ({}, {"window_ms": HOUR_MS, "timeline": True})]

    values = shapes()["signs_and_zeros"]
    cluster = site.start("ash ash birch", *HISTORY, statsd=True)
    scatter(cluster, "x", values[:15000], random.Random(7))
    cluster[1].statsd(members("few", range(100)) + members("many", range(20000)))
    before = state(cluster)
    cluster.kill()

    cluster = site.start("ash ash birch", *HISTORY)
    assert state(cluster) == before
    with cluster[0].stopped():  # these reach the journals, and no epoch
        cluster[1].push("x", values[15000:15003])
        cluster[2].push("x", values[15003:])
        cluster.kill()

    cluster = site.start("birch ash ash", *HISTORY)
    assert_whole(ask_everywhere(cluster, "x")[0], values)
    cluster[2].welford("backup", tmp_path / "backup")
    before = state(cluster)
    cluster[0].push("x", [1e6] * 1000)
    cluster.drain()

    cluster = site.start("ash birch", *HISTORY, "--restore", tmp_path / "backup", statsd=True)
    assert state(cluster) == before
    cluster[1].statsd(members("few", range(50, 150)) + members("many", range(20000)))
    few, many, _ = ask_everywhere(cluster)
    assert few.figures.distinct == 150
    assert many.figures.distinct == pytest.approx(20000, rel=0.02)


def push_every_kind(node, name):
    node.statsd("".join(f"{name}:{value}|{kind}|#kind:{kind}\n"
                        for kind in ("ms", "h", "d", "c", "g") for value in (1, 2, 3)))
    with Client(node) as client:
        run, scattered, table, small, weighted = (
            client.define(name, {"kind": kind})
            for kind in ("run", "scattered", "table", "small table", "weighted table"))
        client.batch(tables=[{"ids": [table, table], "f64": [1, 1, 2, 2, 3, 3]}],
                     column_ids=[small, weighted],
                     runs=[{"id": id, "f64": [1, 2, 3], "weight": 2} for id in (run, weighted)],
                     ids=[scattered, small] * 3, values=[1, 1, 2, 2, 3, 3])
        client.flush()


def kinds_with_quantiles(node, name):
    found = node.query(name)["series"]
    assert len(found) == 10
    for series in found:
        if series["quantiles"]:
            assert_quantiles(series["quantiles"], [1, 2, 3])
        assert series["quantiles_covered"] == (1 if series["quantiles"] else None)
    return {series["tags"]["kind"] for series in found if series["quantiles"]}


def test_flags_choose_the_names_that_have_quantiles(start):
    cluster = start(2, "--quantiles", "on.*", "--no-quantiles", "on.not.*",
                    "--no-quantiles", "off.*", "--quantiles", "off.but.*",
                    "--quantiles", "tie.*", "--no-quantiles", "*.tie",
                    "--no-quantiles", "draw.*", "--quantiles", "*.draw",
                    "--quantiles", "*s*t*a*r*", "--no-quantiles", "stars", statsd=True)
    by_default = {"ms", "h", "d", "run", "scattered"}
    every = by_default | {"c", "g", "table", "small table", "weighted table"}
    expected = {"other": by_default, "on.x": every, "on.not.x": set(), "off.x": set(),
                "off.but.x": every, "tie.tie": set(), "draw.draw": set(), "stars": set()}
    for name in expected:
        for node in cluster:
            push_every_kind(node, name)
    assert {name: kinds_with_quantiles(cluster[1], name) for name in expected} == expected


def test_summaries_leave_quantiles_that_cover_a_part(cluster, name):
    def push_summary(tags):
        with Client(cluster[2]) as client:
            client.batch(summaries=[{"id": client.define(name, tags), "count": 300, "mean": 1e3}])
            client.flush()

    values = [float(i) for i in range(1, 101)]
    push_summary({"of": "both"})
    push_summary({"of": "summaries"})
    next_bucket(cluster[0], name)
    with Client(cluster[4]) as client:
        client.push(name, values, {"of": "both"})
    both, summaries = cluster[0].query(name, *ASKED)["series"]
    assert (both["count"], both["quantiles_covered"]) == (400, 0.25)
    assert_quantiles(both["quantiles"], values)
    assert (summaries["quantiles"], summaries["quantiles_covered"]) == (None, None)
    (merged,) = ask_everywhere(cluster, name, merge=True, timeline=True)
    assert merged.figures.quantiles_covered == pytest.approx(1 / 7)
    assert not quantiles_of(merged.buckets[0])
    assert_whole(merged.buckets[-1], values)


def test_a_store_of_format_1_gives_partial_totals_and_a_whole_recent_window(site):
    unpack(site, 1)
    cluster = site.start("ash ash", "--history", "400x1s," + FOR_EVER[1])
    assert cluster[0].series("x")["quantiles"] is None
    values = [float(i) for i in range(1, 16)]
    cluster[1].push("x", values, "-t", "k=v")
    (total,), (recent,) = (ask_everywhere(cluster, "x", window_ms=ms) for ms in (0, 60000))
    assert (total.count, total.figures.quantiles_covered, recent.count) == (20, 0.75, 15)
    assert_quantiles(quantiles_of(total), values)
    assert_whole(recent, values)


@pytest.mark.parametrize("count", [1, 100, 4096, 4097, 6000, 100_000])
def test_a_set_counts_each_member_once_whichever_nodes_saw_it(cluster, name, count):
    for node in cluster:  # each member goes to two nodes
        node.statsd(members(name, (i for i in range(count) if (i - node.rank) % 5 < 2),
                            f"|#half:{node.rank % 2}"))
    for window_ms in 0, HOUR_MS:
        (merged,) = ask_everywhere(cluster, name, merge=True, window_ms=window_ms)
        assert (merged.count, quantiles_of(merged)) == (2 * count, {})
        assert merged.figures.distinct == pytest.approx(count, rel=0.02 * (count > 4096), abs=0)


def test_a_set_s_window_has_only_its_own_members(cluster, name):
    cluster[0].statsd(members(name, range(30)))
    next_bucket(cluster[0], name)
    cluster[3].statsd(members(name, [20, 21, 40, 40]))
    (series,) = ask_everywhere(cluster, name, window_ms=HOUR_MS, timeline=True)
    assert series.figures.distinct == 31
    assert [bucket.figures.distinct for bucket in series.buckets] == [30, 3]
    assert ask_since(cluster[2], name, series.buckets[1]).figures.distinct == 3
    assert cluster[1].series(name)["tags"] == {"metric_type": "set"}


def test_rates_are_over_the_span_of_the_answer(cluster, name):
    for node in cluster:
        node.statsd(f"{name}:3|c\n{name}:4|c|@0.5\n")
    next_bucket(cluster[0], name)
    for window_ms in 0, 30000:
        answer = ask(cluster[1], name, window_ms=window_ms, timeline=True)
        (series,) = answer.series
        assert (series.sum, series.count) == (55, 15) and math.isnan(series.figures.distinct)
        for part, span in (series, answer.coverage), *zip(series.buckets, series.buckets):
            seconds = (span.to_unix_ms - span.from_unix_ms) / 1000
            assert part.count / part.figures.count_rate == pytest.approx(seconds, abs=0.002)
            assert part.figures.rate == pytest.approx(part.figures.count_rate * part.mean)


def test_the_last_readings_of_a_group_add_up(cluster, name):
    for node, depth in zip(cluster, (10, 20, 70)):
        tags = f"#host:{node.rank},rack:{node.rank // 2}"
        node.statsd(f"{name}:999|g|{tags}\n{name}:{depth}|g|{tags}\n")
    for node in cluster:
        for window in (), ("--window", "1h"):
            assert node.series(name, "--merge", *window)["last_sum"] == 100
    assert [s["last_sum"] for s in cluster[4].query(name, "--by", "rack")["series"]] == [30, 70]
    assert [s["last_sum"] for s in cluster[4].query(name)["series"]] == [10, 20, 70]
