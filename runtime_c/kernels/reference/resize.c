/* Nearest-neighbour, bilinear and bicubic resizing. */
#include "params/resize.h"
#include "reference/checks.h"
#include "reference/elements.h"

enum { CUBIC_TAPS = 4 };

typedef struct {
    uint32_t outer;
    uint32_t height;
    uint32_t width;
    uint32_t inner;
} planes;

/* The four pixels around one of the output, as indices into the input, and its table entries. */
typedef struct {
    uint32_t corners[2][2];
    uint32_t row_entry;
    uint32_t column_entry;
} footprint;

static planes planes_of(const ns_tensor *tensor, uint32_t axis) {
    planes result = {1, (uint32_t)tensor->shape[axis], (uint32_t)tensor->shape[axis + 1], 1};
    for (uint32_t other = 0; other < tensor->rank; other++) {
        result.outer *= other < axis ? (uint32_t)tensor->shape[other] : 1;
        result.inner *= other > axis + 1 ? (uint32_t)tensor->shape[other] : 1;
    }
    return result;
}

/* An entry has `taps` positions. With several, there are shares of `share_dtype`. */
static bool is_valid(const ns_call *call, uint32_t taps, ns_dtype share_dtype) {
    const ns_resize_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor positions = ns_input(call, 1);
    const ns_tensor shares = ns_input(call, 2);
    const ns_tensor output = ns_output(call, 0);
    if (!ns_has_signature(call, taps == 1 ? 2 : 3, 1, sizeof *params) ||
        input.dtype != output.dtype || input.rank != output.rank || input.rank < 2 ||
        params->axis > input.rank - 2) {
        return false;
    }
    const planes from = planes_of(&input, params->axis);
    const planes to = planes_of(&output, params->axis);
    const uint32_t entries = to.height + to.width;
    if (from.outer != to.outer || from.inner != to.inner || entries > UINT32_MAX / taps ||
        !ns_is_table(&positions, NS_DTYPE_INT32, entries * taps) ||
        (taps > 1 && !ns_is_table(&shares, share_dtype, taps == 2 ? entries : entries * taps))) {
        return false;
    }
    for (uint32_t i = 0; i < positions.count; i++) {
        const uint32_t limit = i / taps < to.height ? from.height : from.width;
        if ((uint32_t)((const int32_t *)positions.data)[i] >= limit) {
            return false;
        }
    }
    return true;
}

static footprint footprint_of(const planes *from, const planes *to, const int32_t *positions,
                              uint32_t taps, uint32_t pixel) {
    const uint32_t line = pixel / to->width;
    footprint result = {{{0}}, line % to->height, to->height + pixel % to->width};
    for (uint32_t i = 0; i < taps; i++) {
        const uint32_t row = (uint32_t)positions[result.row_entry * taps + i];
        for (uint32_t j = 0; j < taps; j++) {
            const uint32_t column = (uint32_t)positions[result.column_entry * taps + j];
            result.corners[i][j] =
                ((line / to->height * from->height + row) * from->width + column) * from->inner;
        }
    }
    return result;
}

/* Writes the `count` elements of one pixel, from index `first` of the output. */
typedef void (*pixel_writer)(const ns_tensor *input, const footprint *source, const void *shares,
                             const ns_tensor *output, uint32_t first, uint32_t count);

static ns_status resize(const ns_call *call, uint32_t taps, pixel_writer write) {
    const ns_resize_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const int32_t *positions = ns_input(call, 1).data;
    const void *shares = ns_input(call, 2).data;
    const planes from = planes_of(&input, params->axis);
    const planes to = planes_of(&output, params->axis);
    for (uint32_t pixel = 0; pixel * to.inner < output.count; pixel++) {
        const footprint source = footprint_of(&from, &to, positions, taps, pixel);
        write(&input, &source, shares, &output, pixel * to.inner, to.inner);
    }
    return NS_OK;
}

static void copy_pixel(const ns_tensor *input, const footprint *source, const void *shares,
                       const ns_tensor *output, uint32_t first, uint32_t count) {
    (void)shares;
    memcpy(ns_element_at(output, first), ns_element_at(input, source->corners[0][0]),
           count * ns_dtype_bytes(input->dtype));
}

