"""The live page, in headless Chromium, against real clusters."""

import random
import re
import shlex
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, build_opener

import pytest
from selenium.webdriver.common.keys import Keys

from browser import Browser
from harness import wait_until, welford
from lasting import Hosts
from package import sanitizer
from senders_histograms import point, send
from web import push

pytestmark = [pytest.mark.skipif(bool(sanitizer()), reason="the page is the same in every build"),
              pytest.mark.xdist_group("page")]

NAMES = "tbody td:first-child"
CHART = ("return Chart.getChart(document.querySelector('canvas')).data.datasets"
         ".map(set => set.data[0].y)")


@pytest.fixture(scope="module")
def browser():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(4, "--tag-by-node", "step.*", http=True)


@pytest.fixture
def page(browser, start):
    """It must log no error, and ask no other host. It closes before the clusters of `start` do."""
    browser.emulate()
    yield browser
    browser.leave()
    errors, urls = browser.console(), browser.requests()
    assert errors == []
    assert urls and [url for url in urls if not url.startswith(browser.origin)] == []


def figures(page):
    return dict(zip(page.texts("dt"), page.texts("dd")))


def await_status_polls(page, count):
    def polls():
        return page.script("return performance.getEntriesByName(arguments[0]).length",
                           f"{page.origin}v1/status")

    enough = polls() + count
    wait_until(lambda: polls() >= enough, f"{count} more polls")


def test_a_value_pushed_to_another_node_arrives(page, cluster, name):
    page.open(cluster[2], f"#series?search={name}")
    cluster[0].push(name, [1, 3], "-t", "job=a")
    page.expect("tbody td", [f"{name} job=a", "2", "2", "1", "1", "3", "3"])
    page.expect_part("#coverage", "Live 4 of 4 nodes · epoch")

    page.click(name)
    page.expect("dd", ["2", "1", "1", "3", "3", "2"])
    assert page.script(CHART) == [2, 3, 1, 3, 1]
    cluster[3].push(name, [8], "-t", "job=a")
    page.expect("dd", ["4", "2.944", "1", "8", "8", "3"])

    page.click("5m")
    page.expect_part(".caption", "all the history there is")
    page.click("Show as a table")
    page.expect_part("tbody td:last-child", "8")
    for _ in range(3):
        page.driver.back()
    page.expect("tbody td", [f"{name} job=a", "3", "4"])
    page.driver.forward()
    page.expect("h1", [f"{name} job=a"])


def test_a_senders_histogram_has_no_band(page, cluster, name):
    send(cluster[0], name, [point([1, 3 + 2 * number], host=f"n{number}") for number in range(3)])
    page.open(cluster[2], f"#groups?name={name}&by=host")
    page.expect_part(".caption", "3 groups · mean, and the median")
    page.open(cluster[2], f"#timeline?name={name}&merge=1")
    page.expect("dd", ["3", "–", "–", "–", "–", "6"])
    page.expect_part(".caption", "has no standard deviation")
    assert page.script(CHART) == [3, None, None, None, None]
    assert page.texts(".key") == ["Mean"]


def test_answers_that_come_before_a_new_address_is_announced(page, cluster, name):
    cluster[0].push(name, [1, 3])
    page.open(cluster[1], f"#timeline?name={name}")
    page.expect("dd", ["2", "1"])

    # A link or Back changes the address at once, but its event waits in line. This widens the gap.
    page.script("history.pushState(null, '', arguments[0])", f"#series?search={name}")
    await_status_polls(page, 2)
    page.script("dispatchEvent(new HashChangeEvent('hashchange'))")
    page.expect("tbody td", [name, "2", "2"])


def test_a_click_just_after_back_does_not_undo_it(page, cluster):
    page.open(cluster[1], "#nodes")
    page.click("Series")
    page.expect("#nodes h1", [])
    page.script("addEventListener('popstate', () => document.getElementById('theme').click(),"
                "{once: true}); history.back()")
    wait_until(lambda: "theme" in page.driver.current_url, "the click")
    assert page.driver.current_url == f"{page.origin}#nodes?theme=dark"


