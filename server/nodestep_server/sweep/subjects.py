"""Which kernels a sweep tests, with which cases, and the models that hold those."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nodestep_proto.errors import UsageError
from nodestep_proto.support.extras import require_module
from nodestep_server.lowering import load_every_tuner, load_lowerings, require_kernel_set
from nodestep_server.lowering.binding import LOWERINGS, Unsupported
from nodestep_server.lowering.tuning import has_tuner
from nodestep_server.lowering.user import generated_name
from nodestep_server.lowering.user.attributes import Attributes, attributes_of
from nodestep_server.lowering.user.declarations import Declaration, read_declarations
from nodestep_server.lowering.user.formulas import FormulaError
from nodestep_server.model.graph import Node
from nodestep_server.model.importers.tflite.options import default_options
from nodestep_server.model.options import ModelOptions
from nodestep_server.sweep import elementwise, layers, movement, onnx_layers, tflite_file  # noqa: F401 - most register generators
from nodestep_server.sweep.drafting import GENERATORS, Choice, Draft

Case = tuple[int, ...]
"""For each choice, the position of its value."""

_USUAL_SHARE = 2 / 3
_DRAWS_PER_CASE = 30
_LEAST_DRAWS = 3000
# The memory check digests every live tensor at every node, so its work grows with the square.
_MOST_NODES = 64
_MOST_BYTES = 256 << 10


class _Format(NamedTuple):
    default_options: Callable[[str], dict[str, Any]]
    write_nodes: Callable[[Sequence[Node]], bytes]


@functools.cache
def _format(name: str) -> _Format:
    load_lowerings(name)
    if name == "tflite":
        return _Format(functools.cache(default_options), tflite_file.write_nodes)
    from nodestep_server.sweep import onnx_file

    return _Format(functools.cache(onnx_file.default_options), onnx_file.write_nodes)


@dataclass(frozen=True)
class Subject:
    op: str
    seed: int
    declaration: Declaration | None = None
    rivals: Sequence[Declaration] = ()
    """More specific declarations. The kernel never gets a node that one of them takes."""
    needs_tuner: bool = False

    @property
    def kernel(self) -> str:
        return self.declaration.kernel if self.declaration else ""

    @property
    def choices(self) -> Sequence[Choice]:
        return GENERATORS[self.op].choices if self.op in GENERATORS else ()

    @property
    def format(self) -> str:
        return GENERATORS[self.op].format

    @property
    def lacks_onnx(self) -> bool:
        return self.format == "onnx" and importlib.util.find_spec("onnx") is None

    def plan(self, random_count: int) -> tuple[list[Case], str]:
        """The simplest case, its neighbours, the corners and random ones; or why there are none."""
        if not self.op:
            return [], "it is declared by .node alone: name its operator, as in --op CONV_2D"
        if self.op not in GENERATORS:
            return [], f"no nodes can be generated for {self.op}"
        if self.lacks_onnx:
            return [], "the server needs the package onnx for it"
        origin = (0,) * len(self.choices)
        draws = itertools.islice(self._draws(), max(random_count * _DRAWS_PER_CASE, _LEAST_DRAWS))
        drawn = list(itertools.islice(filter(self.node, draws), max(random_count, 1)))
        if not drawn and not self.node(origin):
            return [], "its .when holds for none of the nodes that were generated"
        simplest = origin if self.node(origin) else self._simplified(drawn[0])
        drawn += itertools.islice(self._walk(simplest), max(random_count - len(drawn), 0))
        neighbours = filter(self.node, [*self._neighbours(simplest), *self._corners(simplest)])
        return list(dict.fromkeys([simplest, *neighbours, *drawn[:random_count]])), ""

    def model(self, cases: Sequence[Case]) -> tuple[bytes, list[int], int]:
        """The file, the positions of the cases that it has, and how many were looked at."""
        nodes: dict[int, Node] = {}
        size = considered = 0
        while considered < len(cases) and len(nodes) < _MOST_NODES and size < _MOST_BYTES:
            if node := self.node(cases[considered]):
                node.name = generated_name(self.kernel, len(nodes))
                nodes[considered] = node
                size += sum(each.nbytes for each in (*node.inputs, *node.outputs) if each)
            considered += 1
        model = _format(self.format).write_nodes(list(nodes.values())) if nodes else b""
        return model, list(nodes), considered

    def is_possible(self) -> bool:
        """For built-in kernels, whether there are any."""
        origin = (0,) * len(self.choices)
        return not self.lacks_onnx and any(map(self.node, [origin, *self._neighbours(origin)]))

    def node(self, case: Case) -> Node | None:
        """None unless the case is valid, and is this kernel's to run."""
        values = {each.name: each.values[at] for each, at in zip(self.choices, case, strict=True)}
        try:
            node = GENERATORS[self.op].build(Draft(self.op, values, self._random(*case)))
            node.attrs = _format(self.format).default_options(self.op) | node.attrs
            reference = LOWERINGS[self.format, self.op](node)
        except Unsupported:
            return None
        if self.declaration is None:
            return node if not self.needs_tuner or has_tuner(reference.kernel) else None
        attributes = attributes_of(node, reference)
        is_taken = any(_holds(each, node, attributes) for each in self.rivals)
        return node if _holds(self.declaration, node, attributes) and not is_taken else None

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *key])

    def _draws(self) -> Iterator[Case]:
        random = self._random(*self.op.encode())
        while True:
            picks: dict[str, int] = {}
            for choice in self.choices:
                share, place = random.random(2)
                values = choice.usual if choice.usual and share < _USUAL_SHARE else choice.values
                picks[choice.name] = choice.values.index(values[int(place * len(values))])
                if choice.twin and random.random() < _USUAL_SHARE:
                    picks[choice.name] = picks[choice.twin]
            yield tuple(picks.values())

    def _walk(self, case: Case) -> Iterator[Case]:
        """For a .when that few draws meet: takes from each draw the choices that keep it true."""
        for draw in self._draws():
            for at, pick in enumerate(draw):
                changed = (*case[:at], pick, *case[at + 1 :])
                if changed != case and self.node(changed):
                    case = changed
            yield case

    def _neighbours(self, case: Case) -> Iterator[Case]:
        for at, choice in enumerate(self.choices):
            others = [pick for pick in range(len(choice.values)) if pick != case[at]]
            for pick in others[:2] if choice.is_ordered else others:
                yield (*case[:at], pick, *case[at + 1 :])

    def _corners(self, case: Case) -> Iterator[Case]:
        for values in GENERATORS[self.op].corners:
            yield tuple(
                each.values.index(values[each.name]) if each.name in values else pick
                for each, pick in zip(self.choices, case, strict=True)
            )

    def _simplified(self, case: Case) -> Case:
        for at, current in enumerate(case):
            simpler = ((*case[:at], pick, *case[at + 1 :]) for pick in range(current))
            if found := next(filter(self.node, simpler), None):
                return self._simplified(found)
        return case