static void blend_f32(const ns_tensor *input, const footprint *source, const void *shares,
                      const ns_tensor *output, uint32_t first, uint32_t count) {
    const float down = ((const float *)shares)[source->row_entry];
    const float right = ((const float *)shares)[source->column_entry];
    for (uint32_t i = 0; i < count; i++) {
        const float *x = (const float *)input->data + i;
        ((float *)output->data)[first + i] = x[source->corners[0][0]] * (1 - down) * (1 - right) +
                                             x[source->corners[1][0]] * down * (1 - right) +
                                             x[source->corners[0][1]] * (1 - down) * right +
                                             x[source->corners[1][1]] * down * right;
    }
}

static void blend_quantized(const ns_tensor *input, const footprint *source, const void *shares,
                            const ns_tensor *output, uint32_t first, uint32_t count) {
    const int64_t one = 1 << NS_RESIZE_FRACTION_BITS;
    /* The casts bound the sum, whatever the table holds. */
    const int64_t down = (int16_t)((const int32_t *)shares)[source->row_entry];
    const int64_t right = (int16_t)((const int32_t *)shares)[source->column_entry];
    for (uint32_t i = 0; i < count; i++) {
        int64_t sum = 0;
        for (uint32_t row = 0; row < 2; row++) {
            for (uint32_t column = 0; column < 2; column++) {
                sum += ns_load_narrow(input->data, input->dtype, source->corners[row][column] + i) *
                       (row ? down : one - down) * (column ? right : one - right);
            }
        }
        const int64_t half = sum > 0 ? one * one / 2 : -one * one / 2;
        ns_store_narrow(output->data, output->dtype, first + i,
                        (int32_t)((sum + half) / (one * one)));
    }
}

static bool check_nearest(const ns_call *call) {
    return is_valid(call, 1, NS_DTYPE_NONE);
}

static ns_status run_nearest(const ns_call *call) {
    return resize(call, 1, copy_pixel);
}

NS_KERNEL(reference, resize_nearest, check_nearest, run_nearest);

static bool check_linear_f32(const ns_call *call) {
    return ns_input(call, 0).dtype == NS_DTYPE_FLOAT32 && is_valid(call, 2, NS_DTYPE_FLOAT32);
}

static ns_status run_linear_f32(const ns_call *call) {
    return resize(call, 2, blend_f32);
}

NS_KERNEL(reference, resize_linear_f32, check_linear_f32, run_linear_f32);

static bool check_linear_quantized(const ns_call *call) {
    return ns_is_narrow(ns_input(call, 0).dtype) && is_valid(call, 2, NS_DTYPE_INT32);
}

static ns_status run_linear_quantized(const ns_call *call) {
    return resize(call, 2, blend_quantized);
}

NS_KERNEL(reference, resize_linear_quantized, check_linear_quantized, run_linear_quantized);

static bool check_cubic_f32(const ns_call *call) {
    return ns_input(call, 0).dtype == NS_DTYPE_FLOAT32 &&
           is_valid(call, CUBIC_TAPS, NS_DTYPE_FLOAT32);
}

static ns_status run_cubic_f32(const ns_call *call) {
    const ns_resize_params *params = call->params;
    const ns_tensor input = ns_input(call, 0);
    const ns_tensor output = ns_output(call, 0);
    const uint32_t *positions = ns_input(call, 1).data;
    const float *weights = ns_input(call, 2).data;
    const planes from = planes_of(&input, params->axis);
    const planes to = planes_of(&output, params->axis);
    for (uint32_t i = 0; i < output.count; i++) {
        const uint32_t pixel = i / to.inner;
        const uint32_t line = pixel / to.width;
        const uint32_t first_row = line % to.height * CUBIC_TAPS;
        const uint32_t first_column = (to.height + pixel % to.width) * CUBIC_TAPS;
        const float *x = (const float *)input.data + i % to.inner;
        float sum = 0;
        for (uint32_t row = first_row; row < first_row + CUBIC_TAPS; row++) {
            const uint32_t start = (line / to.height * from.height + positions[row]) * from.width;
            for (uint32_t column = first_column; column < first_column + CUBIC_TAPS; column++) {
                const float weight = weights[row] * weights[column];
                if (weight !=
                    0) { /* Without this, a NaN would spread along an axis that is not resized. */
                    sum += weight * x[(start + positions[column]) * from.inner];
                }
            }
        }
        ((float *)output.data)[i] = sum;
    }
    return NS_OK;
}

NS_KERNEL(reference, resize_cubic_f32, check_cubic_f32, run_cubic_f32);
