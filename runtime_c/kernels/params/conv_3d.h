/* conv_3d_f32 reads an NDHWC input, weights [depth, height, width, inputs, outputs] and an optional
 * bias. */
#ifndef NODESTEP_PARAMS_CONV_3D_H
#define NODESTEP_PARAMS_CONV_3D_H

#include "params/numeric.h"
#include "params/window.h"

typedef struct {
    ns_window_axis axes[3]; /* Depth, height and width. */
    ns_float_range range;
} ns_conv_3d_params;

#endif
