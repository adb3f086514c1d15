"""The four ways in which a check ends."""

from __future__ import annotations

from nodestep_proto.generated import doctor_pb2 as pb


def ok(name: str, summary: str, **figures: float) -> pb.Check:
    return pb.Check(name=name, outcome=pb.CHECK_OUTCOME_OK, summary=summary, figures=figures)


def warning(name: str, summary: str, advice: str, **figures: float) -> pb.Check:
    outcome = pb.CHECK_OUTCOME_WARNING
    return pb.Check(name=name, outcome=outcome, summary=summary, advice=advice, figures=figures)


def failed(name: str, summary: str, advice: str, **figures: float) -> pb.Check:
    outcome = pb.CHECK_OUTCOME_FAILED
    return pb.Check(name=name, outcome=outcome, summary=summary, advice=advice, figures=figures)


def skipped(name: str, summary: str, advice: str) -> pb.Check:
    return pb.Check(name=name, outcome=pb.CHECK_OUTCOME_SKIPPED, summary=summary, advice=advice)
