/* Scaled dot-product attention. */
#include <math.h>

#include "params/attention.h"
#include "reference/floating_point.h"
#include "reference/sum.h"
#include "reference/walk.h"

enum { RESULT, ALL_KEYS, ALL_VALUES, SCORES, OUTPUTS };

/* The keys or the values of one head of one batch. */
typedef struct {
    const float *past;
    const float *fresh;
    uint32_t past_count;
    uint32_t depth;
    uint32_t step; /* Between fresh ones. */
} memory;

/* Where a vector lies, counted in vectors. Heads are numbered across batches. */
static uint32_t place_of(const ns_attention_params *p, uint32_t head, uint32_t heads,
                         uint32_t position, uint32_t length) {
    return p->position_first ? (head / heads * length + position) * heads + head % heads
                             : head * length + position;
}

static memory memory_of(const ns_call *call, uint32_t key_head, bool of_keys) {
    const ns_attention_params *p = call->params;
    const uint32_t depth = of_keys ? p->depth : p->value_depth;
    const float *fresh = ns_input(call, of_keys ? NS_ATTENTION_KEYS : NS_ATTENTION_VALUES).data;
    const float *past =
        ns_input(call, of_keys ? NS_ATTENTION_PAST_KEYS : NS_ATTENTION_PAST_VALUES).data;
    return (memory){p->past_keys ? past + key_head * p->past_keys * depth : NULL,
                    fresh + place_of(p, key_head, p->key_heads, 0, p->keys) * depth, p->past_keys,
                    depth, p->position_first ? p->key_heads * depth : depth};
}

static const float *vector_at(const memory *m, uint32_t position) {
    return position < m->past_count ? m->past + position * m->depth
                                    : m->fresh + (position - m->past_count) * m->step;
}

static void write_memory(const ns_call *call, bool of_keys) {
    const ns_attention_params *p = call->params;
    float *y = ns_output(call, of_keys ? ALL_KEYS : ALL_VALUES).data;
    for (uint32_t head = 0; y && head < p->batches * p->key_heads; head++) {
        const memory m = memory_of(call, head, of_keys);
        for (uint32_t key = 0; key < p->past_keys + p->keys; key++, y += m.depth) {
            memcpy(y, vector_at(&m, key), m.depth * sizeof *y);
        }
    }
}

/* Rows are numbered by batch, head and query. */
static void show(const ns_call *call, uint32_t row, uint32_t stage) {
    const ns_attention_params *p = call->params;
    const uint32_t count = p->past_keys + p->keys;
    float *shown = ns_output(call, SCORES).data;
    if (shown && p->shows == stage) {
        memcpy(shown + row * count, call->scratch, count * sizeof *shown);
    }
}

static bool is_minus_infinity(float value) {
    return value < 0 && !ns_is_finite(value);
}

/* Adds the masks to the scores. Returns whether the query sees any key. */
static bool apply_masks(const ns_call *call, uint32_t row, float *scores) {
    const ns_attention_params *p = call->params;
    const ns_tensor mask = ns_input(call, NS_ATTENTION_MASK);
    const int64_t *key_counts = ns_input(call, NS_ATTENTION_KEY_COUNTS).data;
    const uint32_t count = p->past_keys + p->keys;
    const uint32_t first = mask.count ? (uint32_t)ns_walk_offset(&p->mask_rows, row) : 0;
    const int64_t end = key_counts ? key_counts[row / p->queries / p->heads] : count;
    const int64_t own = row % p->queries + (key_counts ? end - p->queries : p->past_keys);
    bool sees_any = false;
    for (uint32_t key = 0; key < count; key++) {
        float bias = 0;
        if (key >= end || key >= p->mask_length ||
            (p->sees_before >= 0 && own - key > p->sees_before) ||
            (p->sees_after >= 0 && key - own > p->sees_after)) {
            bias = -INFINITY;
        } else if (mask.dtype == NS_DTYPE_FLOAT32) {
            bias = ((const float *)mask.data)[first + key];
        } else if (mask.dtype == NS_DTYPE_BOOL) {
            bias = ((const uint8_t *)mask.data)[first + key] ? 0 : -INFINITY;
        }
        scores[key] += bias;
        sees_any = sees_any || !is_minus_infinity(bias);
    }
    return sees_any;
}

static void normalize(float *scores, uint32_t count) {
    float largest = scores[0];
    for (uint32_t key = 1; key < count; key++) {
        largest = scores[key] > largest ? scores[key] : largest;
    }
    ns_sum sum = {0};
    for (uint32_t key = 0; key < count; key++) {
        scores[key] = expf(scores[key] - largest);
        ns_sum_add(&sum, scores[key]);
    }
    for (uint32_t key = 0; key < count; key++) {
        scores[key] /= ns_sum_value(&sum);
    }
}

