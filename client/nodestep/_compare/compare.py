"""`nodestep.compare`: runs the passes, and gathers the verdicts."""

from __future__ import annotations

import copy
import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from nodestep._compare import causes, data_sets
from nodestep._compare.against import Against, agree_on_start, open_other
from nodestep._compare.as_shipped import SHIPPED_NOTE, watch_as_shipped
from nodestep._compare.comparison import Comparison
from nodestep._compare.further import FurtherPasses
from nodestep._compare.in_lab import Judging, Shares, judge_in_lab, read_now
from nodestep._compare.input_check import InputCheck, constant_input_notes
from nodestep._compare.judge import Judge
from nodestep._compare.layouts import OtherLayouts
from nodestep._compare.live import Live
from nodestep._compare.location import spell_indices
from nodestep._compare.memory import MemoryWatch, compare_sample
from nodestep._compare.observed import Observed
from nodestep._compare.results import NodeComparison
from nodestep._compare.sequence import PassSequence, sequence_length
from nodestep._compare.sides import Side
from nodestep._compare.stream import Stream
from nodestep._compare.stress import PATTERNS, stress_value
from nodestep._inputs.carrying import Carry
from nodestep._inputs.samples import Sample
from nodestep._lab.lab import Lab, host_of
from nodestep._lab.station import Station
from nodestep._model import Model
from nodestep._recordings.pass_start import PassStart
from nodestep._rpc.diagnosing import diagnosing
from nodestep._rpc.events import report_progress
from nodestep._session import Inputs, Session, borrows_sessions
from nodestep_proto import ENGINES
from nodestep_proto.errors import UsageError
from nodestep_proto.support.rounding import Rules

Effort = Literal["quick", "plain", "thorough"]


@dataclass(frozen=True)
class Plan:
    rules: Rules = field(default_factory=Rules)
    stress: bool = False
    first: bool = False
    check_memory: bool = False
    seed: int = 0
    accept_unchecked: Sequence[int | str] = ()
    stream: Carry | None = None
    """If the samples are frames in order: what is carried besides the model's own state."""
    start: PassStart = field(default_factory=PassStart)
    effort: Effort = "quick"
    explains: bool = True
    """Whether wrong nodes are recomputed under the usual mistakes."""
    shares: Shares | None = None
    """What a lab's targets have found in the samples after the first."""


def effort_of(quick: bool, thorough: bool) -> Effort:
    if quick and thorough:
        raise UsageError("quick leaves out what thorough asks for: give only one of them")
    if quick:
        return "quick"
    return "thorough" if thorough else "plain"


def compare(
    session: Session | Lab,
    against: Against = "reference",
    inputs: Inputs | None = None,
    *,
    samples: int | Iterable[Inputs] | None = None,
    seed: int = 0,
    stress: bool = False,
    first: bool = False,
    exact: bool = False,
    tolerance: float | None = None,
    steps: int | None = None,
    check_memory: bool = False,
    stream: bool = False,
    carry: Mapping[int | str, int | str] | None = None,
    quick: bool = False,
    thorough: bool = False,
    accept_unchecked: Iterable[int | str] = (),
) -> Comparison:
    """Judges each node of a session on the inputs that it really had.

    Every sample starts a new pass from the model's first state. A model with state also gets a
    sequence of passes, in which it carries over. Further passes then look for what the samples
    may hide, and each wrong node gets its likely cause. Both sessions are left as they were found.

    Args:
        session: What is judged. A lab shares the samples among its targets.
        against: "reference", "litert", "tflite-micro", "onnxruntime", a target, a dump's path, or
            another session.
        inputs: One sample, as for `Session.run`.
        samples: Several of those, or how many random ones to make. With neither this nor
            `inputs` there is one: a dump's own, the inputs that are set, or else a random one.
            An attached program has set its own, and that inference is only observed.
        seed: For random values.
        stress: Also feeds every node random and extreme values directly.
        first: Stops at the first wrong node.
        exact: Counts rounding as wrong.
        tolerance: What floats may differ by, as a share of a tensor's peak.
        steps: For integer operators to which the tie rule does not apply.
        check_memory: Checks the use of memory in every sample, and not only in the first.
        stream: The samples are frames in order, and state carries over from each to the next.
        carry: Makes a stream, in which each of these outputs becomes that input of the next frame.
            The samples leave those inputs out.
        quick: Makes no further passes.
        thorough: Makes them all, even on a slow link or in an attached program.
        accept_unchecked: Nodes to leave out of the result's `unchecked`: indices, names or
            operators.
    """
    if not isinstance(session, Session | Lab):
        raise UsageError(
            f"compare takes a session from nodestep.open, or a lab from nodestep.open_lab, "
            f"not {session!r}"
        )
    if inputs is not None and samples is not None:
        raise UsageError("give one sample as inputs, or several as samples, but not both")
    if isinstance(accept_unchecked, int | str):
        accept_unchecked = [accept_unchecked]
    rules, accepted = Rules(exact, tolerance, steps), tuple(accept_unchecked)
    if carry and (not isinstance(carry, Mapping) or (inputs is None and samples is None)):
        raise UsageError("carry is a dict from outputs to inputs, and needs the frames as samples")
    carried = Carry(session.model, (carry or {}).items())
    frames, effort = carried if stream or carry else None, effort_of(quick, thorough)
    plan = Plan(rules, stress, first, check_memory, seed, accepted, frames, effort=effort)
    data: Iterable[Sample]
    if isinstance(samples, int | np.integer):
        data = data_sets.random_samples(carried.fed_model, int(samples), seed)
    else:
        samples = samples if inputs is None else [inputs]
        host = host_of(session)
        data = [] if samples is None else data_sets.given_samples(host, samples, carried.sources)
    return compare_session(session, against, data, plan, operator.length_hint(samples))