def test_it_finds_the_slow_node(page, cluster):
    noise = random.Random(1)
    for node in cluster:
        mean = 2 if node.rank == 3 else 1
        node.push("step.seconds", [noise.gauss(mean, 0.05) for _ in range(200)])
    cluster[1].query()
    slow = f"node={cluster[3].status()['node']}"
    page.open(cluster[1], "#compare")
    page.click("step.seconds")
    page.expect(".verdict b", [f"{slow} stands out"])
    assert [text for text in page.texts(NAMES) if "Odd" in text] == [f"Odd {slow}"]
    assert len(page.texts(NAMES)) == 4

    page.click("Low")
    page.expect(".verdict b", ["No group stands out"])
    page.click(slow)
    page.expect_part("dd", "200")
    assert float(figures(page)["Mean"]) == pytest.approx(2, abs=0.02)


def test_it_tells_of_populations_slight_differences_and_pairs(page, cluster, name):
    values = [200] * 3 + [100.5] + [100] * 6
    cluster[0].welford("push", input="".join(
        f"{name} {value} host={i} kind={value // 100:.0f}\n" for i, value in enumerate(values)) * 9)
    cluster[1].query()
    page.open(cluster[1], f"#groups?name={name}&by=host")
    page.expect(".verdict b", ["Two populations"])
    page.expect(".verdict .muted",
                ["3 of 10 groups stand apart from the rest. 1 group differs by less than 1%."])
    assert page.texts("#groups td .state") == ["Apart"] * 3 + ["Slight"]

    page.open(cluster[1], f"#groups?name={name}&by=host&min_effect=0")
    page.expect(".verdict b", ["host=3 stands out"])
    page.expect_part(".verdict .muted", "Two populations: 3 of 10")
    page.click("kind")
    page.expect(".verdict b", ["kind=2 is higher by 99.93 (99.9%)"])
    page.expect(".verdict .muted", ["That is beyond noise."])


def test_it_compares_a_counters_rate_and_shows_a_host_that_counted_nothing(page, start):
    cluster = start(4, "--node", "ash", "--tag-by-node", "errors", http=True)
    for node, errors in zip(cluster, [5, 5000, 1]):
        push(node, "errors:1|c\n" * errors)
    cluster[3].query()
    page.open(cluster[3], "#groups?name=errors&by=node")
    page.expect(".verdict b", ["node=ash-1 stands out"])
    page.expect_part(".verdict .muted", "Its rate is ")
    assert page.texts("#groups th") == ["Group", "Spread", "Rate", "Count", "Score"]
    assert page.texts("#groups tbody tr:last-child td")[:4] == ["node=ash-3", "", "0", "0"]
    assert "NaN" not in page.script("return document.getElementById('groups').innerHTML")

    page.open(cluster[3], "#groups?name=errors&by=node&stat=mean")
    page.expect("#groups th", ["Group", "Spread", "Mean", "Std dev", "Count", "Score"])

    push(cluster[0], "t.ms:1|ms|#host:a\nt.ms:3|ms|#host:b")
    cluster[0].welford("push", "t", "--format", "csv", "-t", "host=c", input="ms,n\n2,1\n")
    cluster[3].query()
    page.open(cluster[3], "#groups?name=t.ms&by=host&stat=p99")
    page.expect_part("#groups .caption", "2 groups, and 1 with no p99")


def test_names_made_of_html_stay_text(page, cluster):
    name = '<img src=x onerror="alert(1)"><script>alert(2)</script>&amp;#?%20+'
    for value in "123":
        cluster[0].push(name, [int(value)], "-t", f"<u>=</td><u>{value}", "-t", "__proto__=a=b")
    cluster[1].query()
    page.open(cluster[1], "#series?search=onerror")
    title = f"{name} <u>=</td><u>1 __proto__=a=b"
    page.expect(NAMES, [title])
    page.click("onerror")
    page.expect("h1", [title])
    page.expect("dd", ["1"])
    page.script("document.querySelector('#timeline .button').click()")
    page.expect(NAMES, [f"<u>=</td><u>{value}" for value in "123"])
    assert page.script("return document.querySelectorAll('body img, body script, u').length") == 0


def test_one_series_is_told_from_those_like_it(page, cluster):
    lines = ["like*\\ 1 z=*\\", "like*\\ 2 z=other\\", "like-other\\ 3 z=*\\"]
    lines += [f"like*\\ 4 z=*\\ a={i}" for i in range(50)]
    cluster[0].welford("push", input="\n".join(lines) + "\n")
    cluster[1].query()
    page.open(cluster[1], "#timeline?name=like*%5C&tag=z%3D*%5C")
    page.expect("dd", ["1", "0", "1", "1", "1", "1"])


