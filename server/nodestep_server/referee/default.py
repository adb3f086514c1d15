"""What counts as rounding for an operator that has no formula."""

from __future__ import annotations

import numpy as np

from nodestep_proto.support.rounding import Rules, beyond, differing
from nodestep_proto.support.text import counted
from nodestep_server.model.graph import Array, Node, Tensor
from nodestep_server.model.traits import Traits
from nodestep_server.referee.formulas import encoding

_OWN_SHARE, _TYPICAL_SHARE = 1e-4, 1e-3
_RECURRENT_STEPS = 3


def default_error(values: Array) -> Array:
    """A float's own size, and a typical size in case its terms cancelled. No peak counts."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0).astype(np.float64)
    typical = np.quantile(sizes[sizes > 0], 0.25) if sizes.any() else 0
    return np.asarray(_OWN_SHARE * sizes + _TYPICAL_SHARE * typical)


def default_steps(node: Node, traits: Traits, tensor: Tensor) -> int:
    """For integers. None are allowed where there is nothing to round."""
    if not (tensor.quantization or traits.quantizes) or only_moves(node, traits, tensor):
        return 0
    return _RECURRENT_STEPS if traits.recurrent else 1


def beyond_accumulated_rounding(
    rules: Rules, traits: Traits, node: Node, tensor: Tensor, found: Array, expected: Array
) -> tuple[Array, str]:
    """For the end of several nodes that ran as one. Gives the wrong values, and the allowance."""
    if rules.exact:
        return differing(found, expected), "no difference"
    if tensor.dtype.kind == "f":
        allowed = f"{rules.float_tolerance(tensor):g} of the tensor's peak"
        return rules.beyond_tolerance(tensor, found, expected), allowed
    steps = default_steps(node, traits, tensor)
    if rules.steps is not None and not only_moves(node, traits, tensor):
        steps = rules.steps
    return beyond(steps, found, expected), counted(steps, "step") if steps else "no difference"


def only_moves(node: Node, traits: Traits, tensor: Tensor) -> bool:
    sources = [each for each in node.inputs if each and each.known_dtype == tensor.dtype]
    return traits.moves_values and all(
        all(map(np.array_equal, encoding(each), encoding(tensor))) for each in sources
    )
