"""The page in a real browser, the trace against its format, and the CSV."""

import csv
import itertools
import json

import numpy as np
import pytest

from support.browser import running_browser
from support.graphs import ToyGraph, chain
from support.servers import ROOT, run_command

MARKUP = "</script><img src=x onerror=alert(1)><!--&amp;"
NAMES = [MARKUP, '=HYPERLINK("x")', "\x1b[2J\u202eé", "__proto__"]
SPELLED = [MARKUP, NAMES[1], "\\x1b[2J\\u202eé", "__proto__"]
ROWS = "#nodes tbody tr"


@pytest.fixture(scope="module")
def browser():
    with running_browser() as running:
        yield running


@pytest.fixture
def show(browser):
    yield lambda path: browser.open(path) or browser
    assert browser.problems() == []


@pytest.fixture(scope="module")
def hostile(tmp_path_factory, server):
    """Runs a model whose names bite, on values that are hard to draw."""
    folder = tmp_path_factory.mktemp("hostile")
    graph = ToyGraph()
    x = graph.input("x", (1, 4))
    for name in NAMES:
        x = graph.add(name, x, graph.inputs[0])
    (folder / "<i>.tflite").write_bytes(graph.build(x))
    np.save(folder / "x.npy", np.float32([[np.nan, np.inf, 1, -1e38]]))
    files = "--html", "run.html", "--csv", "run.csv", "--chrome-trace", "run.json"
    result = run_command("run", "<i>.tflite", "-t", server.url, "-i", "x.npy", *files, cwd=folder)
    assert (result.returncode, result.stderr) == (0, "")
    return folder


def column(browser, position):
    return browser.texts(f"{ROWS} td:nth-child({position})")


@pytest.mark.slow
def test_names_stay_text_in_the_page(show, hostile):
    page = show(hostile / "run.html")
    assert column(page, 2) == SPELLED
    assert page.texts("h1")[0].startswith("<i>.tflite on ")
    page.click(ROWS)
    assert page.texts("aside .name") == [MARKUP]
    assert page.texts("aside .histogram p") == ["float32, 1 NaN"]
    assert page.texts("img") == []


def test_names_stay_text_in_the_csv(hostile):
    rows = csv.DictReader((hostile / "run.csv").read_text("utf-8-sig").splitlines())
    assert [row["name"] for row in rows] == [MARKUP, "'" + NAMES[1], *SPELLED[2:]]


@pytest.mark.slow
def test_a_page_of_2000_nodes_sorts_filters_and_zooms(show, server, tmp_path):
    (tmp_path / "long.tflite").write_bytes(chain(2000))
    options = "-t", server.url, "--repeat", 1, "--html", "long.html", "--json"
    result = run_command("run", "long.tflite", *options, cwd=tmp_path)
    seconds = [node["median_seconds"] for node in json.loads(result.stdout)["profile"]["nodes"]]
    assert (tmp_path / "long.html").stat().st_size < 1_500_000
    page = show(tmp_path / "long.html")

    page.click("#nodes th:nth-child(6) button")
    assert [seconds[int(index)] for index in column(page, 1)] == sorted(seconds, reverse=True)
    page.click("#nodes th:nth-child(1) button")
    page.type("#nodes input", "ADD199")
    assert column(page, 1) == ["199", *map(str, range(1990, 2000))]

    def bars():
        return page.evaluate("document.querySelector('.bar').getAttribute('d').split('z').length")

    assert bars() == 2001
    page.drag(".bars svg", 0.50, 0.52)
    assert 20 < bars() < 80
    page.click(".arena svg")
    assert 850 < int(page.texts("aside h2")[0].split()[1].rstrip(":")) < 1050
    page.click(".columns p button")
    assert bars() == 2001


