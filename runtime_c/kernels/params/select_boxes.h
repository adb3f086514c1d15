/* select_boxes: ONNX's non-maximum suppression.
 *
 * The inputs are boxes of [batches, boxes, 4], scores of [batches, classes, boxes] and, optionally,
 * one threshold each for the overlap and the score. Each row of the int64 output is a batch, a
 * class and a box. It has room for equally many boxes of each batch and class, and the rows that
 * are left over come last, and hold -1. The scratch is four bytes for each box. */
#ifndef NODESTEP_PARAMS_SELECT_BOXES_H
#define NODESTEP_PARAMS_SELECT_BOXES_H

#include <stdint.h>

typedef struct {
    uint32_t centered;  /* A box is its center and its sizes. Otherwise it is two corners. */
    uint32_t must_fill; /* The node fails if rows are left over. */
} ns_select_boxes_params;

#endif
