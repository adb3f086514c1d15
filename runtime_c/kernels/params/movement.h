/* Operators that move elements of any type without changing them. */
#ifndef NODESTEP_PARAMS_MOVEMENT_H
#define NODESTEP_PARAMS_MOVEMENT_H

#include <stdint.h>

#include "params/walk.h"

/* `split` cuts one input into consecutive pieces along `axis`, and `concat` joins them. A piece
 * that is one element thick may lack that axis. */
typedef struct {
    uint32_t axis;
} ns_split_params;

/* The output holds the elements that a walk visits: a transpose, a slice, a broadcast, or any mix
 * of them. */
typedef struct {
    int32_t start;
    ns_walk walk;
} ns_strided_params;

/* What lies before `a b c`. */
typedef enum {
    NS_PAD_CONSTANT,  /* Input 1, which has one element, or zeros without it. */
    NS_PAD_REFLECT,   /* c b */
    NS_PAD_SYMMETRIC, /* b a */
    NS_PAD_EDGE,      /* a a */
    NS_PAD_WRAP       /* b c */
} ns_pad_mode;

typedef struct {
    uint32_t mode; /* ns_pad_mode */
    /* For each axis. A negative amount crops. The output's shape implies the amount after. */
    int32_t before[NS_MAX_WALK_RANK];
} ns_pad_params;

/* The input is [batches, outer, size, inner], the indices are [batches, picks], and the output is
 * [batches, outer, picks, inner]. An index out of range fails the node. */
typedef struct {
    uint32_t batches;
    uint32_t picks;
    ns_along_axis along;
    uint32_t from_end; /* Whether a negative index counts from the end. */
} ns_gather_params;

/* Input 1 has the output's shape, and holds each element's coordinate along `axis` of input 0.
 * A negative index counts from the end. */
typedef struct {
    uint32_t axis;
} ns_gather_elements_params;

/* Each row of input 1 holds the coordinates of one slice of input 0, within its batch. */
typedef struct {
    uint32_t batch_axes; /* The leading axes that the two share. */
    uint32_t from_end;   /* Whether a negative index counts from the end. */
} ns_gather_nd_params;

/* space_to_batch deals the pixels of each block of a padded image out to as many batches, and
 * batch_to_space gathers them again. Input 1 of the first is the element to pad with. */
typedef struct {
    uint32_t batches; /* These four are the image's. */
    uint32_t height;
    uint32_t width;
    uint32_t channels;
    uint32_t block_height;
    uint32_t block_width;
    uint32_t rows; /* Of blocks. */
    uint32_t columns;
    uint32_t top; /* The padding. */
    uint32_t left;
} ns_space_batch_params;

#endif