def test_a_typed_address_that_says_too_little_leads_on(page, cluster, name):
    for job, value in ("a", 1), ("b", 3):
        cluster[0].push(name, [value], "-t", f"job={job}")
    cluster[1].query()
    for view, title in ("timeline", "Series"), ("groups", "Compare"):
        page.open(cluster[1], f"#{view}")
        page.expect("h1", [title])
    page.open(cluster[1], f"#timeline?name={name}")
    page.click("Show them merged")
    page.expect("dd", ["2", "1", "1", "3"])


def test_a_refused_view_is_asked_for_once_a_job(page, start):
    first = start(None, "--history", "off", http=True)
    first[0].push("x", [1])
    first[0].query()
    page.open(first[0], "#series?window=5m")
    page.expect_part(".note", "history")
    await_status_polls(page, 3)
    assert first[0].status()["refused"] == {"bad_request": 1}

    first.drain()
    start(None, port=first.port, http=True)[0].push("again", [7])
    page.expect(NAMES, ["again"])
    assert all("Failed to load resource" in error for error in page.console())


def test_a_timeline_asked_of_a_job_that_has_lost_its_history(page, start):
    first = start(http=True)
    first[0].push("x", [1])
    page.open(first[0], "#timeline?name=x")
    page.expect("dd", ["1"])

    # The view asks by the old job's status, and is refused only after the new status has come.
    page.script("""const ask = fetch, held = new Promise(resolve => { window.release = resolve; });
        window.fetch = (url, options) => {
          if (!url.includes('query')) return ask(url, options);
          window.isHeld = true;
          return held.then(() => ask(url, options));
        };""")
    wait_until(lambda: page.script("return window.isHeld"), "a request")
    first.drain()
    start(None, "--history", "off", port=first.port, http=True)[0].push("x", [7])
    page.expect_part("#coverage", "Live 1 of 1")
    await_status_polls(page, 2)
    page.script("release()")
    page.expect("dd", ["7"])
    assert all("Failed to load resource" in error for error in page.console())


def test_figures_keep_the_digits_that_the_spread_needs(page, cluster, name):
    cluster[0].push(name, [1.7e12 + 0.25, 1.7e12 + 0.75])
    page.open(cluster[1], f"#timeline?name={name}")
    page.expect("dd", ["1,700,000,000,000.50", "0.2500", "1,700,000,000,000.25"])

    page.open(cluster[1], f"#series?search={name}")
    page.expect("tbody td", [name, "2", "1,700,000,000,000.50"])
    widths = page.script("return [...document.querySelectorAll('#series td')]"
                         ".map(cell => [cell.clientWidth, cell.scrollWidth])")
    assert widths[0][0] > 200 and all(room >= needed for room, needed in widths)


def test_many_series_by_keyboard(page, start):
    node = start(http=True)[0]
    lines = (f"s{i:05} {(i + 5000) % 20000} odd={i % 2}\n" for i in range(20000))
    node.welford("push", input="".join(lines))
    node.query()
    page.open(node)
    page.expect_part(".caption", "20,000 series ·")
    assert len(page.texts("tbody tr")) < 30

    page.press("/", Keys.DOWN, Keys.END)
    page.expect("a:focus", ["s19999 odd=1"])
    page.press(Keys.UP, Keys.UP)
    page.expect("a:focus", ["s19997 odd=1"])
    page.press(Keys.ENTER)
    page.expect("h1", ["s19997 odd=1"])
    page.driver.back()
    page.expect_part(".caption", "20,000 series ·")
    page.expect(NAMES, ["s00000 odd=0"])
    page.click("Mean")
    page.expect(NAMES, ["s14999 odd=1", "s14998 odd=0"])
    page.click("Mean")
    page.expect(NAMES, ["s15000 odd=0", "s15001 odd=1"])

    page.press("/", "1234 odd=0", Keys.ENTER)
    page.expect("a:focus", ["s01234 odd=0"])
    page.expect_part(".caption", "7 series ·")
    page.press("/", "none")
    page.expect_part(".note", "no series")
    page.press(Keys.BACKSPACE * 4, "1234 odd=0", Keys.ENTER)
    page.expect("a:focus", ["s01234 odd=0"])
    page.driver.refresh()
    page.expect(NAMES, ["s01234 odd=0", "s11234 odd=0", "s12340 odd=0"])
    page.press("/", Keys.DOWN, Keys.DOWN, Keys.ENTER)
    page.expect("h1", ["s11234 odd=0"])


