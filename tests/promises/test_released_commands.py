"""The commands and flags that the manual of 0.1.0 shows. Scripts rely on each of them."""

import importlib

import pytest

BUILD = "--kernels --cflags --ldflags --shape --signature --params --lib --workspace-bytes"
MODEL = f"-t {BUILD} --threads --node-timeout --wait --elf"
INPUTS = "-i --seed --quantize --pixels --resize --layout --bgr"
REPORTS = "--html --chrome-trace --csv"

CLIENT = {
    "run": f"{MODEL} {INPUTS} {REPORTS} --json --dump --dequantize --repeat --sort --costs "
    "--collect --check-memory",
    "info": f"{MODEL} --json --html",
    "compare": f"{MODEL} {INPUTS} --json --html --against --log --samples --stress --first "
    "--check-memory --reproduce --exact --tolerance --steps",
    "validate": f"{MODEL} {INPUTS} --json --against --expected --labels --tolerance --steps "
    "--min-accuracy",
    "bench": f"{MODEL} {INPUTS} {REPORTS} --json --in-turn --prepare --repeat --number "
    "--min-repeat-ms --cooldown-ms --save --baseline --fail-over --brief",
    "shell": f"{MODEL} {INPUTS}",
    "doctor": f"{MODEL} --json",
}
SERVER = {
    "serve": "--target --listen --elf --allow-native-code --session-timeout --limit --tls-cert "
    "--tls-key --client-ca --token-file --insecure",
    "firmware": f"{BUILD} --board --model --arena -o --json",
    "export": f"{BUILD} --cpu --tap --model --arena -o --json",
}
CHOICES = {
    ("run", "--pixels"): "0..255 0..1 -1..1 imagenet",
    ("run", "--resize"): "stretch crop",
    ("run", "--layout"): "nhwc nchw",
    ("firmware", "--board"): "mps2-an386 riscv32-virt posix",
    ("export", "--cpu"): "cortex-m4",
}


def options_of(name):
    package = "nodestep._cli" if name in CLIENT else "nodestep_server.cli"
    command = importlib.import_module(f"{package}.{name}").command
    return {flag: option for option in command.params for flag in option.opts}


@pytest.mark.parametrize("command", CLIENT | SERVER)
def test_a_command_has_every_flag(command):
    assert set((CLIENT | SERVER)[command].split()) <= set(options_of(command))


@pytest.mark.parametrize(("command", "flag"), CHOICES)
def test_a_flag_has_every_choice(command, flag):
    assert set(CHOICES[command, flag].split()) <= set(options_of(command)[flag].type.choices)
