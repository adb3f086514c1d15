"""A tensor's statistics on the host. They mean what runtime_c/commands/statistics.c does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.generated import inspection_pb2 as pb


def summarize(stored: NDArray[Any], zero_point: int) -> pb.TensorStatistics:
    values = stored.astype(np.float64)
    finite = values[np.isfinite(values)]
    found = pb.TensorStatistics(
        count=values.size,
        nans=int(np.isnan(values).sum()),
        infinities=int(np.isinf(values).sum()),
        zeros=int((values == zero_point).sum()),
    )
    if stored.dtype.kind in "iu":
        limits = np.iinfo(stored.dtype)
        at_limit = (values == float(limits.min)) | (values == float(limits.max))
        found.saturated = int((at_limit & (values != zero_point)).sum())
    figures = [math.nan] * 4
    if finite.size:
        figures = [finite.min(), finite.max(), finite.mean(), finite.std()]
    found.minimum, found.maximum, found.mean, found.standard_deviation = figures
    return found