def test_the_tree_with_health_and_rates(page, cluster, name):
    names = [node["name"] for node in cluster[0].status()["tree"]]
    page.open(cluster[1], "#nodes")
    page.expect(f"{NAMES} b", [names[rank] for rank in (0, 1, 3, 2)])
    page.expect("td .state", ["Reporting"] * 4)

    def rates():
        cluster[3].push(name, range(100))
        return [text not in ("0/s", "–") for text in page.texts("td:nth-child(4)")]

    wait_until(lambda: rates() == [False, False, True, False], "a rate on rank 3 alone")
    with cluster[2].stopped():
        page.expect_part("#alert", "stale")
        page.expect("td .state", ["Unknown"] * 3 + ["Late"])
        page.expect_part("#alert", f"1 node late: {names[2]}.")
    page.expect("#alert", [])


def test_an_empty_cluster_a_lost_connection_and_its_return(page, start):
    first = start(http=True)
    page.open(first[0])
    page.expect("h1", ["No samples yet"])
    welford(*shlex.split(page.texts("pre")[0])[1:], env={"WELFORD_SERVER": first[0].address})
    page.expect(NAMES, ["step.seconds job=a"])

    first.drain()
    page.expect_part("#alert", "is lost. These figures are from")
    assert page.texts(NAMES) == ["step.seconds job=a"]

    start(None, "--history", "off", port=first.port, http=True)[0].push("again", [7])
    page.expect("#alert", [])
    page.click("again")
    page.expect("dd", ["7"])
    page.expect_part(".caption", "keeps no history")
    assert all("Failed to load resource" in error for error in page.console())


def test_an_absent_node_is_named(page, start, tmp_path):
    (tmp_path / "hosts").write_text("ash\nbirch\n")
    node = start(None, "--node", "ash", "--hostfile", tmp_path / "hosts", http=True)[0]
    page.open(node, "#nodes")
    page.expect("#alert", ["1 node absent: birch."])
    page.expect("td .state", ["Reporting", "Absent"])
    page.expect_part("#coverage", "1 of 2 nodes")
    page.click("Series")
    node.push("x", [1])
    page.expect_part(".gaps", "of the nodes' time is covered")


def test_it_follows_a_node_from_before_any_job_into_the_second(page):
    with Hosts("ash birch cedar") as hosts:
        ash, birch, _ = hosts.nodes
        ash.push("x", [1])
        page.open(birch)
        page.expect("h1", ["This node has not joined a job yet"])
        assert len(page.texts("h1")) == 1 and "absent" not in page.texts("#alert")[0]
        page.click("Nodes")
        page.expect("td .state", ["Unknown"] * 3)
        assert figures(page)["Series"] == "–"

        hosts.form(hosts.nodes)
        page.expect(NAMES, ["ash voter", "birch voter, this node", "cedar voter"])
        page.click("Series")
        page.expect("tbody td", ["x", "1"])
        assert page.texts(".gaps") == page.texts("#alert") == []

        hosts.form([ash, birch])
        page.expect_part("#coverage", "(1 restart)")
        page.expect_part("#alert", "1 node absent: cedar. Warning: the voter cedar")
        page.expect_part(".gaps", "Gaps: ")
        page.leave()


def rewrite_answers(page, change):
    """`change` is JavaScript that may alter each `answer` before the page reads it."""
    page.script("""window.realFetch ||= fetch;
        window.fetch = async (...args) => {
          const answer = await (await realFetch(...args)).json();
          %s;
          return new Response(JSON.stringify(answer));
        };""" % change)


