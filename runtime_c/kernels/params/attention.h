/* attention_f32: ONNX's Attention, with its operands.
 *
 * Outputs at the end may be left out. A query that may see no key gives zeros. The scratch is one
 * float for each key, past ones included. */
#ifndef NODESTEP_PARAMS_ATTENTION_H
#define NODESTEP_PARAMS_ATTENTION_H

#include <stdint.h>

#include "params/walk.h"

/* All but the first three are optional. */
enum {
    NS_ATTENTION_QUERIES,
    NS_ATTENTION_KEYS,
    NS_ATTENTION_VALUES,
    NS_ATTENTION_MASK, /* Bools that allow a key, or floats to add to its score. */
    NS_ATTENTION_PAST_KEYS,
    NS_ATTENTION_PAST_VALUES,
    NS_ATTENTION_KEY_COUNTS, /* For each batch, how many keys are not padding. */
    NS_ATTENTION_OPERANDS
};

/* The stages of the scores, of which the fourth output shows one. */
enum { NS_SCORES_SCALED, NS_SCORES_CAPPED, NS_SCORES_MASKED, NS_SCORES_NORMALIZED };

typedef struct {
    uint32_t batches;
    uint32_t heads;
    uint32_t key_heads; /* Each serves equally many consecutive heads. */
    uint32_t queries;
    uint32_t keys;
    uint32_t past_keys;
    uint32_t depth;
    uint32_t value_depth;
    /* Whether the first three inputs and the first output are [batch, position, head, depth].
     * Otherwise, and in the others, the head comes before the position. */
    uint32_t position_first;
    uint32_t mask_length; /* Keys beyond it are masked. */
    ns_walk mask_rows;    /* For each batch, head and query. */
    /* How far before and after its own position a query sees. Negative is without limit. */
    int32_t sees_before;
    int32_t sees_after;
    float scale;
    float cap;      /* If positive, a score becomes cap * tanh(score / cap). */
    uint32_t shows; /* NS_SCORES_* */
} ns_attention_params;

#endif
