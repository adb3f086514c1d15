"""Every command's --help: its layout, and its example."""

import re
import shlex
import shutil
from collections import Counter

import click
import pytest

from nodestep_proto.support.command_line import Subcommands
from nodestep_proto.support.help_pages import HEADINGS
from support.servers import ROOT, run_command, running_server
from support.tools import M4


def program(name, package):
    group = Subcommands(name)
    group.package = package
    return click.Context(group, info_name=name, terminal_width=80)


PROGRAMS = [program("nodestep", "nodestep._cli"), program("nodestep-server", "nodestep_server.cli")]
PARENTS = {name: each for each in PROGRAMS for name in each.command.list_commands(each)}


def context_of(name):
    parent = PARENTS[name]
    return click.Context(parent.command.get_command(parent, name), parent, name)


def flags_of(context):
    options = context.command.get_params(context)
    return [each.opts[-1] for each in options if isinstance(each, click.Option)]


def example_of(name):
    """The arguments after the command's name, as its help shows them."""
    line = re.search(r"^Example:\n(.*)", context_of(name).get_help(), re.MULTILINE)[1]
    words = shlex.split(line)
    assert words[:2] == [PARENTS[name].info_name, name]
    return words[2:]


@pytest.mark.parametrize("name", PARENTS)
def test_every_option_is_shown_with_a_text_in_80_columns(name):
    context = context_of(name)
    page = context.get_help()
    shown = re.findall(r"^  (?:-\w, )?(--[\w-]+)", page, re.MULTILINE)
    assert sorted(shown) == sorted(flags_of(context))
    assert all(each.help for each in context.command.params if isinstance(each, click.Option))
    assert max(map(len, page.splitlines())) <= 80
    assert not context.command.get_short_help_str(64).endswith("...")


def test_the_headings_list_each_option_once():
    listed = Counter(flag for flags in HEADINGS.values() for flag in flags.split())
    assert listed == Counter({flag for name in PARENTS for flag in flags_of(context_of(name))})


@pytest.mark.parametrize("name", PARENTS)
def test_the_example_parses(name):
    context = context_of(name)
    assert context.command.parse_args(context, example_of(name)) == []


@pytest.fixture
def folder(tmp_path, digits, monkeypatch):
    """The files that the examples name."""
    shutil.copytree(digits.parent, tmp_path, dirs_exist_ok=True)
    shutil.copy(digits, tmp_path / "model.tflite")
    shutil.copy(digits.with_name("seven.npy"), tmp_path / "input.npy")
    source = (ROOT / "examples/buggy_conv.c").read_text()
    (tmp_path / "my_conv.c").write_text("#define FIXED\n" + source)
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.needs(M4)] if name in ("doctor", "firmware") else [])
        for name in PARENTS
    ],
)
def test_the_example_runs(name):
    if name == "serve":
        with running_server(*example_of(name)) as server:
            result = run_command("info", "-t", server.url)
    else:
        module = PARENTS[name].info_name.replace("-", "_")
        result = run_command(name, *example_of(name), module=module, input="step")
    assert result.returncode == 0, result.stderr
    assert result.stdout
