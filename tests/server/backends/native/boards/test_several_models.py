"""A wake-word model and a classifier in one firmware, with the header that describes them."""

import shutil
import subprocess

import pytest

import nodestep
from support.boards import random_inputs, running_board, traced
from support.graphs import chain
from support.servers import ROOT, run_command
from support.tools import M4

QEMU = "qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -kernel"

APPLICATION = r"""
#include <stdio.h>
#include "nodestep/models.h"

int main(void) {
    static digits_input0_t image[DIGITS_INPUT0_ELEMENTS];
    const ns_config first = chain_config(), second = digits_config();
    ns_session session;
    ns_tensor scores;
    if (ns_open(&session, &first) || ns_open(&session, &second) ||
        ns_set_input(&session, 0, image, sizeof image) || ns_run(&session, NULL, NULL) ||
        ns_get_output(&session, 0, &scores) || scores.bytes != DIGITS_OUTPUT0_BYTES ||
        scores.dtype != DIGITS_OUTPUT0_DTYPE) {
        return 1;
    }
    printf("%a %d", (double)DIGITS_INPUT0_SCALE, DIGITS_INPUT0_ZERO_POINT);
    for (int i = 0; i < DIGITS_OUTPUT0_ELEMENTS; i++) {
        printf(" %d", ((const digits_output0_t *)scores.data)[i]);
    }
    return 0;
}
"""


def export(folder, *arguments, cpu="cortex-m4"):
    return run_command("export", "--cpu", cpu, *arguments, "-o", folder, module="nodestep_server")


@pytest.mark.needs(M4, "cmake")
def test_each_model_is_debugged_through_the_one_link(shared, digits, open_model, tmp_path):
    wake = shared / "models/keyword_scrambled_8bit.tflite"
    shutil.copytree(ROOT / "examples/board", tmp_path, dirs_exist_ok=True)
    result = export(tmp_path / "nodestep", "--model", f"wake={wake}", "--model", digits)
    assert result.returncode == 0, result.stderr
    shutil.copytree(tmp_path / "nodestep/template", tmp_path, dirs_exist_ok=True)
    for arguments in (["-B", "build"], ["--build", "build", "--target", "debug.elf"]):
        subprocess.run(["cmake", *arguments], cwd=tmp_path, check=True, capture_output=True)

    command = [*QEMU.split(), tmp_path / "build/debug.elf"]
    with running_board("mps2-an386", None, command=command) as board:
        url = f"{board.url}?timeout=30"
        for model in (digits, wake):
            local = open_model(model)
            with nodestep.open(model, url) as session:
                for seed in range(2):
                    inputs = random_inputs(local, seed)
                    assert traced(session, inputs) == traced(local, inputs)
        with pytest.raises(nodestep.ModelError, match=r"other models in its flash \(wake:.*digits"):
            nodestep.open(chain(1), url)


@pytest.mark.slow
def test_an_application_needs_only_the_header(digits, tmp_path):
    (tmp_path / "chain.tflite").write_bytes(chain(1))
    (tmp_path / "main.c").write_text(APPLICATION)
    out = tmp_path / "out"
    models = "--model", tmp_path / "chain.tflite", "--model", digits
    kernels = "--kernels", "reference", "--kernels", ROOT / "examples/buggy_conv.c"
    result = export(out, *models, *kernels)
    assert result.returncode == 0, result.stderr
    sources = [each for each in out.rglob("*.c") if each.parent.name not in ("template", "link")]
    flags = "-std=c99", "-Iout/include", "-Iout/kernels", "-DNS_NO_OPTIONAL_COMMANDS"
    sources = [each for each in sources if each.parent.name != "commands"]
    subprocess.run(["cc", *flags, "main.c", *sources, "-lm", "-o", "app"], cwd=tmp_path, check=True)
    scale, zero_point, *scores = subprocess.check_output([tmp_path / "app"], text=True).split()

    with nodestep.open(digits, kernels=["reference", ROOT / "examples/buggy_conv.c"]) as local:
        given = local.inputs[0].quantization
        assert ((float.fromhex(scale),), (int(zero_point),)) == (given.scales, given.zero_points)
        (expected,) = local.run([random_inputs(local)[0] * 0])
    assert list(map(int, scores)) == expected.ravel().tolist()


@pytest.mark.parametrize(
    ("prefixes", "message"),
    [(["a", "A"], "two models have the prefix"), (["a", "b"], "same model"), (["ns"], "not 'ns'")],
)
def test_models_that_cannot_be_told_apart_are_refused(digits, tmp_path, prefixes, message):
    result = export(tmp_path / "out", *(f"--model={each}={digits}" for each in prefixes))
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr
