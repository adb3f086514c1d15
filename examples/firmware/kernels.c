/* The int8 kernels that small image and keyword models need, for a batch of one. */
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "interpreter.h"
#include "params/softmax.h"
#include "reference/fixed_point.h"
#include "reference/fixed_point_functions.h"

enum { PADDING_SAME = 0, RELU = 1, RELU6 = 3 };

typedef struct {
    int8_t *data;
    const int32_t *dims;
    int count, last_dim;
    const vector *scales;
    int32_t zero;
} operand;

static operand operand_at(const context *where, int index) {
    const tensor *values = &where->owner->allocations->tensors[index];
    const table *entry = table_at(main_subgraph(where->owner), SUBGRAPH_TENSORS, index);
    const table *quantization = follow(field(entry, TENSOR_QUANTIZATION));
    return (operand){values->data,
                     values->dims->data,
                     element_count(values),
                     values->dims->data[values->dims->size - 1],
                     vector_field(quantization, QUANTIZATION_SCALES),
                     vector_field(quantization, QUANTIZATION_ZERO_POINTS)->data[0]};
}

#define INPUT(position) operand_at(where, self->inputs->data[position])
#define OUTPUT() operand_at(where, self->outputs->data[0])

static double scale_of(const operand *values, int channel) {
    float scale;
    memcpy(&scale, &values->scales->data[values->scales->size > 1 ? channel : 0], sizeof scale);
    return (double)scale;
}

static int32_t bias_of(const context *where, const node *self, int channel) {
    const int index = self->inputs->size > 2 ? self->inputs->data[2] : -1;
    return index < 0 ? 0 : ((int32_t *)where->owner->allocations->tensors[index].data)[channel];
}

static ns_multiplier multiplier_of(double real) {
    int shift;
    const int64_t mantissa = (int64_t)(frexp(real, &shift) * 2147483648.0 + 0.5);
    return shift < NS_MIN_SHIFT   ? (ns_multiplier){0, 0}
           : mantissa > INT32_MAX ? (ns_multiplier){1 << 30, shift + 1}
                                  : (ns_multiplier){(int32_t)mantissa, shift};
}

static ns_quantized_output encoding_of(const operand *y, int activation) {
    ns_int_range range = {INT8_MIN, INT8_MAX};
    if (activation == RELU6) {
        range.max = ns_clamp_int(y->zero + (int32_t)(6 / scale_of(y, 0) + 0.5), range);
    }
    if (activation == RELU || activation == RELU6) {
        range.min = y->zero;
    }
    return (ns_quantized_output){y->zero, range};
}

/* The input's rows or columns that one output reads, and where its window starts. */
typedef struct {
    int origin, first, end;
} span;

/* Axis 1 is the rows, and axis 2 the columns. */
static span span_of(const node *self, const operand *x, const operand *y, int axis, int size,
                    int position) {
    const int stride = int_field(self->options, 3 - axis, 1);
    const int excess = (y->dims[axis] - 1) * stride + size - x->dims[axis];
    const bool padded = byte_field(self->options, 0) == PADDING_SAME && excess > 0;
    const int origin = position * stride - (padded ? excess / 2 : 0);
    return (span){origin, origin < 0 ? 0 : origin,
                  origin + size > x->dims[axis] ? x->dims[axis] : origin + size};
}

int convolve(context *where, node *self, bool depthwise, bool scale_per_channel) {
    const operand x = INPUT(0), w = INPUT(1), y = OUTPUT();
    const ns_quantized_output encoding = encoding_of(&y, byte_field(self->options, 3 + depthwise));
    const int depth = depthwise ? 1 : x.last_dim;
    for (int channel = 0; channel < y.last_dim; channel++) {
        const double scale = scale_of(&w, scale_per_channel ? channel : 0);
        const ns_multiplier multiplier = multiplier_of(scale_of(&x, 0) * scale / scale_of(&y, 0));
        const int8_t *inputs = x.data + (depthwise ? channel / (y.last_dim / x.last_dim) : 0);
        const int8_t *filter = w.data + channel * (depthwise ? 1 : w.count / y.last_dim);
        for (int pixel = 0; pixel < y.count / y.last_dim; pixel++) {
            const span rows = span_of(self, &x, &y, 1, w.dims[1], pixel / y.dims[2]);
            const span columns = span_of(self, &x, &y, 2, w.dims[2], pixel % y.dims[2]);
            int32_t sum = bias_of(where, self, channel);
            for (int row = rows.first; row < rows.end; row++) {
                for (int column = columns.first; column < columns.end; column++) {
                    const int at = (row * x.dims[2] + column) * x.last_dim;
                    const int tap = (row - rows.origin) * w.dims[2] + column - columns.origin;
                    for (int i = 0; i < depth; i++) {
                        sum += (inputs[at + i] - x.zero) * filter[tap * w.last_dim + i];
                    }
                }
            }
            y.data[pixel * y.last_dim + channel] =
                (int8_t)ns_requantize(sum, multiplier, &encoding);
        }
    }
    return 0;
}

static int conv_eval(context *where, node *self) {
    return convolve(where, self, false, true);
}

static int depthwise_eval(context *where, node *self) {
    return convolve(where, self, true, true);
}

