"""nodestep is on no package index, so advice has to name the package that is really needed."""

import re
import sys

import pytest

import nodestep
from nodestep_server.backends import open_engine
from nodestep_server.backends.base import TargetSettings
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions
from support.onnx_models import OnnxBuilder
from support.servers import ROOT


def test_a_missing_engine_is_named_as_pip_knows_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(nodestep.UsageError, match=r"pip install ai-edge-litert$"):
        open_engine("litert", TargetSettings()).describe()


def test_a_server_without_onnx_says_so(monkeypatch):
    model = OnnxBuilder()
    model.node("Relu", model.input([1]))
    bundle = Bundle({"m.onnx": model.build()})
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(nodestep.ModelError, match=r"pip install onnx$"):
        import_model(bundle, ModelOptions())


def test_nothing_tells_users_to_install_nodestep_from_an_index():
    paths = [*ROOT.glob("*.md")]
    for folder in ("benchmarks", "client", "docs", "examples", "proto", "server"):
        paths += [each for each in (ROOT / folder).rglob("*") if each.suffix in (".md", ".py")]
    advice = re.compile(rb"pip install\W+nodestep")
    assert [each for each in paths if advice.search(each.read_bytes())] == []
