/* Float products whose columns are packed at run time: channels-first convolutions and matmul.
 *
 * A tile's rows are filters, and its columns are pixels. A block of those is copied to scratch,
 * where it stays in the second-level cache while the weights stream past it.
 */
#ifndef NODESTEP_VECTOR_PRODUCT_H
#define NODESTEP_VECTOR_PRODUCT_H

#include "params/matmul.h"
#include "params/vector.h"
#include "reference/checks.h"
#include "reference/nchw.h"
#include "reference/walk.h"
#include "reference/weighted.h"
#include "tuned/vector/planes.h"
#include "tuned/vector/same_operands.h"
#include "tuned/vector/tile.h"

/* One group of one batch. */
typedef struct {
    int64_t first_plane;
    const float *weights;
    const float *bias; /* Or NULL. */
    float *output;
} factors;

typedef struct product {
    const ns_call *call;
    planes input;
    int32_t count; /* The number of independent products. */
    int32_t filters;
    int32_t channels;
    int32_t taps;
    int32_t pixels;
    int32_t block_channels;
    bool weights_in_blocks; /* As in params/vector.h; otherwise [filters, channels]. */
    factors (*factors_of)(const struct product *p, int32_t index);
} product;

/* Few enough channels for what is fetched ahead of each to stay in the cache. */
enum { CHANNELS_PACKED_TOGETHER = 48 };

/* Copies the lanes of `mask`, which lie `spacing` apart, for `count` channels. */
INLINE void pack_run(const float *from, int64_t step, int32_t count, vi mask, uint8_t *to,
                     int32_t spacing, bool is_first) {
    for (int32_t i = 0; i < count; i++, to += VECTOR_BYTES) {
        const float *run = from + i * step;
        vf values = (vf)vi_load(run);
        __builtin_prefetch((const void *)((uintptr_t)run + 3 * VECTOR_BYTES));
        if (spacing == 2) {
            values = vf_evens(values, (vf)vi_load(run + LANES));
            __builtin_prefetch((const void *)((uintptr_t)run + 4 * VECTOR_BYTES));
        }
        vi_store(to, ((vi)values & mask) | (is_first ? (vi){0} : vi_load(to)));
    }
}

/* Copies one tap of `count` channels, for a vector whose pixels lie in `lines` of the output. A few
 * loads for each line cost less than gathering. */
INLINE void pack_tap(const planes *p, const tap_source *tap, int32_t lines, int64_t plane,
                     int32_t count, uint8_t *to) {
    enum { MOST_RUNS = LANES / 4 };
    const int64_t step = p->channel_step;
    const int32_t spacing = tap->spacing ? tap->spacing : p->window.width.stride;
    const int32_t run_count = tap->spacing ? 1 : lines;
    const int64_t jump =
        (int64_t)p->window.height.stride * p->from.width - (int64_t)p->to.width * spacing;
    const int64_t first = plane + tap->first;
    const int64_t last = first + (run_count - 1) * jump;
    if (run_count > MOST_RUNS || spacing > 2 || p->pixel_step != 1 || first < 0 || last < 0 ||
        (first > last ? first : last) + (count - 1) * step + spacing * LANES > p->count) {
        for (int32_t i = 0; i < count; i++, to += VECTOR_BYTES) {
            vi_store(to, (vi)load_tap(p, tap, plane + i * step));
        }
    } else if (run_count == 1 && spacing == 1) {
        pack_run(p->data + first, step, count, tap->inside, to, 1, true);
    } else {
        for (int32_t run = 0; run < run_count; run++) {
            const vi in_line = (vu)tap->y == (uint32_t)tap->y[0] +
                                                 (uint32_t)run * (uint32_t)p->window.height.stride;
            const vi mask = run_count == 1 ? tap->inside : tap->inside & in_line;
            pack_run(p->data + first + run * jump, step, count, mask, to, spacing, run == 0);
        }
    }
}

/* Writes [vectors, taps, channels]. */
TARGET static void pack_block(const planes *source, int64_t first_plane, int32_t channels,
                              stretch vectors, uint8_t *block) {
    const planes p = *source;
    const size_t tap_bytes = (size_t)channels * VECTOR_BYTES;
    for (int32_t first = 0; first < channels; first += CHANNELS_PACKED_TOGETHER) {
        const int32_t count = least(channels - first, CHANNELS_PACKED_TOGETHER);
        const int64_t plane = first_plane + (int64_t)first * p.channel_step;
        size_t at = (size_t)first * VECTOR_BYTES;
        for (int32_t vector = vectors.first; vector < vectors.end; vector++) {
            const corners corner = corners_of(&p, vector * LANES);
            const int32_t lines = (vector * LANES % p.to.width + LANES - 1) / p.to.width + 1;
            for (int32_t row = 0; row < p.window.height.size; row++) {
                for (int32_t column = 0; column < p.window.width.size; column++, at += tap_bytes) {
                    const tap_source tap = tap_of(&p, &corner, row, column);
                    pack_tap(&p, &tap, lines, plane, count, block + at);
                }
            }
        }
    }
}

