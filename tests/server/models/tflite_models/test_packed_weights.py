"""Sparse and blockwise weights run. Models that we will not run are named for what they are."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import Builder

from nodestep import ModelError
from support.tflite_builder import ModelBuilder
from support.tflite_litert_cases import litert_results


def edited(data, edit):
    """Through LiteRT's schema, which is newer than the builder's."""
    model, out = schema.ModelT.InitFromPackedBuf(data, 0), Builder(0)
    edit(model, model.subgraphs[0].tensors)
    out.Finish(model.Pack(out), file_identifier=b"TFL3")
    return bytes(out.Output())


def level(size=0, segments=None, indices=None):
    made = schema.DimensionMetadataT()
    made.denseSize = size
    if segments is not None:
        made.format = schema.DimensionType.SPARSE_CSR
        made.arraySegmentsType = schema.SparseIndexVector.Int32Vector
        made.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
        made.arraySegments, made.arrayIndices = schema.Int32VectorT(), schema.Uint8VectorT()
        made.arraySegments.values, made.arrayIndices.values = segments, indices
    return made


def sparse_model(dtype, count, order, blocks, levels):
    model = ModelBuilder()
    values = np.arange(1, count + 1).astype(dtype).tobytes()
    stored, dense = model.tensor("w", (4, 4), dtype, data=values), model.tensor("d", (4, 4), dtype)
    model.node("DENSIFY", [stored], [dense])
    transposed = model.tensor("y", (4, 4), dtype)
    model.node("TRANSPOSE", [dense, model.constant("order", np.int32([1, 0]))], [transposed])

    def edit(_, tensors):
        sparsity = tensors[stored].sparsity = schema.SparsityParametersT()
        sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = order, blocks, levels

    return edited(model.build([transposed]), edit)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(
    "layout",
    [
        (4, [0, 1], None, [level(4), level(0, [0, 2, 2, 3, 4], [0, 3, 1, 2])]),
        (3, [0, 1], None, [level(0, [0, 2], [1, 3]), level(0, [0, 1, 3], [2, 0, 3])]),
        (6, [0, 1, 2], [1], [level(4), level(0, [0, 1, 1, 3, 3], [1, 0, 1]), level(2)]),
        (8, [0, 1, 2, 3], [0, 1], [level(2), level(0, [0, 1, 2], [1, 0]), level(2), level(2)]),
    ],
)
def test_sparse_weights_match_litert(open_model, dtype, layout):
    data = sparse_model(dtype, *layout)
    np.testing.assert_equal(open_model(data).run([]), litert_results(data, []))


def test_a_sparse_index_outside_the_weight_is_damage(open_model):
    data = sparse_model(np.int8, 1, [0, 1], None, [level(4), level(0, [0, 1, 1, 1, 1], [4])])
    with pytest.raises(ModelError, match=r"damaged.*index does not fit"):
        open_model(data)


def test_blockwise_int4_weights(open_model):
    rng, model = np.random.default_rng(0), ModelBuilder()
    steps, scales = rng.integers(-8, 8, (4, 64)), np.float16(2.0 ** rng.integers(-4, 0, (4, 2)))
    nibbles = np.uint8(steps.reshape(-1, 2) & 15)
    weights = model.tensor("w", steps.shape, "INT4", data=np.uint8(nibbles @ [1, 16]).tobytes())
    details = schema.BlockwiseQuantizationT()
    details.scales, details.zeroPoints, details.blockSize = model.constant("s", scales), -1, 32
    x, y = model.input("x", (2, 64)), model.tensor("y", (2, 4))
    model.node("FULLY_CONNECTED", [x, weights, None], [y], keep_num_dims=False)

    def edit(_, tensors):
        quantization = tensors[weights].quantization = schema.QuantizationParametersT()
        quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        quantization.details = details

    data, value = edited(model.build([y]), edit), np.float32(rng.integers(-9, 9, (2, 64)))
    (found,) = open_model(data).run([value])
    np.testing.assert_array_equal(found, value @ (steps * scales.repeat(32, axis=1)).T)
    # LiteRT rounds the input to 8 bits, so it only confirms the layout.
    (theirs,) = litert_results(data, [value], OpResolverType.AUTO)
    np.testing.assert_allclose(found, theirs, atol=0.02 * np.abs(found).max())


@pytest.mark.parametrize(
    ("op", "dtype", "advice"),
    [
        ("ethos-u", np.int8, "Vela compiled .* give the one from before"),
        ("edgetpu-custom-op", np.uint8, "Edge TPU .* give the one from before"),
        ("FlexErf", np.float32, "without SELECT_TF_OPS"),
        ("ADD", np.uint8, "legacy uint8 .* --engine litert"),
    ],
)
def test_what_we_will_not_run_is_named(open_model, op, dtype, advice):
    model = ModelBuilder()
    x, y = model.input("x", (4,), dtype, scale=0.5), model.tensor("y", (4,), dtype, scale=1.0)
    model.node(op, [x, x], [y])
    data = model.build([y])
    with pytest.raises(ModelError, match=advice) as refusal:
        open_model(data)
    assert "damaged" not in str(refusal.value)
    assert ("legacy" in str(refusal.value)) == (op == "ADD")
    if op == "ADD":
        value = np.uint8([1, 2, 3, 200])
        np.testing.assert_equal(open_model(data, engine="litert").run([value]), [value])


def test_a_compressed_model_is_not_called_damaged(open_model):
    model = ModelBuilder()
    model.node("ABS", [model.tensor("w", (8,), data=b"ab")], [y := model.tensor("y", (8,))])

    def edit(whole, _):
        whole.metadata = [schema.MetadataT()]
        whole.metadata[0].name = "COMPRESSION_METADATA"

    with pytest.raises(ModelError, match=r"compression tool .* give the one from before"):
        open_model(edited(model.build([y]), edit))