def _holds(declaration: Declaration, node: Node, attributes: Attributes) -> bool:
    # A formula may read an operand that some nodes lack, such as a bias.
    with contextlib.suppress(FormulaError):
        return not declaration.when or bool(declaration.when.evaluate(node, attributes))
    return False


def find_subjects(options: ModelOptions, ops: Sequence[str], seed: int) -> list[Subject]:
    require_kernel_set(options)
    if unknown := [op for op in ops if op not in GENERATORS]:
        raise UsageError(
            f"no nodes can be generated for {unknown[0]!r}: choose from "
            f"{', '.join(sorted(GENERATORS))}"
        )
    if not options.kernel_files:
        return _built_in(ops, seed, options.kernel_set != "reference")
    declarations = read_declarations(options.kernel_files)
    subjects = [
        Subject(op, seed, each, _rivals(each, declarations))
        for each in declarations
        for op in ([each.op] if each.op else ops or [""])
        if not ops or op in ops
    ]
    if missing := set(ops) - {each.op for each in subjects}:
        raise UsageError(f"no kernel is declared for {min(missing)}")
    return subjects


def _built_in(ops: Sequence[str], seed: int, is_tuned: bool) -> list[Subject]:
    load_every_tuner()
    subjects = [Subject(op, seed, needs_tuner=is_tuned) for op in ops or sorted(GENERATORS)]
    possible = [each for each in subjects if each.is_possible()]
    if ops and (missing := set(ops) - {each.op for each in possible}):
        op = min(missing)
        if Subject(op, seed).lacks_onnx:
            require_module("onnx", f"to generate nodes of {op}, the server")
        raise UsageError(f"{op} has no tuned kernel: sweep it with --kernels reference")
    return possible


def _rivals(declaration: Declaration, declarations: Sequence[Declaration]) -> list[Declaration]:
    return [
        other
        for other in declarations
        if other.op == declaration.op
        and not other.nodes
        and other.specificity > declaration.specificity
    ]