static inline float bias_of(const factors *f, int32_t filter) {
    return f->bias ? f->bias[filter] : 0.0f;
}

/* The first block of channels starts from the bias, and the others add to what it left. */
INLINE void store_sums(const product *p, const factors *f, const tile *t, const tile_sums *sums,
                       int32_t filter, int32_t pixel, bool is_first) {
    const int32_t pixels = p->pixels;
    const int32_t columns = t->column_count;
    const bool is_whole = columns == TILE_VECTORS && pixels - pixel >= TILE_VECTORS * LANES;
    for (int32_t r = 0; r < t->row_count; r++) {
        float *to = f->output + (filter + r) * pixels + pixel;
        const vf bias = vf_splat(bias_of(f, filter + r));
        if (is_whole) {
            UNROLLED for (int c = 0; c < TILE_VECTORS; c++) {
                const vf start = is_first ? bias : vf_load_part(to + c * LANES, LANES);
                vf_store_part(to + c * LANES, start + (vf)sums->at[c][r], LANES);
            }
            continue;
        }
        for (int32_t c = 0; c < columns; c++) {
            const int32_t count = pixels - pixel - c * LANES;
            const vf start = is_first ? bias : vf_load_part(to + c * LANES, count);
            vf_store_part(to + c * LANES, start + (vf)sums->at[c][r], count);
        }
    }
}

/* A last vector with this few pixels, such as the 49th of 7 by 7, is done a pixel at a time. */
enum {
    MOST_STRAYS = LANES / 4,
    LEAST_STRAY_DEPTH = 4 * LANES,
    MOST_STRAY_DEPTH = 2 * NS_VECTOR_BLOCK_DEPTH
};

typedef struct {
    int32_t count;
    float lines[MOST_STRAYS][MOST_STRAY_DEPTH];
} strays;

/* Copies them out of the block's last vector, if that is the last of all. */
static void find_strays(const product *p, stretch vectors, int32_t depth, const uint8_t *block,
                        strays *found) {
    const int32_t count = p->pixels - (vectors.end - 1) * LANES;
    const bool worth_it =
        count <= MOST_STRAYS && depth >= LEAST_STRAY_DEPTH && depth <= MOST_STRAY_DEPTH;
    const float *last =
        (const float *)(const void *)block + (vectors.end - 1 - vectors.first) * depth * LANES;
    found->count = worth_it ? count : 0;
    for (int32_t pixel = 0; pixel < found->count; pixel++) {
        for (int32_t k = 0; k < depth; k++) {
            found->lines[pixel][k] = last[k * LANES + pixel];
        }
    }
}

INLINE void multiply_strays(const product *p, const factors *f, const tile *t, const strays *found,
                            int32_t filter, bool is_first) {
    for (int32_t pixel = 0; pixel < found->count; pixel++) {
        float sums[TILE_ROWS];
        multiply_by_line(t, found->lines[pixel], sums);
        for (int32_t r = 0; r < t->row_count; r++) {
            float *to = f->output + (filter + r + 1) * p->pixels - found->count + pixel;
            *to = (is_first ? bias_of(f, filter + r) : *to) + sums[r];
        }
    }
}

TARGET static void multiply_block(const product *p, const factors *f, stretch channels,
                                  stretch filters, stretch vectors, const uint8_t *block) {
    static const int32_t whole_row = 0;
    const int32_t depth = (channels.end - channels.first) * p->taps;
    const int32_t row_step = p->weights_in_blocks ? depth : p->channels;
    const float *weights =
        f->weights + channels.first * (p->weights_in_blocks ? p->filters * p->taps : 1);
    strays found;
    find_strays(p, vectors, depth, block, &found);
    vectors.end -= found.count > 0;
    const int32_t tiles = pieces(vectors.end - vectors.first, TILE_VECTORS);
    const uint8_t *rows[TILE_ROWS];
    tile t = {.rows = rows,
              .segments = &whole_row,
              .segment_count = 1,
              .words = depth,
              .column_bytes = (size_t)depth * VECTOR_BYTES,
              .ahead_step = tiles > 0 ? (uintptr_t)pieces(4 * TILE_ROWS, tiles) : 0};
    for (int32_t filter = filters.first; filter < filters.end; filter += TILE_ROWS) {
        t.row_count = least(filters.end - filter, TILE_ROWS);
        for (int32_t r = 0; r < TILE_ROWS; r++) {
            rows[r] = (const uint8_t *)(weights + (filter + least(r, t.row_count - 1)) * row_step);
        }
        /* The next filters' weights arrive from memory while these are at work. */
        t.ahead = (uintptr_t)rows[TILE_ROWS - 1] + 4 * (uintptr_t)row_step;
        for (int32_t vector = vectors.first; vector < vectors.end; vector += t.column_count) {
            tile_sums sums;
            t.columns = block + (size_t)(vector - vectors.first) * t.column_bytes;
            t.column_count = tile_columns(vectors.end - vector);
            multiply_f32(&t, &sums);
            store_sums(p, f, &t, &sums, filter, vector * LANES, channels.first == 0);
            t.ahead += t.ahead_step * (uintptr_t)depth;
        }
        multiply_strays(p, f, &t, &found, filter, channels.first == 0);
    }
}

