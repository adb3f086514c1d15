"""Tuners for cores with no vector or DSP instructions. Layouts: runtime_c/kernels/params/dsp.h."""

from nodestep_server.lowering.tuned.micro import arithmetic, weighted
from nodestep_server.lowering.tuned.micro.weighted import Layout

_PRODUCT = Layout(4, 1, unrolled=4)

weighted.register("scalar", conv=_PRODUCT, patches=3, depthwise=Layout(4, 1), dense=_PRODUCT)
arithmetic.register("scalar")