@borrows_sessions
def compare_session(
    session: Session | Lab, against: Against, samples: Iterable[Sample], plan: Plan, count: int = 0
) -> Comparison:
    """With an empty list there is one sample, as `compare` says.

    `count` is how many to expect of samples that have no length, if that is known.
    """
    if isinstance(session, Lab):
        return _compare_in_lab(session, against, samples, plan, count)
    with open_other(session, against) as other, diagnosing(session.remote):
        subject = Live(session)
        subject.start = agree_on_start(other, plan.start)
        check = _input_check(session, other) if samples else None
        if session.target.has_own_inputs and plan.effort == "plain":
            plan = replace(plan, effort="quick")  # A user's program is only observed.
        if not samples and other.own_inputs is not None:
            samples = data_sets.recorded_sample(other.name, other.own_inputs)
        elif not samples and (given := session.remote.get_inputs()):
            samples = list(data_sets.given_samples(session, [given]))
            if session.target.has_own_inputs:
                samples = data_sets.recorded_sample("the input that it held", samples[0].inputs)
                other.notes = (*other.notes, *constant_input_notes(samples[0].inputs))
                writes = plan.stress or plan.check_memory or plan.effort == "thorough"
                if session.cursor < 0 and not writes:
                    subject = Observed(session, other, samples[0].inputs)
        elif not samples:
            samples = data_sets.random_samples(session.model, 1, plan.seed)
            note = f"No input was set or given, so random values were used (seed {plan.seed})."
            other.notes = (note, *other.notes)
        count = operator.length_hint(samples, count)
        judge = Judge(subject, other, session, plan.rules, plan.first)
        if check is None or plan.stream is not None:
            return run_comparison(judge, samples, count, plan)
        comparison = run_comparison(judge, check.samples(samples), count, plan)
        return replace(comparison, wrong_inputs=tuple(check.wrong))


def _compare_in_lab(
    lab: Lab, against: Against, samples: Iterable[Sample], plan: Plan, count: int
) -> Comparison:
    if plan.stream is not None:
        raise UsageError("a stream cannot be shared: give one target")
    if not isinstance(against, str) or against not in ("reference", *ENGINES):
        raise UsageError(
            "a comparison against a target or a dump cannot be shared: give one target, or "
            "compare against reference or an engine"
        )
    count, others = operator.length_hint(samples, count), iter(samples)
    first = list(map(read_now, itertools.islice(others, 1)))
    is_quick = plan.effort == "quick"
    judging = Judging(against, plan.rules, plan.start, plan.first, plan.check_memory, is_quick)
    plan = replace(plan, shares=judge_in_lab(lab, others, judging, count))
    comparison = lab.call(functools.partial(_finish_in_lab, against, first, plan, count))
    report_progress("comparing", count, count)
    return comparison if lab.model.engine else replace(comparison, target=lab.target.name)