static int64_t column_bytes_of(const product *p) {
    return (int64_t)p->block_channels * p->taps * VECTOR_BYTES;
}

/* The pieces that threads take are blocks of pixels or, within each block in turn, filters. */
typedef struct {
    const product *p;
    handout pieces;
    int32_t room; /* The size of each thread's scratch, in vectors of pixels. */
    int32_t step; /* Vectors in a block. */
    int32_t blocks;
    /* Only where a block's filters are the pieces. */
    int32_t block;
    int32_t first_channel;
} division;

enum { PIECES_PER_THREAD = 4 };

/* Packs a block, and multiplies it by every filter or, if it is shared, by those still left. */
static void do_block(division *d, uint32_t taker, int32_t block, int32_t first, bool is_shared) {
    const product *p = d->p;
    uint8_t *packed = (uint8_t *)p->call->scratch + (int64_t)taker * d->room * column_bytes_of(p);
    const factors f = p->factors_of(p, block / d->blocks);
    const int32_t vector = block % d->blocks * d->step;
    const stretch vectors = {vector, least(vector + d->step, pieces(p->pixels, LANES))};
    const stretch channels = {first, least(first + p->block_channels, p->channels)};
    pack_block(&p->input, f.first_plane + (int64_t)first * p->input.channel_step,
               channels.end - first, vectors, packed);
    if (!is_shared) {
        multiply_block(p, &f, channels, (stretch){0, p->filters}, vectors, packed);
        return;
    }
    const uint32_t count = 2 * PIECES_PER_THREAD * d->pieces.takers;
    for (int32_t piece; (piece = take_piece(&d->pieces, (int32_t)count, taker)) >= 0;) {
        const stretch filters = share_of(p->filters, TILE_ROWS, (uint32_t)piece, count);
        multiply_block(p, &f, channels, filters, vectors, packed);
    }
}

static void take_blocks(void *context, uint32_t index, uint32_t count) {
    division *d = context;
    (void)count;
    if (index >= d->pieces.takers) {
        return;
    }
    for (int32_t block; (block = take_piece(&d->pieces, d->p->count * d->blocks, index)) >= 0;) {
        for (int32_t first = 0; first < d->p->channels; first += d->p->block_channels) {
            do_block(d, index, block, first, false);
        }
    }
}

static void take_filters(void *context, uint32_t index, uint32_t count) {
    division *d = context;
    (void)count;
    if (index < d->pieces.takers) {
        do_block(d, index, d->block, d->first_channel, true);
    }
}

static ns_status run_product(const product *p) {
    const int64_t operations = (int64_t)p->count * p->filters * p->pixels * p->channels * p->taps;
    const uint32_t columns = p->call->scratch_bytes / (uint32_t)column_bytes_of(p);
    const uint32_t threads = operations / LANES < LEAST_SHARED_WORK ? 1 : ns_thread_count(p->call);
    const int32_t takers = least(least((int32_t)threads, (int32_t)columns), MOST_TAKERS);
    division d = {
        .p = p, .pieces = {.takers = (uint32_t)takers}, .room = (int32_t)columns / takers};

    /* Each thread packs a shared block for itself, so blocks are shared only if there are many
     * filters. */
    const int32_t wanted = takers == 1 ? 1 : PIECES_PER_THREAD * takers;
    const int32_t vectors = pieces(p->pixels, LANES);
    int32_t blocks = pieces(vectors, d.room);
    const bool by_filters = p->filters > p->pixels && p->count < wanted;
    if (!by_filters && (int64_t)blocks * p->count < wanted) {
        blocks = pieces(wanted, p->count);
    }
    d.step = least(pieces(pieces(vectors, blocks), TILE_VECTORS) * TILE_VECTORS, d.room);
    d.blocks = pieces(vectors, d.step);

    if (takers == 1) {
        take_blocks(&d, 0, 1);
    } else if (!by_filters) {
        ns_parallel(p->call, take_blocks, &d);
    } else {
        for (d.block = 0; d.block < p->count * d.blocks; d.block++) {
            for (d.first_channel = 0; d.first_channel < p->channels;
                 d.first_channel += p->block_channels) {
                memset(d.pieces.taken, 0, sizeof d.pieces.taken);
                ns_parallel(p->call, take_filters, &d);
            }
        }
    }
    return NS_OK;
}

