"""Each usual mistake is told from the others, and an unusual one is given no name.

The faulty values come from the plain loops below, which share nothing with the referee.
"""

import numpy as np
import pytest

from support.tflite_builder import ModelBuilder

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-128, 128, (1, 8, 8, 5)).astype(np.int8)
WEIGHTS = RANDOM.integers(-127, 128, (6, 3, 3, 5)).astype(np.int8)
BIAS = RANDOM.integers(-9000, 9000, 6).astype(np.int32)
SCALES = np.float32(RANDOM.uniform(0.5, 1, 6) / 256)
X_SCALE, X_ZERO, Y_SCALE, Y_ZERO = 0.5, -20, 0.5, -30


def convolve(
    x=X,
    weights=WEIGHTS,
    bias=BIAS,
    scales=SCALES,
    *,
    pad=X_ZERO,
    before=(0, 2),
    strides=(2, 1),
    dilations=(1, 2),
    x_zero=X_ZERO,
    y_zero=Y_ZERO,
    narrow=np.int32,
    rounding=np.rint,
    low=Y_ZERO,
    high=127,
):
    padded = np.full((40, 40, 5), pad if x_zero == X_ZERO else x_zero, np.int32)
    padded[before[0] : before[0] + 8, before[1] : before[1] + 8] = x[0]
    y = np.zeros((1, 4, 8, 6), np.int64)
    for row, column in np.ndindex(4, 8):
        patch = padded[row * strides[0] :: dilations[0], column * strides[1] :: dilations[1]][
            :3, :3
        ]
        sums = ((patch - x_zero) * weights).sum((1, 2, 3)).astype(narrow) + bias
        y[0, row, column] = rounding(sums * scales.astype(np.float64)) + y_zero
    return np.clip(y, low, high).astype(np.int8)


def zeroed(array, place):
    array = array.copy()
    array[place] = 0
    return array


FAULTS = [
    ("padding_value", convolve(pad=0)),
    ("padding_side", convolve(before=(1, 2))),
    ("stride", convolve(strides=(1, 1))),
    ("dilation", convolve(dilations=(1, 1))),
    ("dropped_terms", convolve(weights=zeroed(WEIGHTS, np.s_[..., 4:]))),
    ("dropped_terms", convolve(weights=zeroed(WEIGHTS, np.s_[:, 2, 2]))),
    ("dropped_channels", zeroed(convolve(), np.s_[..., 4:])),
    ("dropped_pixels", zeroed(convolve(), np.s_[:, 3, 7])),
    ("bias", convolve(bias=0)),
    ("bias", convolve(bias=np.roll(BIAS, -1))),
    ("input_zero_point", convolve(x_zero=0)),
    ("output_offset", convolve(y_zero=0)),
    ("one_scale", convolve(scales=SCALES[:1])),
    ("truncation", convolve(rounding=np.floor)),
    ("narrow_accumulator", convolve(narrow=np.int16)),
    ("missing_clamp", convolve(low=-128)),
    ("missing_clamp", convolve(high=9999)),
    ("transposed_layout", convolve(weights=WEIGHTS.transpose(0, 2, 1, 3))),
    ("transposed_layout", convolve(X.reshape(1, 5, 8, 8).transpose(0, 2, 3, 1))),
    ("transposed_layout", convolve().transpose(0, 3, 1, 2).reshape(1, 4, 8, 6)),
    (None, convolve()),
    (None, convolve(pad=0, bias=0)),
    (None, convolve(scales=SCALES * 2)),
    (None, convolve(rounding=np.ceil)),
    (None, convolve(weights=zeroed(WEIGHTS, np.s_[..., 0]))),
    (None, convolve(weights=WEIGHTS.view(np.uint8))),
]


@pytest.fixture
def session(open_model):
    model = ModelBuilder()
    x = model.input("x", X.shape, np.int8, scale=X_SCALE, zero_point=X_ZERO)
    weights = model.constant("w", WEIGHTS, scale=SCALES)
    bias = model.constant("b", BIAS, scale=SCALES * X_SCALE)
    y = model.tensor("y", (1, 4, 8, 6), np.int8, scale=Y_SCALE, zero_point=Y_ZERO)
    options = {"stride_h": 2, "stride_w": 1, "dilation_h_factor": 1, "dilation_w_factor": 2}
    model.node(
        "CONV_2D",
        [x, weights, bias],
        [y],
        padding="SAME",
        fused_activation_function="RELU",
        **options,
    )
    return open_model(model.build([y]))


def test_only_the_mistake_that_was_made_fits(session):
    assert np.abs(session.run([X])[0] - convolve().astype(int)).max() <= 1
    named = [session.remote.explain_node(0, [([X], found)]) for _, found in FAULTS]
    assert [[each.kind for each in causes] for causes in named] == [
        [kind] if kind else [] for kind, _ in FAULTS
    ]


def test_the_signs_are_those_of_one_filter_under_a_whole_window(session):
    ((tensor, tile),) = session.remote.weight_signs()
    heaviest = WEIGHTS[np.abs(WEIGHTS.astype(int)).sum((1, 2, 3)).argmax()]
    assert tensor == session.inputs[0] and (tile[0, :3, :5:2] == (heaviest > 0)).all()
