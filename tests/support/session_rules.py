"""The session rules, stated as simply as possible, and held against a real session."""

import numpy as np
import pytest

import nodestep


class RuleChecker:
    def __init__(self, session, graph, random, backend):
        self.session, self.graph, self.random, self.backend = session, graph, random, backend
        self.cursor, self.executed = -1, 0
        self.inputs, self.replacements = {}, {}
        self.last = len(graph.steps) - 1
        self.producer = {t: n for n, step in enumerate(graph.steps) for t in step.outputs}

    def act(self):
        actions = [self.step, self.jump, self.read, self.read_all, self.debug_read]
        actions += [self.set_input, self.run, self.trace]
        optional = {"replace": self.replace, "time_node": self.time, "time_pass": self.benchmark}
        actions += [act for name, act in optional.items() if name in self.backend.capabilities]
        self.random.choice(actions)()
        assert self.session.cursor == self.cursor
        if self.executed is None or not self.backend.is_ours:
            self.executed = self.session.nodes_executed
        assert self.session.nodes_executed == self.executed

    def set_inputs(self):
        for index in range(len(self.graph.inputs)):
            self.set_input(index)

    def set_input(self, index=None):
        index = self.random.randrange(len(self.graph.inputs)) if index is None else index
        tensor = self.graph.inputs[index]
        self.inputs[tensor] = self._new_value(tensor)
        self.session.set_input(index, self.inputs[tensor])
        self.cursor, self.replacements = -1, {}

    def step(self):
        self.jump(min(self.cursor + 1, self.last))

    def jump(self, node=None):
        node = self._any_node() if node is None else node
        self.session.execute_node(self._key(node))
        self._move_to(node)

    def read(self, picked=None):
        node, output, tensor = picked or self._any_output()
        if self._readable(tensor):
            self._expect(tensor, self.session.get_node_output(self._key(node), output))
        else:
            with pytest.raises(
                nodestep.StaleTensorError, match=rf"debug_get_output\({node}, {output}"
            ):
                self.session.get_node_output(node, output)

    def read_all(self):
        for node, step in enumerate(self.graph.steps):
            for output, tensor in enumerate(step.outputs):
                self.read((node, output, tensor))

    def debug_read(self):
        node, output, tensor = self._any_output()
        self._expect(tensor, self.session.debug_get_output(self._key(node), output))
        if not self._readable(tensor):
            self._move_to(node)

    def time(self):
        node = self._any_node()
        timing = self.session.run_individual_node(node, number=2, repeat=2)
        if self.backend.is_ours:
            assert (timing.max == 0) == (self.graph.steps[node].op == "RESHAPE")
        self.cursor, self.executed = node, None

    def benchmark(self):
        self.session.benchmark(number=2, repeat=2)
        self.cursor, self.executed = self.last, None

    def replace(self):
        node, output, tensor = self._any_output()
        value = self._new_value(tensor)
        sharers = [t for t in self._sharers(tensor) if self.producer.get(t, -1) < node]
        if any(self._last_use(t) > node for t in sharers):
            with pytest.raises(nodestep.UsageError, match="same bytes"):
                self.session.set_node_output(node, output, value)
        else:
            self.session.set_node_output(node, output, value)
            self.replacements[tensor] = value
        self._move_to(node)

    def run(self):
        for tensor, value in zip(self.graph.outputs, self.session.run(), strict=True):
            self._expect(tensor, value)
        self._move_to(self.last)

    def trace(self):
        nodes = sorted({self._any_node() for _ in range(self.random.randint(1, 6))})
        traced = list(self.session.trace(nodes=nodes))
        assert [node.index for node, _ in traced] == nodes
        for node, outputs in traced:
            for tensor, value in zip(self.graph.steps[node.index].outputs, outputs, strict=True):
                self._expect(tensor, value)
        if self.cursor >= nodes[0]:
            self.cursor = -1
        self._move_to(self.last)

    def _move_to(self, node):
        """Forwards, each node runs exactly once. Backwards, the pass is replayed."""
        self.executed += node - self.cursor if node >= self.cursor else node + 1
        self.cursor = node

    def _last_use(self, tensor):
        if tensor in self.graph.outputs:
            return self.last + 1
        users = [n for n, step in enumerate(self.graph.steps) if tensor in step.inputs]
        return max(users, default=self.producer.get(tensor, -1))

    def _readable(self, tensor):
        if not self.producer[tensor] <= self.cursor <= self._last_use(tensor):
            return False
        at_cursor = self.graph.steps[self.cursor].outputs
        return not any(t in self.replacements and t in at_cursor for t in self._sharers(tensor))

    def _owner(self, tensor):
        step = self.graph.steps[self.producer[tensor]] if tensor in self.producer else None
        return self._owner(step.inputs[0]) if step and step.op == "RESHAPE" else tensor

    def _sharers(self, tensor):
        if not self.backend.is_ours:
            return []
        everything = [*self.graph.inputs, *self.producer]
        return [t for t in everything if t != tensor and self._owner(t) == self._owner(tensor)]

    def _expect(self, tensor, value):
        expected = self.graph.evaluate(self.inputs, self.replacements)[tensor]
        np.testing.assert_array_equal(value, expected, strict=True)

    def _new_value(self, tensor):
        generator = np.random.default_rng(self.random.getrandbits(32))
        return np.float32(generator.integers(-99, 99, self.graph.shape(tensor)))

    def _any_node(self):
        return self.random.randint(0, self.last)

    def _any_output(self):
        node = self._any_node()
        output = self.random.randrange(len(self.graph.steps[node].outputs))
        return node, output, self.graph.steps[node].outputs[output]

    def _key(self, node):
        names = [each.name for each in self.session.nodes]
        unique = names[node] and names.count(names[node]) == 1
        return self.random.choice([node, names[node] if unique else f"{names[node]}#{node}"])
