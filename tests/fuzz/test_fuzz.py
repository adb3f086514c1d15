"""A short, seeded pass of each fuzz target. `python tests/fuzz/campaign.py` runs a long one."""

import pytest

from fuzz import file_targets, native_targets, python_targets

pytestmark = pytest.mark.slow


@pytest.mark.needs("clang")
def test_the_c_targets(tmp_path):
    native_targets.build(tmp_path)
    # First the seeds as they are: every kernel on real shapes, fenced in to its own operands.
    results = [native_targets.run(tmp_path, "image", "-runs=0", FUZZ_EXPECT_VALID="1")]
    results += [
        native_targets.run(tmp_path, each, "-runs=20000") for each in native_targets.TARGETS
    ]
    for result in results:
        assert result.returncode == 0, result.stderr[-5000:]


def test_the_importers(shared):
    seeds = python_targets.model_seeds(shared)
    assert python_targets.fuzz(seeds, python_targets.import_model, 0, lambda n: n < 1500) == 1500


def test_the_input_readers():
    seeds = python_targets.input_seeds()
    assert python_targets.fuzz(seeds, python_targets.read_input, 0, lambda n: n < 3000) == 3000


@pytest.mark.parametrize("target", [file_targets.DataSets, file_targets.Recordings])
def test_the_readers_of_data_sets_and_recordings(tmp_path, target):
    readers = target(tmp_path)
    for seed in readers.seeds:
        readers(*seed)
    assert python_targets.fuzz(readers.seeds, readers, 0, lambda n: n < 600) == 600


def test_the_readers_of_embedded_models(tmp_path):
    seeds = python_targets.embedded_seeds(tmp_path)
    assert python_targets.fuzz(seeds, python_targets.unwrap_model, 0, lambda n: n < 1000) == 1000