def test_a_small_gap_restarts_and_warnings_are_shown_as_text(page, cluster, name):
    cluster[0].push(name, [1], "-t", "job=a")
    cluster[1].query()
    page.open(cluster[1], f"#series?search={name}")
    rewrite_answers(page, """answer.epoch = 2 * 2 ** 32 + 7;
        if (answer.window) answer.window.covered = 1 - 1e-9;
        else Object.assign(answer, {late: ['<u>a'], warnings: ['<img src=x> is lost']})""")
    page.expect("#alert", ["1 node late: <u>a. Warning: <img src=x> is lost."])
    page.expect_part("#coverage", "· epoch 7 (2 restarts) ·")
    for view in "timeline?tag=job%3Da", "groups?by=job", "compare?", f"series?search={name}":
        page.script("location.hash = arguments[0]", f"#{view}&name={name}")
        section = f"#{view.partition('?')[0]}"
        page.expect_part(f"{section} .gaps", "Gaps: over 99.9% of the nodes' time is covered")
        page.expect_part(f"{section} .caption", "epoch 7 (2 restarts)")

    rewrite_answers(page, "answer.epoch = 5; if (answer.window) answer.window.covered = 1")
    page.expect(".gaps", [])
    page.expect_part("#coverage", "· epoch 5 ·")


@pytest.fixture
def outage():
    """While it is set, the proxy fails every query."""
    return threading.Event()


@pytest.fixture
def proxy(cluster, outage):
    """The address of a proxy that serves a node under /stats/, and wants a token for the API."""
    opener, node = build_opener(ProxyHandler({})), cluster[1]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/stats/"):
                return self.send_error(404)
            token = self.headers["Authorization"]
            if "/v1/" in self.path and token != "Bearer sesame":
                return self.send_error(403 if token == "Bearer pusher" else 401)
            if "/v1/query" in self.path and outage.is_set():
                return self.send_error(502)
            path = self.path.removeprefix("/stats")
            with opener.open(f"http://{node.host}:{node.http_port}{path}") as answer:
                self.send_response(200)
                self.send_header("Content-Type", answer.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(answer.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}/stats/"
        server.shutdown()


def test_behind_a_proxy_that_wants_a_token(proxy, page, cluster, name):
    cluster[0].push(name, [1])
    page.origin = proxy
    page.driver.get(f"{proxy}#series?search={name}")
    page.expect("h1", ["This cluster needs a token"])
    for token in "wrong", "pusher":
        page.press(token, Keys.ENTER)
        page.expect("#token-reason", ["That token was refused."])
    page.press(" sesame ", Keys.ENTER)
    page.expect(NAMES, [name])
    page.driver.refresh()
    page.expect(NAMES, [name])
    assert [re.search(r"status of (\d+)", error)[1] for error in page.console()] == [
        "401", "401", "403"]


def test_figures_outlast_a_failing_proxy(proxy, outage, page, cluster, name):
    cluster[0].push(name, [1])
    page.origin = proxy
    page.driver.get(f"{proxy}#series?search={name}")
    page.expect("h1", ["This cluster needs a token"])
    page.press("sesame", Keys.ENTER)
    page.expect("tbody td", [name, "1"])

    outage.set()
    page.expect(".loading .caption", ["Not refreshed: HTTP 502"])
    assert page.texts(NAMES) == [name]
    cluster[0].push(name, [1])
    outage.clear()
    page.expect("section:not(.loading) tbody td", [name, "2"])
    page.expect_part(".caption", "1 series ·")
    assert all("Failed to load resource" in error for error in page.console())


def test_narrow_and_dark(page, cluster):
    name = "narrow." * 20
    for group in "abc":
        cluster[0].push(name, [1e9, 2e9], "-t", f"group={group * 80}")
    page.emulate(360, 740, "dark")
    for view in ("series?search=narrow.narrow", f"timeline?name={name}&merge=1", "compare",
                 f"groups?name={name}", "nodes"):
        page.open(cluster[1], f"#{view}")
        page.expect_part(f"#{view.partition('?')[0]} .caption", "·")
        assert page.script("return document.documentElement.scrollWidth") <= 360, view
    assert page.script("return [...document.querySelectorAll('#nodes td.word')]"
                       ".filter(cell => cell.scrollWidth > cell.clientWidth).length") == 0

    background = "return getComputedStyle(document.body).backgroundColor"
    assert page.script(background) == "rgb(14, 17, 22)"
    page.script("document.getElementById('theme').click()")
    wait_until(lambda: page.script(background) == "rgb(245, 246, 248)", "the light theme")
