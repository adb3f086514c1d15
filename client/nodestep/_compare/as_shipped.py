"""Judges an engine as it ships, since stepping through it leaves out its fusions."""

from __future__ import annotations

from nodestep._compare.judge import Judge
from nodestep._compare.location import spell_indices
from nodestep_proto.errors import TargetError
from nodestep_proto.model_files.tvm import VM_FORMAT

SHIPPED_NOTE = (
    "Nodes were judged with every tensor kept. The engine's outputs as it ships were then checked "
    "against those results."
)


def watch_as_shipped(judge: Judge) -> ShippedWatch | None:
    """TVM's virtual machine is watched as it ships, so there is no other run to check."""
    subject = judge.subject
    ships_otherwise = subject.model.engine and subject.model.format != VM_FORMAT
    return ShippedWatch(judge) if subject.own_inputs is None and ships_otherwise else None


class ShippedWatch:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._blamed: set[int] = set()

    def check(self, sample: str) -> None:
        """Of the subject's current pass, whose nodes have just been judged."""
        judge = self._judge
        if judge.stopped:
            return
        assert judge.host
        try:
            differences = judge.host.remote.check_as_shipped(judge.rules)
        except TargetError as failure:
            if failure.node is None:
                raise
            finding = f"as the engine ships, it failed in {sample}: {failure.reason}"
            judge.blame(failure.node, finding)
            judge.stopped = f"the comparison stopped where node {failure.node} failed"
            return
        for nodes, fault in differences:
            if not fault:
                judge.tallies[nodes[-1]].find("rounding")
            elif self._blamed.isdisjoint(nodes):
                self._blame(nodes, f"in {sample}, {fault}")

    def _blame(self, nodes: tuple[int, ...], fault: str) -> None:
        self._blamed.update(nodes)
        group = spell_indices("node", list(nodes))
        subject = f"the group of {group}" if nodes[1:] else "it"
        self._judge.blame(
            nodes[0],
            f"as the engine ships, {subject} gives other values than when every tensor is kept: "
            f"{fault}. Suspect a fusion, an optimization or the reuse of memory",
        )
        for node in nodes[1:]:
            self._judge.blame(node, f"it is in the group of {group}, which is wrong as it ships")
