"""A folded constant is what the kernel would give, also where ONNX Runtime is no judge."""

import numpy as np
import onnx
import pytest

import nodestep
from support.onnx_models import OnnxBuilder, ints

EXTREMES = np.float32([0, 1, -3.4e38, 3.4e38, -np.inf, np.inf, np.nan, 2**31, 300.5, -1.5])


def folded_and_computed(open_model, op, x, *others, opset=21, **attributes):
    model = OnnxBuilder(opset)
    for source in (x, model.input(x.shape, x.dtype)):
        model.node(op, source, *others, **attributes)
    return [each.tolist() for each in open_model(model.build()).run([x])]


def test_quantizing_saturates(open_model):
    found = folded_and_computed(open_model, "QuantizeLinear", EXTREMES, np.float32(0.1), np.int8(0))
    assert found == [[0, 10, -128, 127, -128, 127, -128, 127, 127, -15]] * 2


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16", "int32", "uint32", "int64"])
def test_a_float_that_does_not_fit_is_cast_alike(open_model, dtype):
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    folded, computed = folded_and_computed(open_model, "Cast", EXTREMES, to=to)
    assert folded == computed


def test_a_power_of_a_half_is_not_a_square_root(open_model):
    found = folded_and_computed(open_model, "Pow", np.float32([-np.inf, 4]), np.float32(0.5))
    assert found == [[np.inf, 2]] * 2


def test_a_backward_slice_from_before_the_start_takes_the_first_element(open_model):
    bounds = ints(-9), ints(-9), ints(0), ints(-1)
    assert folded_and_computed(open_model, "Slice", ints(5, 6, 7), *bounds) == [[5]] * 2


def test_squeeze_takes_its_axes_in_any_order(open_model):
    found = folded_and_computed(open_model, "Squeeze", ints([[5, 6]]), opset=9, axes=[1, 0])
    assert found == [[5, 6]] * 2


@pytest.mark.parametrize(
    ("op", "values", "expected"),
    [("ReduceMean", [2**31 - 1, 2**31 - 3], 2**31 - 2), ("ReduceL2", [300_000, 400_000], 500_000)],
)
def test_a_sum_on_the_way_to_a_result_does_not_wrap(open_model, op, values, expected):
    model = OnnxBuilder()
    model.node(op, np.int32(values))
    assert open_model(model.build()).run([])[0].tolist() == [expected]


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_an_integer_division_by_zero_is_refused(open_model, op):
    model = OnnxBuilder()
    model.node(op, ints(4, 5), ints(2, 0))
    with pytest.raises(nodestep.ModelError, match="division by zero"):
        open_model(model.build())
