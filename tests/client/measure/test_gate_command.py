"""What makes `bench` pass or fail. The tests edit a saved benchmark, and rely on no real time."""

import json
import shutil

import pytest

from support.graphs import chain
from support.servers import run_command
from support.slow_kernels import wasteful_add
from support.tools import M4

pytestmark = pytest.mark.slow


@pytest.fixture
def bench(tmp_path, server):
    def run(*arguments, url=server.url):
        quick = "--repeat", 3, "--min-repeat-ms", 0, "--brief"
        result = run_command("bench", *arguments, "-t", f"lab={url}", *quick, cwd=tmp_path)
        return result.returncode, " ".join((result.stdout + result.stderr).split())

    return run


@pytest.fixture(scope="module")
def original(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("gate")
    (folder / "a.tflite").write_bytes(chain(2, 64))
    (folder / "b.tflite").write_bytes(chain(1, 100_000))
    arguments = "a.tflite", "b.tflite", "-t", f"lab={server.url}", "--save", "base.json"
    result = run_command("bench", *arguments, cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder


class SavedBenchmark:
    """Its times are an hour each, so that no real time is slower."""

    def __init__(self, path):
        self.path = path
        self.document = json.loads(path.read_text())
        self.a, self.b = self.document["results"]
        for entry in (self.a, self.b):
            for samples in (entry["whole"], *(node["alone"] for node in entry["nodes"])):
                samples["results_seconds"] = [3600.0]

    def keep_only(self, entry):
        self.document["results"] = [entry]

    def gate(self, limit="5%"):
        self.path.write_text(json.dumps(self.document))
        return "--baseline", self.path.name, "--fail-over", limit

    def entries(self):
        results = json.loads(self.path.read_text())["results"]
        return {(each["target"]["name"], each["model"]["path"]): each for each in results}


@pytest.fixture
def saved(original, tmp_path):
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    return SavedBenchmark(tmp_path / "base.json")


def test_a_model_that_was_renamed_and_changed_fails_the_gate(bench, saved, tmp_path):
    (tmp_path / "b2.tflite").write_bytes(chain(3))
    status, said = bench("a.tflite", "b2.tflite", *saved.gate(), "--html", "page.html")
    assert status == 2
    assert "Not compared: the baseline's b.tflite on lab" in said
    assert "No regression" not in said
    assert "b.tflite on lab" in (tmp_path / "page.html").read_text()


def test_a_model_that_was_left_out_fails_the_gate_and_is_named(bench, saved):
    status, said = bench("a.tflite", *saved.gate(), "--json")
    assert status == 2
    assert [each["model"]["path"] for each in json.loads(said)["not_compared"]] == ["b.tflite"]


def test_new_models_and_other_targets_pass_and_are_saved(bench, saved):
    saved.b["target"]["name"] = "elsewhere"
    assert bench("a.tflite", "b.tflite", *saved.gate(), "--save", "base.json")[0] == 0
    entries = saved.entries()
    assert len(entries) == 3
    assert entries["elsewhere", "b.tflite"] == saved.b
    assert entries["lab", "a.tflite"]["whole"]["results_seconds"] != [3600.0]


def test_saving_keeps_the_entry_of_a_model_that_failed(bench, saved, tmp_path):
    before = saved.entries()["lab", "b.tflite"]
    (tmp_path / "b.tflite").write_bytes(b"broken")
    status, said = bench("a.tflite", "b.tflite", "--save", "base.json")
    assert status == 2
    assert "keeps its earlier result for b.tflite on lab" in said
    assert saved.entries()["lab", "b.tflite"] == before


@pytest.mark.parametrize("part", ["arena", "image"])
def test_more_memory_fails_the_gate_which_leaves_the_baseline(bench, saved, part):
    saved.keep_only(saved.a)
    saved.a["model"][f"{part}_bytes"] //= 2
    gate = saved.gate()
    before = saved.path.read_bytes()
    status, said = bench("a.tflite", *gate, "--save", "./base.json")
    assert status == 1
    assert f"Larger: a.tflite on lab: the {part}" in said
    assert saved.path.read_bytes() == before


def test_a_baseline_without_outputs_is_gated_on_what_it_holds(bench, saved):
    saved.keep_only(saved.a)
    for key in ("outputs", "inputs_digest", "yardstick"):
        del saved.a[key]
    status, said = bench("a.tflite", *saved.gate())
    assert status == 0
    assert "the outputs were not compared, since the baseline holds none" in said
    saved.a["model"]["arena_bytes"] //= 13
    assert bench("a.tflite", *saved.gate())[0] == 1


def test_a_kernel_that_writes_zeros_fails_the_gate(bench, saved, tmp_path):
    zeros = """
        const ns_tensor out = ns_output(call, 0);
        for (uint32_t i = 0; i < out.count; i++) ((float *)out.data)[i] = 0;
        if (call) return NS_OK;
    """
    kernel = wasteful_add(tmp_path, 0, zeros)
    arguments = "a.tflite", "b.tflite", "--kernels", kernel, *saved.gate("1000%")
    status, said = bench(*arguments, url="local")
    assert status == 1
    assert "Changed: a.tflite on lab: output 0" in said
    assert "Changed: b.tflite on lab: output 0" in said


def test_other_inputs_are_not_taken_for_a_wrong_kernel(bench, saved):
    status, said = bench("a.tflite", "b.tflite", "--seed", 1, *saved.gate())
    assert status == 0
    assert "the outputs were not compared, since the inputs changed" in said


def test_a_slower_yardstick_makes_it_too_noisy_to_tell(bench, saved):
    saved.keep_only(saved.b)
    saved.b["whole"].update(results_seconds=[1e-9], number=1000)
    saved.b.setdefault("yardstick", {})["median_seconds"] = [1e-9]
    gate = saved.gate()
    before = saved.path.read_bytes()
    status, said = bench("b.tflite", *gate, "--save", "base.json")
    assert status == 2
    assert "too noisy to tell" in said
    assert "REGRESSION" not in said
    assert saved.path.read_bytes() == before


def test_budgets_need_no_baseline(bench, saved):
    arena, image = (saved.a["model"][f"{part}_bytes"] for part in ("arena", "image"))
    status, said = bench(
        "a.tflite", "--max-time", "1000s", "--max-arena", arena, "--max-image", image
    )
    assert (status, said[-14:]) == (0, "Within budget.")
    status, said = bench("b.tflite", "--max-arena", "48K", "--max-image", 1)
    assert status == 1
    assert f"arena takes {saved.b['model']['arena_bytes']:,} bytes, of 49,152 allowed" in said
    assert f"image takes {saved.b['model']['image_bytes']:,} bytes, of 1 allowed" in said


@pytest.mark.needs(M4)
def test_an_emulator_has_a_budget_of_instructions(saved, tmp_path):
    def on_board(budget):
        arguments = "a.tflite", "-t", M4, "--max-time", budget, "--json"
        return run_command("bench", *arguments, cwd=tmp_path)

    over = on_board("10instr")
    (result,) = json.loads(over.stdout)["results"]
    assert (over.returncode, result["yardstick"]) == (1, None)
    assert on_board(f"{round(result['whole']['instructions'])}instr").returncode == 0
    refused = on_board("1s")
    assert refused.returncode == 2
    assert "this target measures instructions" in refused.stderr