static int pool(context *where, node *self, bool average) {
    const operand x = INPUT(0), y = OUTPUT();
    const ns_int_range range = encoding_of(&y, byte_field(self->options, 5)).range;
    const int width = int_field(self->options, 3, 1), height = int_field(self->options, 4, 1);
    for (int i = 0; i < y.count; i++) {
        const int pixel = i / y.last_dim;
        const span rows = span_of(self, &x, &y, 1, height, pixel / y.dims[2]);
        const span columns = span_of(self, &x, &y, 2, width, pixel % y.dims[2]);
        const int count = (rows.end - rows.first) * (columns.end - columns.first);
        int32_t sum = 0, largest = INT8_MIN;
        for (int row = rows.first; row < rows.end; row++) {
            for (int column = columns.first; column < columns.end; column++) {
                const int8_t value =
                    x.data[(row * x.dims[2] + column) * x.last_dim + i % y.last_dim];
                sum += value;
                largest = value > largest ? value : largest;
            }
        }
        const int32_t mean = (sum + (sum > 0 ? count : -count) / 2) / count;
        y.data[i] = (int8_t)ns_clamp_int(average ? mean : largest, range);
    }
    return 0;
}

static int average_pool_eval(context *where, node *self) {
    return pool(where, self, true);
}

static int max_pool_eval(context *where, node *self) {
    return pool(where, self, false);
}

static int dense_eval(context *where, node *self) {
    const operand x = INPUT(0), w = INPUT(1), y = OUTPUT();
    const ns_quantized_output encoding = encoding_of(&y, byte_field(self->options, 0));
    for (int unit = 0; unit < y.count; unit++) {
        int32_t sum = bias_of(where, self, unit);
        for (int i = 0; i < x.count; i++) {
            sum += (x.data[i] - x.zero) * w.data[unit * x.count + i];
        }
        /* With one scale for all weights, TFLite Micro rounds the product to a float. */
        const double product = scale_of(&x, 0) * scale_of(&w, unit);
        const double scale = w.scales->size > 1 ? product : (double)(float)product;
        y.data[unit] =
            (int8_t)ns_requantize(sum, multiplier_of(scale / scale_of(&y, 0)), &encoding);
    }
    return 0;
}

static int add_eval(context *where, node *self) {
    const operand a = INPUT(0), b = INPUT(1), y = OUTPUT();
    const ns_quantized_output encoding = encoding_of(&y, byte_field(self->options, 0));
    const int32_t headroom = 1 << 20;
    const double common = 2 * fmax(scale_of(&a, 0), scale_of(&b, 0));
    const ns_multiplier from_a = multiplier_of(scale_of(&a, 0) / common);
    const ns_multiplier from_b = multiplier_of(scale_of(&b, 0) / common);
    const ns_multiplier to_y = multiplier_of(common / (headroom * scale_of(&y, 0)));
    for (int i = 0; i < y.count; i++) {
        const int32_t sum = ns_rescale((a.data[i] - a.zero) * headroom, from_a) +
                            ns_rescale((b.data[i] - b.zero) * headroom, from_b);
        y.data[i] = (int8_t)ns_requantize(sum, to_y, &encoding);
    }
    return 0;
}

static int reshape_eval(context *where, node *self) {
    const operand x = INPUT(0), y = OUTPUT();
    memcpy(y.data, x.data, (size_t)y.count);
    return 0;
}

static int32_t exponential(int32_t difference, ns_multiplier multiplier) {
    const bool negligible = difference < -((31 << 26) >> multiplier.shift);
    return negligible ? 0 : ns_exp_of_negative(ns_rescale(difference, multiplier));
}

/* Beta is taken to be 1. */
static int softmax_eval(context *where, node *self) {
    const operand x = INPUT(0), y = OUTPUT();
    const ns_quantized_output encoding = encoding_of(&y, 0);
    const ns_multiplier multiplier = multiplier_of(scale_of(&x, 0) * (1 << 26));
    int32_t largest = INT8_MIN, sum = 0;
    for (int i = 0; i < x.count; i++) {
        largest = x.data[i] > largest ? x.data[i] : largest;
    }
    for (int i = 0; i < x.count; i++) {
        sum += ns_rounding_shift_right(exponential(x.data[i] - largest, multiplier), 12);
    }
    ns_multiplier share = ns_reciprocal(sum);
    share.shift += 8 - 12;
    for (int i = 0; i < x.count; i++) {
        const int32_t term = exponential(x.data[i] - largest, multiplier);
        y.data[i] = (int8_t)ns_requantize(term, share, &encoding);
    }
    return 0;
}

const registration *find_kernel(int builtin_code) {
    static const registration kernels[] = {
        {.builtin_code = 0, .invoke = add_eval},
        {.builtin_code = 1, .invoke = average_pool_eval},
        {.builtin_code = 3, .invoke = conv_eval},
        {.builtin_code = 4, .invoke = depthwise_eval},
        {.builtin_code = 9, .invoke = dense_eval},
        {.builtin_code = 17, .invoke = max_pool_eval},
        {.builtin_code = 22, .invoke = reshape_eval},
        {.builtin_code = 25, .invoke = softmax_eval},
    };
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        if (kernels[i].builtin_code == builtin_code) {
            return &kernels[i];
        }
    }
    return NULL;
}
