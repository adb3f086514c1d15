/* Convolutions and dense layers. Both multiply a row of bytes by four channels at a time, sixteen
 * products to an instruction. A convolution's scratch holds one patch. */
#include "params/dense.h"
#include "tuned/helium/results.h"
#include "tuned/micro/patches.h"

typedef struct {
    const int8_t *weights;
    const int32_t *table;
    const ns_quantized_output *output;
    uint32_t depth, channels;
} product;

static product product_of(const ns_call *call, const ns_quantized_output *output, uint32_t depth,
                          uint32_t channels) {
    const product p = {ns_input(call, NS_DSP_WEIGHTS).data, ns_input(call, NS_DSP_CHANNELS).data,
                       output, depth, channels};
    return p;
}

NS_DSP_INLINE words next_four(product *p, const int8_t *x, const output_range *range) {
    const words sums = dot_four(&p->weights, x, p->depth);
    return next_results(add_words(sums, next_words(&p->table)), &p->table, range);
}

/* Not inlined, so that its loop has every register. */
static __attribute__((noinline)) void multiply(const product *layer, const int8_t *x, int8_t *out) {
    product p = *layer;
    const output_range range = range_of(p.output);
    for (const int8_t *end = out + p.channels / LANES * LANES; out != end;) {
        store_four(&out, next_four(&p, x, &range));
    }
    if (layer->channels % LANES != 0) {
        int8_t last[LANES], *to = last;
        store_four(&to, next_four(&p, x, &range));
        copy_vectors(out, last, (int32_t)(layer->channels % LANES));
    }
}

NS_DSP_INLINE void copy_bytes(int8_t *to, const int8_t *from, int32_t count) {
    copy_vectors(to, from, count);
}

NS_DSP_INLINE void fill_bytes(int8_t *to, int32_t value, int32_t count) {
    fill_vectors(to, value, count);
}

static bool check_conv(const ns_call *call) {
    return ns_packed_conv_is_valid(call, LANES, VECTOR_BYTES, 1);
}

static ns_status run_conv(const ns_call *call) {
    const ns_conv_quantized_params *params = call->params;
    const ns_tensor output = ns_output(call, 0);
    const geometry g = geometry_of(call, &output, 1);
    const product p =
        product_of(call, &params->output, (uint32_t)g.padded_patch, (uint32_t)g.out.channels);
    const int32_t pixels = ns_pixel_count(&g.out);
    int8_t *out = output.data;
    for (int32_t pixel = 0; pixel < pixels; pixel++, out += p.channels) {
        multiply(&p, patch_of(&g, pixel, call->scratch), out);
    }
    return NS_OK;
}

NS_KERNEL(helium, conv_s8, check_conv, run_conv);

static bool check_dense(const ns_call *call) {
    return ns_packed_dense_is_valid(call, LANES, VECTOR_BYTES);
}

static ns_status run_dense(const ns_call *call) {
    const ns_dense_quantized_params *params = call->params;
    const ns_tensor input = ns_input(call, NS_DSP_INPUT), output = ns_output(call, 0);
    const uint32_t units = ns_units_of(&output), rows = output.count / units;
    const product p = product_of(call, &params->output, input.count / rows, units);
    for (uint32_t row = 0; row < rows; row++) {
        multiply(&p, (const int8_t *)input.data + row * p.depth,
                 (int8_t *)output.data + row * units);
    }
    return NS_OK;
}

NS_KERNEL(helium, dense_s8, check_dense, run_dense);
