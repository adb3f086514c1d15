"""The corners of turning real numbers into multipliers, which random scales never reach."""

import pytest

from nodestep_server.lowering.fixed_point import multiplier_table


@pytest.mark.parametrize(
    ("real", "mantissa", "shift"),
    [
        (0.0, 0, 0),
        (0.75, 3 << 29, 0),
        (0.5 + 2**-32, (1 << 30) + 1, 0),  # A tie rounds up.
        (1 - 2**-33, 1 << 30, 1),  # The mantissa rounds to 2^31, which does not fit.
        (2**-32, 1 << 30, -31),
        (2**-33, 0, 0),
    ],
)
def test_multiplier(real, mantissa, shift):
    assert multiplier_table(real).tolist() == [[mantissa, shift]]
