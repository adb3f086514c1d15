/* The geometry and the checks that the matrix products share. */
#ifndef NODESTEP_REFERENCE_FACTORS_H
#define NODESTEP_REFERENCE_FACTORS_H

#include "nodestep/kernel.h"
#include "params/matmul.h"

/* Where the factors of one row of the output lie, in elements. */
typedef struct {
    uint32_t a;
    uint32_t a_step; /* Along the depth, like `b_step`. */
    uint32_t b;
    uint32_t b_step;
    uint32_t column_step;
} ns_factors;

/* Rows are numbered across batches. */
ns_factors ns_factors_of(const ns_matmul_params *params, uint32_t row);

/* Whether the parameters suit these tensors, which have one type. */
bool ns_factors_fit(const ns_matmul_params *params, const ns_tensor *a, const ns_tensor *b,
                    const ns_tensor *output);

bool ns_matmul_f32_is_valid(const ns_call *call);
bool ns_matmul_quantized_is_valid(const ns_call *call);

#endif