static void attend(const ns_call *call, uint32_t row) {
    const ns_attention_params *p = call->params;
    const uint32_t head = row / p->queries;
    const uint32_t place = place_of(p, head, p->heads, row % p->queries, p->queries);
    const uint32_t count = p->past_keys + p->keys;
    const memory keys = memory_of(call, head / (p->heads / p->key_heads), true);
    const memory values = memory_of(call, head / (p->heads / p->key_heads), false);
    const float *query = (const float *)ns_input(call, 0).data + place * p->depth;
    float *y = (float *)ns_output(call, RESULT).data + place * p->value_depth;
    float *scores = call->scratch;
    for (uint32_t key = 0; key < count; key++) {
        const float *vector = vector_at(&keys, key);
        float sum = 0;
        for (uint32_t k = 0; k < p->depth; k++) {
            sum += query[k] * vector[k];
        }
        scores[key] = sum * p->scale;
    }
    show(call, row, NS_SCORES_SCALED);
    for (uint32_t key = 0; p->cap > 0 && key < count; key++) {
        scores[key] = p->cap * tanhf(scores[key] / p->cap);
    }
    show(call, row, NS_SCORES_CAPPED);
    const bool sees_any = apply_masks(call, row, scores);
    show(call, row, NS_SCORES_MASKED);
    if (sees_any) {
        normalize(scores, count);
    } else {
        memset(scores, 0, count * sizeof *scores);
    }
    show(call, row, NS_SCORES_NORMALIZED);
    memset(y, 0, p->value_depth * sizeof *y);
    for (uint32_t key = 0; key < count; key++) {
        const float *vector = vector_at(&values, key);
        for (uint32_t k = 0; k < p->value_depth; k++) {
            y[k] += scores[key] * vector[k];
        }
    }
}

static ns_status run_attention(const ns_call *call) {
    const ns_attention_params *p = call->params;
    const ns_tensor key_counts = ns_input(call, NS_ATTENTION_KEY_COUNTS);
    for (uint32_t batch = 0; batch < key_counts.count; batch++) {
        if (((const uint64_t *)key_counts.data)[batch] > p->past_keys + p->keys) {
            return ns_fail(call, "a count of keys is negative, or more than there are");
        }
    }
    write_memory(call, true);
    write_memory(call, false);
    for (uint32_t row = 0; row < p->batches * p->heads * p->queries; row++) {
        attend(call, row);
    }
    return NS_OK;
}

/* Whether it holds that many vectors of floats for each batch and head. */
static bool holds(ns_tensor tensor, const ns_attention_params *p, uint32_t heads, uint32_t length,
                  uint32_t depth) {
    const uint64_t all_heads = (uint64_t)p->batches * heads;
    return tensor.dtype == NS_DTYPE_FLOAT32 && tensor.count > 0 && all_heads <= INT32_MAX &&
           ns_has_count(&tensor, (uint32_t)all_heads, length, depth);
}

static bool mask_is_valid(ns_tensor mask, const ns_attention_params *p) {
    ns_reach reach = {0, (int64_t)p->mask_length - 1};
    return mask.dtype == NS_DTYPE_NONE ||
           ((mask.dtype == NS_DTYPE_FLOAT32 || mask.dtype == NS_DTYPE_BOOL) && mask.count > 0 &&
            ns_walk_measure(&p->mask_rows, &reach) ==
                (int32_t)(p->batches * p->heads * p->queries) &&
            ns_reach_is_within(reach, &mask));
}

static bool check_attention(const ns_call *call) {
    const ns_attention_params *p = call->params;
    const uint32_t outputs = call->output_count;
    if (call->input_count != NS_ATTENTION_OPERANDS || outputs > OUTPUTS ||
        call->params_bytes != sizeof *p) {
        return false;
    }
    const ns_tensor key_counts = ns_input(call, NS_ATTENTION_KEY_COUNTS);
    const uint32_t count = p->past_keys + p->keys;
    const uint32_t heads = p->key_heads;
    return holds(ns_input(call, NS_ATTENTION_QUERIES), p, p->heads, p->queries, p->depth) &&
           holds(ns_input(call, NS_ATTENTION_KEYS), p, heads, p->keys, p->depth) &&
           holds(ns_input(call, NS_ATTENTION_VALUES), p, heads, p->keys, p->value_depth) &&
           p->heads % heads == 0 && mask_is_valid(ns_input(call, NS_ATTENTION_MASK), p) &&
           (p->past_keys == 0 ||
            (holds(ns_input(call, NS_ATTENTION_PAST_KEYS), p, heads, p->past_keys, p->depth) &&
             holds(ns_input(call, NS_ATTENTION_PAST_VALUES), p, heads, p->past_keys,
                   p->value_depth))) &&
           (key_counts.dtype == NS_DTYPE_NONE ||
            (key_counts.dtype == NS_DTYPE_INT64 && key_counts.count == p->batches)) &&
           holds(ns_output(call, RESULT), p, p->heads, p->queries, p->value_depth) &&
           (outputs <= ALL_KEYS || holds(ns_output(call, ALL_KEYS), p, heads, count, p->depth)) &&
           (outputs <= ALL_VALUES ||
            holds(ns_output(call, ALL_VALUES), p, heads, count, p->value_depth)) &&
           (outputs <= SCORES || holds(ns_output(call, SCORES), p, p->heads, p->queries, count)) &&
           call->scratch_bytes / sizeof(float) >= count;
}

NS_KERNEL(reference, attention_f32, check_attention, run_attention);