@pytest.mark.slow
def test_the_arena_map_shows_the_plan_and_its_peak(show, server, digits, tmp_path):
    options = "-t", server.url, "--kernels", "reference", "--html", tmp_path / "info.html"
    plan = json.loads(run_command("info", digits, *options, "--json").stdout)
    page = show(tmp_path / "info.html")
    placed = [each for each in plan["tensors"] if each["arena_offset"] is not None]
    assert len(page.texts(".arena .block")) == len(placed)
    # The pooling node holds 8x8x16 values and 4x4x16.
    assert page.texts(".peak-label") == ["peak, 1,280 B live: node 1"]


@pytest.mark.slow
def test_a_comparison_shows_the_wrong_node_and_where_it_is_wrong(show, digits, tmp_path):
    options = "--kernels", ROOT / "examples" / "buggy_conv.c", "--html", tmp_path / "wrong.html"
    assert run_command("compare", digits, *options).returncode == 1
    page = show(tmp_path / "wrong.html")
    assert page.texts(".bars h2") == ["Error per node", "Time per node"]
    assert "Likely cause: it pads with 0." in page.texts(".verdict.bad p")
    assert page.evaluate("(e => e.scrollHeight <= e.clientHeight)(document.querySelector('aside'))")
    assert page.texts(".callout.bad") == ["first wrong: node 0"]
    assert page.texts(f"{ROWS}.bad td:first-child") == ["0"]
    assert page.texts("aside .histogram .legend span") == ["target", "expected"]
    # The kernel pads wrongly, so the border of its 8 by 8 output is off, and nothing else.
    cells = page.evaluate(
        "[...document.querySelector('.heatmap').querySelectorAll('rect')]"
        ".map(cell => [cell.y.baseVal.value, cell.x.baseVal.value])"
    )
    assert cells == [[y, x] for y in range(8) for x in range(8) if {y, x} & {0, 7}]

    page.open(tmp_path / "wrong.html", width=390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("document.querySelector('.verdict').getBoundingClientRect().bottom") < 500


@pytest.fixture(scope="module")
def benchmarked(tmp_path_factory, server, digits):
    folder = tmp_path_factory.mktemp("benchmarked")
    targets = "-t", f"<b>a={server.url}", "-t", f"b={server.url}"
    files = "--html", "bench.html", "--chrome-trace", "trace.json", "--save", "saved.json"
    assert run_command("bench", digits, *targets, "--repeat", 3, *files, cwd=folder).returncode == 0
    return folder


def test_a_benchmark_has_a_summary_and_a_tab_per_result(show, benchmarked):
    page = show(benchmarked / "bench.html")
    whole_runs, nodes_side_by_side = ["<b>a", "b"], [*map(str, range(9)), "", ""]
    assert page.texts(".plain td:first-child") == whole_runs + nodes_side_by_side
    page.click("nav button:last-child")
    assert page.texts("h1") == ["digits.tflite on b"]
    assert page.texts(".bars .legend span") == ["alone", "in sequence"]
    assert len(page.texts(ROWS)) == 9


def test_the_trace_follows_the_trace_event_format(benchmarked):
    events = json.loads((benchmarked / "trace.json").read_text())["traceEvents"]
    required = {"M": {"args"}, "X": {"ts", "dur", "tid"}, "C": {"ts", "args"}}
    for event in events:
        assert {"name", "pid", *required[event["ph"]]} <= event.keys()
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert len(threads) == 4

    results = json.loads((benchmarked / "saved.json").read_text())["results"]
    for tid, title in threads.items():
        slices = [event for event in events if event["ph"] == "X" and event["tid"] == tid]
        nodes = results[slices[0]["pid"] - 1]["nodes"]
        method = "in_sequence" if "sequence" in title else "alone"
        microseconds = [node[method]["median_seconds"] * 1e6 for node in nodes]
        assert [each["dur"] for each in slices] == pytest.approx(microseconds, abs=1e-3)
        for first, second in itertools.pairwise(slices):
            assert 0 < second["ts"] - (first["ts"] + first["dur"]) < 0.0011
