"""Resize picks the pixels that ONNX's specification gives in exact fractions."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import nodestep
from nodestep_server.lowering.onnx.resize_positions import (
    TRANSFORMATIONS,
    Positions,
    ResizedAxis,
)
from support.onnx_models import OnnxBuilder, check_every_tensor, ints
from support.resize_formula import ROUNDINGS, nearest_pixels, position

# A position p is rounded to n when twice p - n lies in this range, whose one end is left out.
TWICE_THE_DISTANCE = {
    "floor": lambda twice, one: (twice >= 0) & (twice < 2 * one),
    "ceil": lambda twice, one: (twice > -2 * one) & (twice <= 0),
    "round_prefer_floor": lambda twice, one: (twice > -one) & (twice <= one),
    "round_prefer_ceil": lambda twice, one: (twice >= -one) & (twice < one),
}


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.slow
def test_nearest_pixels_for_all_sizes_to_130(transformation):
    for size in range(1, 131):
        numerators, denominators = [], []
        for new_size in range(1, 131):
            scale = Fraction(new_size, size)
            found = Positions.along(ResizedAxis(size, new_size, scale), transformation)
            # The formulas are linear, so that the two ends settle all that lies between.
            for x in (0, new_size - 1):
                expected = position(transformation, Fraction(x), size, new_size, scale)
                assert Fraction(found.numerators[x], found.denominator) == expected
            numerators.append(found.numerators.astype(np.int64))
            denominators.append(np.full(new_size, found.denominator))
            assert len(set((numerators[-1][1:] - numerators[-1][:-1]).tolist())) <= 1
        row = Positions(np.concatenate(numerators), np.concatenate(denominators))
        for rounding, is_right in TWICE_THE_DISTANCE.items():
            twice = 2 * (row.numerators - row.rounded(rounding) * row.denominator)
            assert is_right(twice, row.denominator).all(), (size, rounding)


@pytest.mark.parametrize("transformation", sorted(set(TRANSFORMATIONS) - {"tf_crop_and_resize"}))
def test_ties_on_the_target(open_model, transformation):
    pairs = [(20, 6), (14, 19), (24, 28), (26, 22), (2, 82), (7, 7)]
    model, inputs, expected = OnnxBuilder(19), [], []
    for (size, new_size), rounding in itertools.product(pairs, ROUNDINGS):
        options = {"coordinate_transformation_mode": transformation, "nearest_mode": rounding}
        model.node("Resize", model.input([1, size]), None, None, ints(1, new_size), **options)
        inputs.append(np.arange(size, dtype=np.float32)[None])
        scale = Fraction(new_size, size)
        expected.append([nearest_pixels(transformation, rounding, size, new_size, scale)])
    assert [each.tolist() for each in open_model(model.build()).run(inputs)] == expected


@pytest.mark.parametrize("scale", [1 / 3, 2 / 3, 0.6, 0.3, 0.7, 0.9, 1.2, 1.3])
def test_a_stored_scale_means_the_ratio_that_was_exported(open_model, scale):
    model = OnnxBuilder()
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model.node("Resize", model.input([1, 10]), None, np.float32([1, scale]), **options)
    check_every_tensor(open_model(model.build()), model.build())


def cropping(start, end, *target):
    model = OnnxBuilder(20)
    roi = np.float32([0, start, 1, end])
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    model.node("Resize", model.input([1, 5]), roi, *target, **options)
    return model.build()


def test_a_crop_to_the_same_size_still_crops(open_model):
    session = open_model(cropping(0.25, 0.75, None, ints(1, 5)))
    assert session.run([np.float32([range(5)])])[0].tolist() == [[1, 1.5, 2, 2.5, 3]]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((0.25, 1.5, None, ints(1, 5)), "extrapolation is not supported"),
        ((0.25, np.nan, None, ints(1, 5)), "4 finite values in its roi"),
        ((0.25, 0.75, np.float32([1, 1])), "export it with sizes"),
    ],
)
def test_a_crop_that_cannot_run_is_refused(open_model, arguments, reason):
    with pytest.raises(nodestep.ModelError, match=reason):
        open_model(cropping(*arguments))
