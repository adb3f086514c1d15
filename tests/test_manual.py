"""The manual's examples, run as they are written."""

import base64
import json
import os
import re
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nodestep
from support.manual import code_blocks
from support.servers import ROOT, run_command, running_server

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md"])
@pytest.mark.slow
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


def test_the_table_of_what_works_where_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "generate_capabilities.py"))
    page = tool["current_page"]()
    assert tool["PAGE"].read_text() == page, "run python tools/generate_capabilities.py"


def without_tools(*command, cwd):
    environment = {**os.environ, "PATH": "", "CC": "cc", "MAKEFLAGS": "", "MAKELEVEL": "0"}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.mark.needs("make")
def test_without_its_tools_the_demo_fails_and_names_packages_that_the_readme_lists():
    result = without_tools(shutil.which("make"), "demo", f"PYTHON={sys.executable}", cwd=ROOT)
    assert (result.returncode, result.stdout) == (2, "")
    named, listed = (
        set(re.search("sudo apt-get install (.*)", text)[1].split())
        for text in (result.stderr, (ROOT / "README.md").read_text())
    )
    assert {"gcc", "qemu-system-arm", "gcc-arm-none-eabi"} <= named <= listed


def test_without_its_tools_the_example_firmware_says_what_to_install(tmp_path):
    build = ROOT / "examples/firmware/build.py"
    result = without_tools(sys.executable, build, "firmware.elf", cwd=tmp_path)
    assert result.returncode == 1
    assert "install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm" in result.stderr
