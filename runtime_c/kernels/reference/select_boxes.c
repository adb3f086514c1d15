/* Non-maximum suppression. */
#include <math.h>

#include "params/select_boxes.h"
#include "reference/checks.h"
#include "reference/ranking.h"

enum { BOXES, SCORES, MOST_OVERLAP, LEAST_SCORE, INPUTS };
enum { ROW_LENGTH = 3 };

typedef struct {
    float low;
    float high;
} span;

static span span_of(const float *box, uint32_t axis, bool centered) {
    const float a = box[axis];
    const float b = box[axis + 2];
    return centered ? (span){a - b / 2, a + b / 2} : (span){fminf(a, b), fmaxf(a, b)};
}

/* The intersection over the union. */
static float overlap(const float *first, const float *second, bool centered) {
    float first_area = 1;
    float second_area = 1;
    float shared = 1;
    for (uint32_t axis = 0; axis < 2; axis++) {
        const span a = span_of(first, axis, centered);
        const span b = span_of(second, axis, centered);
        first_area *= a.high - a.low;
        second_area *= b.high - b.low;
        shared *= fmaxf(fminf(a.high, b.high) - fmaxf(a.low, b.low), 0);
    }
    return shared > 0 ? shared / (first_area + second_area - shared) : 0;
}

static bool is_threshold(ns_tensor tensor) {
    return tensor.dtype == NS_DTYPE_NONE || (tensor.dtype == NS_DTYPE_FLOAT32 && tensor.count == 1);
}

static bool check_select_boxes(const ns_call *call) {
    const ns_tensor boxes = ns_input(call, BOXES);
    const ns_tensor scores = ns_input(call, SCORES);
    const ns_tensor output = ns_output(call, 0);
    return ns_has_signature(call, INPUTS, 1, sizeof(ns_select_boxes_params)) &&
           ns_is_filled(&boxes, NS_DTYPE_FLOAT32, 3) &&
           ns_is_filled(&scores, NS_DTYPE_FLOAT32, 3) && boxes.shape[0] == scores.shape[0] &&
           boxes.shape[1] == scores.shape[2] && boxes.shape[2] == 4 &&
           is_threshold(ns_input(call, MOST_OVERLAP)) &&
           is_threshold(ns_input(call, LEAST_SCORE)) && output.dtype == NS_DTYPE_INT64 &&
           call->scratch_bytes / sizeof(uint32_t) >= (uint32_t)boxes.shape[1];
}

/* Writes the box of each of up to `room` rows, and returns how many it chose. */
static uint32_t select_in_class(const ns_call *call, const float *boxes, ns_ranking ranking,
                                int64_t *rows, uint32_t room) {
    const bool centered = ((const ns_select_boxes_params *)call->params)->centered != 0;
    const float *most_overlap = ns_input(call, MOST_OVERLAP).data;
    const float *least_score = ns_input(call, LEAST_SCORE).data;
    const float *scores = ranking.row;
    uint32_t count = 0;
    ns_ranking_start(&ranking);
    while (ranking.left > 0 && count < room) {
        const uint32_t box = ns_ranking_next(&ranking);
        bool keeps = !least_score || scores[box] > *least_score;
        for (uint32_t i = 0; keeps && i < count; i++) {
            const float *kept = boxes + 4 * rows[i * ROW_LENGTH + 2];
            keeps = overlap(boxes + 4 * box, kept, centered) <= (most_overlap ? *most_overlap : 0);
        }
        if (keeps) {
            rows[count++ * ROW_LENGTH + 2] = box;
        }
    }
    return count;
}

static ns_status run_select_boxes(const ns_call *call) {
    const ns_tensor scores = ns_input(call, SCORES);
    const ns_tensor output = ns_output(call, 0);
    const float *boxes = ns_input(call, BOXES).data;
    const uint32_t classes = (uint32_t)scores.shape[1];
    const uint32_t length = (uint32_t)scores.shape[2];
    const uint32_t lists = scores.count / length;
    int64_t *y = output.data;
    uint32_t written = 0;
    for (uint32_t list = 0; list < lists; list++) {
        const float *row = (const float *)scores.data + list * length;
        const ns_ranking ranking = {row, NS_DTYPE_FLOAT32, 1, true, call->scratch, length};
        const uint32_t count = select_in_class(call, boxes + list / classes * length * 4, ranking,
                                               y + written, output.count / ROW_LENGTH / lists);
        for (uint32_t i = 0; i < count; i++, written += ROW_LENGTH) {
            y[written] = list / classes;
            y[written + 1] = list % classes;
        }
    }
    if (written < output.count && ((const ns_select_boxes_params *)call->params)->must_fill) {
        return ns_fail(call, "it selects fewer boxes than its bound, and later nodes would take "
                             "the spare rows for boxes: end the model at this node");
    }
    while (written < output.count) {
        y[written++] = -1;
    }
    return NS_OK;
}

NS_KERNEL(reference, select_boxes, check_select_boxes, run_select_boxes);
