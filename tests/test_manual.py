"""The manual's examples, run as they are written."""

import base64
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import nodestep
from support.manual import code_blocks
from support.servers import ROOT, run_command, running_server
from support.tools import M4

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md"])
def test_the_python_examples(page):
    example = code_blocks(page, "python")[0]
    result = subprocess.run(
        [sys.executable, "-c", example], cwd=ROOT, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout


@pytest.mark.needs("grpcurl")
def test_the_grpcurl_recipe(digits):
    (recipe,) = (
        block for block in code_blocks("docs/reference/server.md", "sh") if "grpcurl" in block
    )
    with running_server(digits) as server, nodestep.open(target=server.url) as session:
        environment = {**os.environ, "ADDRESS": server.url.removeprefix("grpc://")}
        environment["TOKEN"] = server.token
        output = subprocess.check_output(
            ["bash", "-ec", recipe], cwd=ROOT, env=environment, text=True
        )
        session.set_input(0, np.load(digits.with_name("seven.npy")))
        expected = session.debug_get_output(1)
    reply = json.loads(output[output.rindex("\n{") :])
    assert base64.b64decode(reply["tensor"]["data"]) == expected.tobytes()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("module", ["nodestep", "nodestep_server"])
def test_every_command_is_in_the_reference(module):
    listing = run_command("--help", module=module).stdout.partition("Commands:")[2]
    commands = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    reference = (ROOT / "docs/reference/commands.md").read_text()
    assert commands
    assert [
        name for name in commands if f"`{module.replace('_', '-')} {name}" not in reference
    ] == []


@pytest.mark.needs(M4)
def test_the_commands_on_the_first_page():
    folder, *commands = code_blocks("README.md", "sh")[1].splitlines()
    statuses = [
        run_command(*line.partition("#")[0].split()[1:], cwd=ROOT / folder.split()[1]).returncode
        for line in commands
    ]
    assert statuses == [0, 0, 1]