def _finish_in_lab(
    against: str, first: list[Sample], plan: Plan, count: int, station: Station
) -> Comparison:
    # A write that has damaged a weight would change nothing now, and the checks would miss it.
    if Live(station.session).damaged_weights():
        station.reopen_session()
    assert plan.shares
    # A copy, since another target starts again if this one is lost.
    plan = replace(plan, shares=replace(copy.deepcopy(plan.shares), last_target=station.name))
    return compare_session(
        station.session, against, (each for each in first) if first else [], plan, count
    )


def _input_check(session: Session, other: Side) -> InputCheck | None:
    if other.own_inputs is not None:
        return InputCheck(session.model, other.name, other.own_inputs, is_running=False)
    if not session.target.has_own_inputs:
        return None
    held = [value for _, value in sorted(session.remote.get_inputs().items())]
    return InputCheck(session.model, "the program's own inference", held, is_running=True)


def run_comparison(judge: Judge, samples: Iterable[Sample], count: int, plan: Plan) -> Comparison:
    subject, other = judge.subject, judge.other
    is_live = subject.own_inputs is None
    if plan.stress and not (subject.can_replace and other.can_replace):
        unable = other if subject.can_replace else subject
        remedy = "compare against reference or a target" if unable is other else "leave it out"
        raise UsageError(
            f"stress feeds every node directly, which {unable.name} does not allow: {remedy}"
        )
    accepted = _named_nodes(subject.model, plan.accept_unchecked)
    memory = MemoryWatch(judge) if plan.check_memory else None
    shipped = watch_as_shipped(judge)
    stream = None if plan.stream is None else Stream(judge, plan.stream, memory, plan.stress)
    damaged = subject.damaged_weights()
    further = None
    if plan.effort != "quick" and isinstance(subject, Live) and not stream:
        further = FurtherPasses(judge, subject.session, memory, plan.effort == "thorough")

    patterns = PATTERNS if plan.stress else ()
    can_carry = subject.model.has_state and is_live and other.own_inputs is None and not stream
    in_sequence = sequence_length(subject.model) if can_carry else 0
    extra = len(patterns) + in_sequence

    # Samples are read one at a time. Only those that the later passes use again are kept.
    kept: list[Sample] = []
    compared = 0
    for compared, sample in enumerate(samples, 1):
        if len(kept) < max(in_sequence, 1):
            kept.append(sample)
        if stream:
            stream.compare(sample, shipped)
        else:
            if further and compared == 1:
                further.compare_first(sample)
            else:
                compare_sample(judge, sample, memory)
            if shipped:
                shipped.check(sample.name)
        if judge.stopped:
            break
        report_progress("comparing", compared, max(count, compared + 1) + extra)
    if plan.shares:
        compared = plan.shares.add_to(judge)
        kept += plan.shares.kept

    sequence = PassSequence(judge, kept, memory, shipped)
    passes: list[Callable[[], None]] = []
    if patterns:
        generator = np.random.default_rng(plan.seed)
        for pattern in patterns:
            scramble = functools.partial(stress_value, pattern, generator)
            name = f"the stress pass of {pattern} values"
            passes.append(functools.partial(judge.stress, name, kept[0].inputs, scramble))
    passes += [sequence.make_pass] * in_sequence
    done = compared
    for make_pass in passes:
        if judge.stopped:
            break
        make_pass()
        done += 1
        report_progress("comparing", done, compared + extra)
    report_progress("comparing", done, done)

    if further:
        further.run(kept[0])
    causes.blame_weights(judge, damaged)
    if plan.explains:
        causes.explain_values(judge, further.judges if further else ())
    layouts = OtherLayouts(judge, kept[0])
    if further:
        layouts.run()
    causes.explain_misuses(judge)
    why_not = judge.stopped or "no pass got as far"
    nodes = tuple(layouts.add_to(tally.result(why_not)) for tally in judge.tallies)
    if plan.shares:
        nodes = tuple(map(plan.shares.naming_targets, nodes))
    if is_live and not (sequence.passes or accepted):
        _require_something_checked(nodes, other)
    notes = [*subject.notes, *other.notes, *_unchecked(nodes)]
    notes += _coverage(nodes, subject.can_replace and other.can_replace and not plan.stress)
    if further:
        notes += [*further.notes(), *layouts.notes]
    if shipped and not judge.stopped:
        notes.append(SHIPPED_NOTE)
    if stream:
        notes.append("The samples were frames in order, and state carried over.")
    elif subject.model.has_state:
        notes += _on_state(nodes, other, sequence)
    if stacks := [(each.stack_bytes, each.node.index) for each in nodes if each.stack_bytes]:
        notes.append("The deepest stack is {:,} B, in node {}.".format(*max(stacks)))
    if judge.stopped and not count:
        notes.append(f"No pass was made after the first {done:,}: {judge.stopped}.")
    elif judge.stopped and done < count + extra:
        notes.append(f"Only {done:,} of {count + extra:,} passes were made: {judge.stopped}.")
    if plan.shares:
        notes.append(plan.shares.note())
    return Comparison(
        model=subject.model.name,
        target=subject.name,
        against=other.name,
        samples=compared,
        stress_passes=min(done - compared, len(patterns)),
        sequence_passes=sequence.passes,
        exact=plan.rules.exact,
        notes=tuple(notes),
        nodes=nodes,
        unchecked=tuple(
            node
            for node in subject.model.nodes
            if nodes[node.index].verdict == "unchecked"
            and (node.kernel or node.problem)
            and node.index not in accepted
        ),
        further_passes=(*further.made, *layouts.made) if further else (),
        _own_inputs=other.own_inputs,
        _start=other.start,
        _first_wrong_frames=stream.first_wrong if stream else None,
    )