static factors conv_factors(const product *p, int32_t index) {
    const ns_vector_planar_params *params = p->call->params;
    const ns_weighted operands = ns_weighted_operands(p->call);
    const int32_t filter = index % params->groups * p->filters;
    const float *bias = operands.bias.data;
    return (factors){(int64_t)index * p->channels * p->input.channel_step,
                     (const float *)operands.weights.data + filter * p->channels * p->taps,
                     bias ? bias + filter : NULL,
                     (float *)operands.output.data + index * p->filters * p->pixels};
}

static product conv_product(const ns_call *call) {
    const ns_vector_planar_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    const ns_nhwc from = ns_sizes_of_nchw(&operands.input);
    const ns_nhwc to = ns_sizes_of_nchw(&operands.output);
    return (product){.call = call,
                     .input = planes_of(&operands.input, &params->window, from, to),
                     .count = from.batches * params->groups,
                     .filters = to.channels / params->groups,
                     .channels = from.channels / params->groups,
                     .taps = params->window.height.size * params->window.width.size,
                     .pixels = to.height * to.width,
                     .block_channels = params->block_channels,
                     .weights_in_blocks = true,
                     .factors_of = conv_factors};
}

static bool check_conv_nchw_f32(const ns_call *call) {
    const ns_vector_planar_params *params = call->params;
    const ns_weighted operands = ns_weighted_operands(call);
    if (!cpu_has_instructions() ||
        !ns_has_signature(call, NS_WEIGHTED_FLOAT_INPUTS, 1, sizeof *params) ||
        !ns_nchw_window_is_valid(&params->window, &operands.input, &operands.output) ||
        params->groups < 1 || operands.input.shape[1] % params->groups != 0 ||
        operands.output.shape[1] % params->groups != 0) {
        return false;
    }
    const int32_t channels = operands.input.shape[1] / params->groups;
    const int32_t filters = operands.output.shape[1];
    const int64_t taps = capped_product(params->window.height.size, params->window.width.size);
    if (operands.weights.dtype != NS_DTYPE_FLOAT32 ||
        operands.weights.count != capped_product(taps, capped_product(channels, filters)) ||
        params->block_channels < 1 || params->block_channels > channels) {
        return false;
    }
    const product p = conv_product(call);
    return ns_bias_is_valid(&operands.bias, NS_DTYPE_FLOAT32, filters) &&
           column_bytes_of(&p) <= call->scratch_bytes;
}

static ns_status run_conv_nchw_f32(const ns_call *call) {
    product p = conv_product(call);
    return run_product(&p);
}

/* The second factor is read as an image of one row, with a channel for each step of the depth. */
static factors matmul_factors(const product *p, int32_t index) {
    const ns_matmul_params *params = p->call->params;
    const float *a = ns_input(p->call, 0).data;
    return (factors){ns_walk_offset(&params->b_batches, (uint32_t)index),
                     a + ns_walk_offset(&params->a_batches, (uint32_t)index), NULL,
                     (float *)ns_output(p->call, 0).data + index * p->filters * p->pixels};
}

static product matmul_product(const ns_call *call) {
    const ns_matmul_params *params = call->params;
    const ns_tensor b = ns_input(call, 1);
    const int32_t depth = (int32_t)params->depth;
    const int32_t columns = (int32_t)params->columns;
    const ns_window one_tap = {{1, 1, 1, 0}, {1, 1, 1, 0}};
    const ns_nhwc row = {1, 1, columns, depth};
    product p = {.call = call,
                 .input = planes_of(&b, &one_tap, row, row),
                 .count = (int32_t)(ns_output(call, 0).count / params->rows) / columns,
                 .filters = (int32_t)params->rows,
                 .channels = depth,
                 .taps = 1,
                 .pixels = columns,
                 .block_channels = least(depth, NS_VECTOR_BLOCK_DEPTH),
                 .factors_of = matmul_factors};
    if (params->transpose_b) {
        p.input.channel_step = 1;
        p.input.pixel_step = depth;
    }
    return p;
}

static bool check_matmul_f32(const ns_call *call) {
    const ns_matmul_params *params = call->params;
    if (!runs_here(call, &ns_kernel_reference_matmul_f32) || params->transpose_a) {
        return false;
    }
    const product p = matmul_product(call);
    return column_bytes_of(&p) <= call->scratch_bytes;
}

static ns_status run_matmul_f32(const ns_call *call) {
    product p = matmul_product(call);
    return run_product(&p);
}

#endif
