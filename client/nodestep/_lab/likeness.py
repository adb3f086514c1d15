"""Targets may share work only if it does not matter which of them does it."""

from __future__ import annotations

from collections.abc import Mapping

from nodestep._lab.station import Description
from nodestep_proto.errors import UsageError


def require_alike(described: Mapping[str, Description]) -> None:
    """By all that they say of themselves. Firmware that differs in other ways cannot be told."""
    (first, ours), *others = ((name, _features(each)) for name, each in described.items())
    for name, theirs in others:
        for feature in ours | theirs:
            if ours.get(feature) != theirs.get(feature):
                raise UsageError(
                    f"targets that share work must be alike, but {feature} is "
                    f"{ours.get(feature, 'absent')} on {first} and "
                    f"{theirs.get(feature, 'absent')} on {name}. Give them the same firmware, or "
                    "run the command for each"
                )


def _features(described: Description) -> dict[str, str]:
    target, model = described
    features = {f"the {key}": value for key, value in sorted(target.facts.items())}
    features["the clock"] = f"{target.clock} at {target.clock.hz:,} Hz" if target.clock else "none"
    if model:
        features["the engine"] = model.engine or "nodestep"
        features |= {f"the kernel of {node}": node.kernel or "none" for node in model.nodes}
        features |= {
            f"the offset of tensor {each.index}": str(each.arena_offset) for each in model.tensors
        }
    features |= {f"the kernel {each}": "present" for each in target.kernels}
    return features | {f"the capability {each}": "present" for each in target.capabilities}
