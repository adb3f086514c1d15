"""Data sets that carry their labels: a folder per class, a CSV of files, and x and y arrays."""

import json
import tempfile

import numpy as np
import pytest

import nodestep
from nodestep._inputs.samples import load_samples
from nodestep._validate.classes import classes_of
from nodestep._validate.expected import SampleNames
from support.servers import run_command
from support.tflite_builder import ModelBuilder


def identity(classes):
    """A sample's largest value is its class."""
    model = ModelBuilder()
    x, y = model.input("in", (1, classes), np.float32), model.tensor("y", (1, classes), np.float32)
    model.node("RESHAPE", [x, model.constant("shape", np.int32([1, classes]))], [y])
    return model.build([y])


def save_classes(root, names, classes):
    for index, name in enumerate(names):
        (root / name).mkdir(parents=True)
        for file in ("1.npy", "2.npy"):
            np.save(root / name / file, np.eye(classes, dtype=np.float32)[index])


def labelled(model, argument, labels=None, order=None):
    """Each sample's true class, and the label that it was given."""
    data = load_samples(model, [str(argument)])
    classes = classes_of(model, data.origin, labels, SampleNames.of(data, order))
    return [int(each.inputs[0].argmax()) for each in data], classes


def test_a_folder_per_class(open_model, tmp_path):
    model, root, names = open_model(identity(3)).model, tmp_path / "set", tmp_path / "names.txt"
    save_classes(root, ["Zebra", "cat", "dog"], 3)
    (root / "README.txt").write_text("Pets")
    assert labelled(model, root) == ([0, 1, 2, 0, 1, 2],) * 2
    names.write_text("0 dog\r\n1 Zebra\r\n2 cat\r\n")
    assert labelled(model, root, names)[1] == [1, 2, 0, 1, 2, 0]

    wider = open_model(identity(4)).model
    save_classes(tmp_path / "some", ["cat", "dog"], 4)
    with pytest.raises(nodestep.UsageError, match=r"2 names of classes.* Add --labels"):
        labelled(wider, tmp_path / "some")
    names.write_text("cat\ndog\neel\nfox\n")
    assert labelled(wider, tmp_path / "some", names) == ([0, 1, 0, 1],) * 2

    np.save(root / "loose.npy", np.zeros(3))
    with pytest.raises(nodestep.UsageError, match=r"loose\.npy is in none"):
        labelled(model, root)


def test_the_first_samples_come_from_every_class(open_model, tmp_path):
    model = open_model(identity(3)).model
    save_classes(tmp_path, "abc", 3)
    (tmp_path / "a/2.npy").unlink()
    names = [each.name for each in load_samples(model, [str(tmp_path)], limit=4)]
    assert names == ["a/1.npy", "b/1.npy", "c/1.npy", "b/2.npy"]


def test_an_accent_may_be_spelled_in_either_way(open_model, tmp_path):
    save_classes(tmp_path / "set", ["cafe\u0301", "the\u0301"], 2)
    (names := tmp_path / "names.txt").write_text("th\xe9\ncaf\xe9\n", "utf-8")
    assert labelled(open_model(identity(2)).model, tmp_path / "set", names)[1] == [1, 0, 1, 0]


def test_numbered_class_folders_need_an_order_past_ten(open_model, tmp_path):
    model = open_model(identity(11)).model
    save_classes(tmp_path, map(str, range(11)), 11)
    with pytest.raises(nodestep.UsageError, match="Add --order numeric or --order text"):
        labelled(model, tmp_path)
    truth, classes = labelled(model, tmp_path, order="numeric")
    assert classes == truth
    assert labelled(model, tmp_path, order="text")[1][:11] == [0, 1, *range(3, 11), 2]


def test_a_list_of_files_and_labels(open_model, tmp_path):
    model, path = open_model(identity(3)).model, tmp_path / "test.csv"
    save_classes(tmp_path, ["a", "b b", "c"], 3)
    for text in [
        "c/1.npy,2\na/1.npy,0\nb b/1.npy,1",
        "\ufeffPets;\r\nlabel;file\r\n\r\neel;c\\1.npy\r\ncat;a\\1.npy\r\ndog;b b\\1.npy\r\n",
        "```\nfile,label\nc/1.npy,2\na/1.npy,0\nb b/1.npy,1\n```",
        ',path,width,class\n0,c/2.npy,3,2.0\n1,a/2.npy,3,0.0\n2,"b b/2.npy",3,1.0\n',
    ]:
        path.write_text(text, "utf-8")
        assert labelled(model, path) == ([2, 0, 1],) * 2
    for text, message in [
        ("a/1.npy,0\nd/1.npy,1", "line 2: there is no file"),
        ("a/1.npy,0\nc/1.npy,\nc/2.npy,2", "line 2: expected 2 columns"),
        ('"a/1.npy,0\nc/1.npy,2', "never closed"),
        ("file,label\na/1.npy,\nc/1.npy,2", "line 2: expected 2 columns"),
        ("a/1.npy,0\nc/1.npy,2\nTotal,2", "line 3: there is no file"),
        ("a/1.npy\nc/1.npy", "without labels"),
        ("a/1.npy,a\na/2.npy,A\nc/1.npy,b\nc/2.npy,c", "has 3: 'A', 'a', 'b', 'c'"),
        ("a/1.npy,0,1", "no single column"),
        ("a/1.npy,0\na/2.npy,n/a\nc/1.npy,2", "one is 'n/a'"),
        ("a/1.npy,3", "the classes are 0 to 2"),
    ]:
        path.write_text(text)
        with pytest.raises(nodestep.UsageError, match=message):
            labelled(model, path)


def test_inputs_and_labels_in_one_archive(open_model, tmp_path):
    model, path, x = open_model(identity(3)).model, tmp_path / "a.npz", np.eye(3, dtype=np.float32)
    np.savez(path, x_train=x, y_train=[0, 1, 2], x_test=x[::-1], y_test=[[2], [1], [0]])
    assert labelled(model, path) == ([2, 1, 0],) * 2
    assert labelled(model, f"x_train={path}") == ([0, 1, 2],) * 2
    np.savez(path, test_labels=x[[1, 1]], test_images=x[[1, 1]])
    assert labelled(model, path) == ([1, 1],) * 2
    np.savez(path, X=x, y=[0.5, 1, 2])
    with pytest.raises(nodestep.UsageError, match="classes from 0 to 2, or one-hot"):
        labelled(model, path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_large_archive_is_not_unpacked(save, open_model, tmp_path, monkeypatch):
    y = np.arange(3000) % 100
    save(tmp_path / "a.npz", x_test=np.eye(100, dtype=np.float32)[y], y_test=y)
    model = open_model(identity(100)).model
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert labelled(model, tmp_path / "a.npz") == (y.tolist(),) * 2


def test_validate_uses_the_labels_of_the_data_set(server, tmp_path):
    (tmp_path / "m.tflite").write_bytes(identity(3))
    save_classes(tmp_path / "set", ["a", "c", "b"], 3)
    arguments = "validate", tmp_path / "m.tflite", "-t", server.url, "-i", tmp_path / "set"
    result = run_command(*arguments, "--min-accuracy", 0.5, "--json")
    assert (result.returncode, json.loads(result.stdout)["top1_accuracy"]) == (1, 2 / 6)
