"""The words for where mismatches lie."""

import numpy as np
import pytest

from nodestep._compare.location import Layout, locate


@pytest.mark.parametrize(
    ("shape", "model_format", "places", "words"),
    [
        ((1, 8, 8, 4), "tflite", [np.s_[:, -1], np.s_[:, :, -1]], "last row and column"),
        ((1, 4, 8, 8), "onnx", [np.s_[:, :, 0], np.s_[..., 0]], "first row and column"),
        ((1, 9, 8, 4), "tflite", [np.s_[:, :2], np.s_[:, -1]], "first 2 and last rows"),
        ((1, 8, 8, 16), "tflite", [np.s_[..., 12:]], "channels 12 to 15"),
        ((1, 16, 8, 8), "onnx", [np.s_[:, 3], np.s_[:, 5:7]], "channels 3, 5, 6"),
        ((1, 8, 8, 16), "tflite", [np.s_[:, :, 0, 2]], "first column, channel 2"),
        ((1, 8, 8, 16), "tflite", [np.s_[:, 4]], "row 4"),
        ((1, 8, 8, 16), "tflite", [np.s_[..., ::2]], "8 of 16 channels"),
        ((1, 8, 8, 16), "tflite", [np.s_[0, 7, 7, 9:]], "the last 7 values"),
        ((1, 8, 8, 16), "tflite", [np.s_[0, 1, 2, 3]], "element [0, 1, 2, 3]"),
        ((1, 8, 8, 16), "tflite", [np.s_[:]], "throughout"),
        ((6, 10), "tvm", [np.s_[1]], "position 1 of axis 0"),
        ((), "onnx", [np.s_[...]], "element [0]"),
    ],
)
def test_where(shape, model_format, places, words):
    mismatches = np.zeros(shape, np.uint32)
    for place in places:
        mismatches[place] = 1
    assert locate(mismatches, Layout.of(shape, model_format)) == words
