"""Keeps track of the tensors of a pass that the two sides may not share."""

from __future__ import annotations

from collections.abc import Mapping

from nodestep._model import Node, TensorInfo


class Sharing:
    """A node that reads such a tensor may differ through no fault of its own."""

    def __init__(self) -> None:
        self.differing: set[int] = set()
        """Nodes whose output is known not to be the other side's."""
        self.unfed: set[int] = set()
        """Those of them whose output is known, and which neither side could take from the other."""
        self._doubts: dict[int, set[int]] = {}
        self._unverified: dict[int, set[int]] = {}
        self._unknown: set[int] = set()

    def doubts(self, node: Node) -> set[int]:
        """The nodes because of which the sides may have given this one different inputs."""
        return _gather(self._doubts, node)

    def unverified(self, node: Node) -> set[int]:
        """The nodes that led to its inputs, and for which the other side has no value."""
        return _gather(self._unverified, node)

    def knows_inputs(self, node: Node) -> bool:
        """Whether the subject's values of them are known."""
        return not any(each.index in self._unknown for each in node.inputs if each)

    def note_unfed(self, node: Node, tensor: TensorInfo) -> None:
        self.differing.add(node.index)
        self.unfed.add(node.index)
        self._doubt(node, tensor)

    def note_unknown(self, node: Node, tensor: TensorInfo) -> None:
        self._unknown.add(tensor.index)
        self._doubt(node, tensor)

    def note_unverified(self, node: Node, tensor: TensorInfo) -> None:
        self._unverified[tensor.index] = {node.index, *self.unverified(node)}

    def _doubt(self, node: Node, tensor: TensorInfo) -> None:
        self._doubts[tensor.index] = {node.index, *(self.doubts(node) & self.differing)}


def _gather(by_tensor: Mapping[int, set[int]], node: Node) -> set[int]:
    return {cause for each in node.inputs if each for cause in by_tensor.get(each.index, ())}
