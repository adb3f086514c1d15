"""Readers that need real files: data sets with their answers, and what nodestep has recorded."""

import io
import json
import os
import shutil
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

import nodestep
from nodestep._bench.document import report_as_csv, report_as_json
from nodestep._bench.results import Budgets
from nodestep._bench.saved import saved_report
from nodestep._bench.text import report_as_text
from nodestep._dump_writer import METADATA_KEY
from nodestep._inputs import numpy_files
from nodestep._inputs.samples import load_samples
from nodestep._open import describe
from nodestep._recordings.dump_reader import read_dump
from nodestep._recordings.tap_logs import read_log
from nodestep._recordings.tap_runs import recording_of
from nodestep._validate.classes import classes_of
from nodestep._validate.expected import SampleNames, read_expected
from support.onnx_models import OnnxBuilder

_STORED = Path(__file__).parents[1] / "formats"
_X = np.eye(3, dtype=np.float32)


def _saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


class DataSets:
    """A seed's name says what it is. `classes` lists the files of a folder, one on each line."""

    def __init__(self, folder):
        model = OnnxBuilder()
        model.node("Neg", model.input([1, 3]))
        self._model, self._folder = describe(model.build(), "local"), folder
        self._make("files", b"1.npy\n2.npy\n10.npy")
        self._make("pets", b"cat/1.npy\ncat/2.npy\ndog/1.npy\neel/1.npy")
        self.seeds = [
            ("list.csv", b"files/1.npy,cat\nfiles/2.npy,dog\nfiles/10.npy,eel"),
            ("list.csv", b'Pets;\r\n;path;class\r\n0;"files\\1.npy";2.0\r\n1;files\\2.npy;0\r\n'),
            ("list.txt", "files/1.npy 0\nfiles/2.npy 1\n".encode("utf-16")),
            ("classes", b"0/1.npy\n0/2.npy\n1/1.npy\n2/a.npy\nREADME.txt"),
            ("classes", b"cat/1.npy\ncat/2.npy\ndog/1.npy\neel/.DS_Store\neel/1.npy"),
            ("names.txt", b"0 dog\n1 cat\n2 eel\n"),
            ("labels.csv", b"id,file,label\n0,1.npy,0\n1,2.npy,1\n2,10.npy,2\n"),
            ("labels.npy", _saved(np.save, [0, 1, 2])),
            ("expected.npz", _saved(np.savez, -_X)),
            ("set.npy", _saved(np.save, _X)),
            ("set.npz", _saved(np.savez, x_test=_X, y_test=[0, 1, 2])),
            ("set.npz", _saved(np.savez_compressed, images=_X, labels=_X)),
            ("x", _saved(np.save, _X)),
            ("y", _saved(np.save, _X)),
        ]

    def _make(self, name, listing):
        shutil.rmtree(root := self._folder / name, ignore_errors=True)
        root.mkdir()
        for line in os.fsdecode(listing).replace("\0", "").replace("..", "").split("\n"):
            path = root.joinpath(*line.split("/"))
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_saved(np.save, _X[0]))
            except OSError:  # A file and a folder of one name.
                continue
        return root

    def _write(self, name, data):
        if name == "classes":
            return self._make(name, data)
        if name not in ("x", "y"):
            (path := self._folder / name).write_bytes(data)
            return path
        # A damaged member of a sound archive, which no checksum stops.
        with zipfile.ZipFile(path := self._folder / "member.npz", "w") as archive:
            for each in "xy":
                archive.writestr(f"{each}.npy", data if each == name else _saved(np.save, _X))
        return path

    def __call__(self, name, data):
        path, kind = self._write(name, data), name.partition(".")[0]
        beside = {"names": "pets", "labels": "files", "expected": "files"}.get(kind)
        # Small arrays are then read piece by piece, as large ones are.
        with mock.patch.object(numpy_files, "_HELD_BYTES", 0):
            samples = load_samples(self._model, [str(self._folder / beside if beside else path)])
            for sample in reversed(samples):
                assert (sample.inputs[0].shape, sample.inputs[0].dtype) == ((1, 3), np.float32)
            names = SampleNames.of(samples, "numeric" if beside == "files" else None)
            if kind == "expected":
                read_expected(self._model, path, names, len(samples), False)(range(len(samples)))
            elif classes := classes_of(
                self._model, samples.origin, path if beside else None, names
            ):
                assert len(classes) == len(samples) and set(classes) <= {0, 1, 2}


class Recordings:
    """Dumps, a tap's log and a saved benchmark."""

    def __init__(self, folder):
        self._folder, first = folder, _STORED / "version_1"
        self._model = describe(first / "model.tflite", "local")
        self._stateful = describe(first / "stateful_model.tflite", "local")
        self._dumps = {
            "first.json": (self._model, dict(np.load(first / "dump.npz"))),
            "second.json": (self._stateful, dict(np.load(_STORED / "version_2/stateful_dump.npz"))),
        }
        self.seeds = [
            *((name, dump[METADATA_KEY].item()) for name, (_, dump) in self._dumps.items()),
            *(
                (name, (first / name).read_bytes())
                for name in ("dump.npz", "tap.txt", "bench.json")
            ),
        ]

    def __call__(self, name, data):
        path, model = self._folder / name, self._model
        if name in self._dumps:
            model, arrays = self._dumps[name]
            data = _saved(np.savez, **arrays | {METADATA_KEY: data})
        path.write_bytes(data)
        if name == "tap.txt":
            recording_of(model, read_log(str(path), model, 1), [])
        elif name == "bench.json":
            report = saved_report(str(path), None, None, Budgets())
            assert report_as_text(report, brief=False) and report_as_csv(report)
            json.dumps(report_as_json(report))
        else:
            read_dump(model, path)
            dump = nodestep.load(path)
            dump.start_for(model)
            for node in dump.nodes:
                for output in range(len(node.outputs)):
                    dump.get_node_statistics(node.index, output)