def _named_nodes(model: Model, keys: Sequence[int | str]) -> set[int]:
    named = set()
    for key in map(str, keys):
        found = {node.index for node in model.nodes if key in (str(node.index), node.name, node.op)}
        if not found:
            raise UsageError(f"{model.name} has no node with the index, name or operator {key!r}")
        named |= found
    return named


def _require_something_checked(nodes: Sequence[NodeComparison], other: Side) -> None:
    """A report in which nothing was checked would look like a healthy one."""
    working = [each for each in nodes if each.node.kernel or each.verdict == "wrong"]
    if working and all(each.verdict == "unchecked" for each in working):
        raise UsageError(
            f"no node can be checked against {other.name} (node {working[0].node.index}: "
            f"{'; '.join(working[0].findings)}). Compare against a whole dump or another target"
        )


def _unchecked(nodes: Sequence[NodeComparison]) -> list[str]:
    by_reason = defaultdict(list)
    for each in nodes:
        if each.verdict == "unchecked":
            by_reason["; ".join(each.findings)].append(each.node.index)
    return [
        f"Unchecked, {spell_indices('node', which)}: {why}." for why, which in by_reason.items()
    ]


def _on_state(
    nodes: Sequence[NodeComparison], other: Side, sequence: PassSequence
) -> Iterator[str]:
    if other.own_inputs is not None:
        yield f"{other.name} has one pass, so a fault in carried state may be hidden."
    needed = max(each.node.traits.memory_passes for each in nodes)
    if sequence.passes and not sequence.cut_short and sequence.passes < needed:
        yield f"Its memory takes {needed:,} passes to fill, so a fault in old state may be hidden."
    if sequence.cut_short:
        yield f"{sequence.cut_short.rstrip('.')}."
    if any(each._on_carried_state for each in nodes):
        yield "Accumulated errors leave out the sequence, so they do not show this fault."


def _coverage(nodes: Sequence[NodeComparison], can_stress: bool) -> list[str]:
    dead = [
        (len(output.constant_channels), output.channels, each.node.index)
        for each in nodes
        for output in each.outputs
        if output.constant_channels and each.node.kernel
    ]
    if not dead:
        return []
    count, channels, node = max(dead, key=lambda each: (each[0] / each[1], each[0]))
    remedy = "More real samples, or --stress," if can_stress else "More real samples"
    return [
        f"Channels that never varied may hide a fault: {sum(each[0] for each in dead):,} in all, "
        f"and {count:,} of {channels:,} at node {node}. {remedy} may reach them."
    ]
