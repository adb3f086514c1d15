/* The last step of a detector, as TFLite does it: decoding boxes, and dropping those that overlap.
 */
#include <math.h>

#include "params/detection.h"
#include "reference/checks.h"
#include "reference/floating_point.h"
#include "reference/ranking.h"

typedef struct {
    float y1, x1, y2, x2;
} box;

typedef struct {
    box corners;
    uint32_t index;
} choice;

typedef struct {
    box (*box_at)(const ns_call *call, uint32_t index);
    uint32_t boxes;
    float least_score;
    float most_overlap;
    bool strict; /* Whether a box that is exactly at either limit is dropped. */
} contest;

/* The scratch holds a score for each box, the ranking's heap, and then the choices. */
static choice *choices_of(const ns_call *call, uint32_t boxes) {
    return (choice *)((uint32_t *)call->scratch + 2 * boxes);
}

static bool has_scratch(const ns_call *call, uint32_t boxes, uint32_t choices) {
    return call->scratch_bytes >= (uint64_t)boxes * NS_DETECTION_BYTES_PER_BOX +
                                      (uint64_t)choices * NS_DETECTION_BYTES_PER_CHOICE;
}

static float lesser(float a, float b) {
    return b < a ? b : a;
}

static float greater(float a, float b) {
    return a < b ? b : a;
}

/* Intersection over union. */
static float overlap(const box *a, const box *b) {
    const float area_a = (a->y2 - a->y1) * (a->x2 - a->x1);
    const float area_b = (b->y2 - b->y1) * (b->x2 - b->x1);
    if (area_a <= 0 || area_b <= 0) {
        return 0;
    }
    const float shared = greater(lesser(a->y2, b->y2) - greater(a->y1, b->y1), 0) *
                         greater(lesser(a->x2, b->x2) - greater(a->x1, b->x1), 0);
    return shared / (area_a + area_b - shared);
}

/* Chooses by the scores in the scratch, the best first. Returns how many. */
static uint32_t choose(const ns_call *call, const contest *rules, uint32_t limit) {
    const float *scores = call->scratch;
    choice *choices = choices_of(call, rules->boxes);
    uint32_t *heap = (uint32_t *)call->scratch + rules->boxes;
    ns_ranking ranking = {scores, NS_DTYPE_FLOAT32, 1, true, heap, rules->boxes};
    uint32_t count = 0;
    ns_ranking_start(&ranking);
    while (ranking.left > 0 && count < limit) {
        const uint32_t index = ns_ranking_next(&ranking);
        const float score = scores[index];
        if (ns_is_nan(score)) {
            continue;
        }
        if (rules->strict ? score <= rules->least_score : score < rules->least_score) {
            break;
        }
        const choice candidate = {rules->box_at(call, index), index};
        bool dropped = false;
        for (uint32_t i = 0; i < count && !dropped; i++) {
            const float share = overlap(&choices[i].corners, &candidate.corners);
            dropped = rules->strict ? share >= rules->most_overlap : share > rules->most_overlap;
        }
        if (!dropped) {
            choices[count++] = candidate;
        }
    }
    return count;
}

static bool has_count(const ns_tensor tensor, ns_dtype dtype, uint64_t count) {
    return tensor.dtype == dtype && tensor.count == count;
}

static void clear_outputs(const ns_call *call) {
    for (uint32_t i = 0; i < call->output_count; i++) {
        const ns_tensor output = ns_output(call, i);
        memset(output.data, 0, output.bytes);
    }
}

/* In doubles, as in TFLite: a last bit can decide whether two boxes overlap too much. */
static box decoded_box(const ns_call *call, uint32_t index) {
    const float *scales = ((const ns_detect_params *)call->params)->scales;
    const ns_tensor offsets = ns_input(call, 0);
    const float *offset = (const float *)offsets.data + index * (uint32_t)offsets.shape[2];
    const float *anchor = (const float *)ns_input(call, 2).data + index * 4;
    float centre[2];
    float half[2];
    for (uint32_t axis = 0; axis < 2; axis++) {
        const double size = (double)anchor[2 + axis];
        const double shift = (double)offset[axis] / (double)scales[axis];
        const double growth = exp((double)offset[2 + axis] / (double)scales[2 + axis]);
        centre[axis] = (float)(shift * size + (double)anchor[axis]);
        half[axis] = (float)(0.5 * growth * size);
    }
    return (box){centre[0] - half[0], centre[1] - half[1], centre[0] + half[0],
                 centre[1] + half[1]};
}

static const float *class_scores(const ns_call *call, uint32_t index) {
    const ns_tensor scores = ns_input(call, 1);
    const uint32_t classes = ((const ns_detect_params *)call->params)->classes;
    return (const float *)scores.data + (index + 1) * (uint32_t)scores.shape[2] - classes;
}

static void write_detection(const ns_call *call, uint32_t place, const choice *chosen,
                            uint32_t label) {
    ((box *)ns_output(call, 0).data)[place] = chosen->corners;
    ((float *)ns_output(call, 1).data)[place] = (float)label;
    ((float *)ns_output(call, 2).data)[place] = class_scores(call, chosen->index)[label];
}

static bool ranks_before(const float *scores, uint32_t a, uint32_t b) {
    return scores[a] > scores[b] || (scores[a] == scores[b] && a < b);
}

/* The class that ranks next after `previous`, or the best one if that is `classes`. */
static uint32_t next_class(const float *scores, uint32_t classes, uint32_t previous) {
    uint32_t best = classes;
    for (uint32_t label = 0; label < classes; label++) {
        if ((previous == classes || ranks_before(scores, previous, label)) &&
            (best == classes || ranks_before(scores, label, best))) {
            best = label;
        }
    }
    return best < classes ? best : previous; /* NaNs have no rank. */
}

static uint32_t detect_by_best_class(const ns_call *call, const contest *rules) {
    const ns_detect_params *params = call->params;
    const uint32_t classes = params->classes;
    for (uint32_t i = 0; i < rules->boxes; i++) {
        const float *scores = class_scores(call, i);
        ((float *)call->scratch)[i] = scores[next_class(scores, classes, classes)];
    }
    const uint32_t count = choose(call, rules, params->detections);
    for (uint32_t i = 0; i < count; i++) {
        const choice *chosen = choices_of(call, rules->boxes) + i;
        uint32_t label = classes;
        for (uint32_t k = 0; k < params->classes_per_detection && k < classes; k++) {
            label = next_class(class_scores(call, chosen->index), classes, label);
            write_detection(call, i * params->classes_per_detection + k, chosen, label);
        }
    }
    return count;
}

/* Each class has a contest of its own, whose winners are sorted into the outputs. */
static uint32_t detect_by_class(const ns_call *call, const contest *rules) {
    const ns_detect_params *params = call->params;
    box *boxes = ns_output(call, 0).data;
    float *labels = ns_output(call, 1).data;
    float *best = ns_output(call, 2).data;
    float *scores = call->scratch;
    uint32_t total = 0;
    for (uint32_t label = 0; label < params->classes; label++) {
        for (uint32_t i = 0; i < rules->boxes; i++) {
            scores[i] = class_scores(call, i)[label];
        }
        const uint32_t count = choose(call, rules, params->detections_per_class);
        for (uint32_t i = 0; i < count; i++) {
            const choice *chosen = choices_of(call, rules->boxes) + i;
            uint32_t place = total;
            for (; place > 0 && best[place - 1] < scores[chosen->index]; place--) {
                if (place < params->detections) {
                    boxes[place] = boxes[place - 1];
                    labels[place] = labels[place - 1];
                    best[place] = best[place - 1];
                }
            }
            if (place < params->detections) {
                write_detection(call, place, chosen, label);
                total += total < params->detections;
            }
        }
    }
    return total;
}

static bool check_detect(const ns_call *call) {
    const ns_detect_params *params = call->params;
    const ns_tensor offsets = ns_input(call, 0);
    const ns_tensor scores = ns_input(call, 1);
    if (!ns_has_signature(call, 3, 4, sizeof *params) ||
        !ns_is_filled(&offsets, NS_DTYPE_FLOAT32, 3) ||
        !ns_is_filled(&scores, NS_DTYPE_FLOAT32, 3)) {
        return false;
    }
    const uint32_t boxes = (uint32_t)offsets.shape[1];
    const uint64_t places = (uint64_t)params->detections * params->classes_per_detection;
    return offsets.shape[2] >= 4 && scores.shape[1] == offsets.shape[1] && places > 0 &&
           params->classes > 0 && params->classes <= (uint32_t)scores.shape[2] &&
           params->detections_per_class <= params->detections &&
           has_count(ns_input(call, 2), NS_DTYPE_FLOAT32, 4 * (uint64_t)boxes) &&
           has_count(ns_output(call, 1), NS_DTYPE_FLOAT32, places) &&
           has_count(ns_output(call, 2), NS_DTYPE_FLOAT32, places) &&
           has_count(ns_output(call, 0), NS_DTYPE_FLOAT32, 4 * places) &&
           has_count(ns_output(call, 3), NS_DTYPE_FLOAT32, 1) &&
           has_scratch(call, boxes, params->detections);
}

static ns_status run_detect(const ns_call *call) {
    const ns_detect_params *params = call->params;
    const contest rules = {decoded_box, (uint32_t)ns_input(call, 0).shape[1], params->least_score,
                           params->most_overlap, false};
    clear_outputs(call);
    const uint32_t count = params->detections_per_class ? detect_by_class(call, &rules)
                                                        : detect_by_best_class(call, &rules);
    *(float *)ns_output(call, 3).data = (float)count;
    return NS_OK;
}

NS_KERNEL(reference, detect, check_detect, run_detect);

/* Either pair of opposite corners may be given. */
static box given_box(const ns_call *call, uint32_t index) {
    const box b = ((const box *)ns_input(call, 0).data)[index];
    return (box){lesser(b.y1, b.y2), lesser(b.x1, b.x2), greater(b.y1, b.y2), greater(b.x1, b.x2)};
}

static bool choice_is_valid(const ns_call *call, uint32_t inputs) {
    const bool gives_scores = call->output_count == 3;
    const ns_tensor scores = ns_input(call, 1);
    const ns_tensor indices = ns_output(call, 0);
    return ns_has_signature(call, inputs, gives_scores ? 3 : 2, 0) &&
           ns_is_filled(&scores, NS_DTYPE_FLOAT32, 1) &&
           ns_is_filled(&indices, NS_DTYPE_INT32, 1) &&
           has_count(ns_input(call, 0), NS_DTYPE_FLOAT32, 4 * (uint64_t)scores.count) &&
           has_count(ns_input(call, 2), NS_DTYPE_FLOAT32, 1) &&
           has_count(ns_input(call, 3), NS_DTYPE_FLOAT32, 1) &&
           (!gives_scores || has_count(ns_output(call, 1), NS_DTYPE_FLOAT32, indices.count)) &&
           has_count(ns_output(call, call->output_count - 1), NS_DTYPE_INT32, 1);
}

static bool check_choose_boxes(const ns_call *call) {
    return choice_is_valid(call, 4) &&
           has_scratch(call, ns_input(call, 1).count, ns_output(call, 0).count);
}

static ns_status run_choose_boxes(const ns_call *call) {
    const ns_tensor scores = ns_input(call, 1);
    const ns_tensor indices = ns_output(call, 0);
    const contest rules = {given_box, scores.count, *(const float *)ns_input(call, 3).data,
                           *(const float *)ns_input(call, 2).data, true};
    memcpy(call->scratch, scores.data, scores.bytes);
    clear_outputs(call);
    const uint32_t count = choose(call, &rules, indices.count);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t index = choices_of(call, rules.boxes)[i].index;
        ((int32_t *)indices.data)[i] = (int32_t)index;
        if (call->output_count == 3) {
            ((float *)ns_output(call, 1).data)[i] = ((const float *)scores.data)[index];
        }
    }
    *(int32_t *)ns_output(call, call->output_count - 1).data = (int32_t)count;
    return NS_OK;
}

NS_KERNEL(reference, choose_boxes, check_choose_boxes, run_choose_boxes);

static bool check_choose_softly(const ns_call *call) {
    return call->output_count == 3 && choice_is_valid(call, 5) &&
           has_count(ns_input(call, 4), NS_DTYPE_FLOAT32, 1) &&
           ns_input(call, 1).count <= call->scratch_bytes / NS_SOFT_BYTES_PER_BOX;
}

/* The score that is left after meeting the choices from `first` to before `end`, or NaN if one of
 * them drops the box. */
static float lowered(const ns_call *call, uint32_t index, float score, uint32_t first,
                     uint32_t end) {
    const uint32_t *chosen = ns_output(call, 0).data;
    const float most_overlap = *(const float *)ns_input(call, 2).data;
    const float sigma = *(const float *)ns_input(call, 4).data;
    const box candidate = given_box(call, index);
    for (uint32_t i = end; i > first; i--) {
        const box other = given_box(call, chosen[i - 1]);
        const float share = overlap(&candidate, &other);
        if (share >= most_overlap) {
            return NAN;
        }
        score *= sigma > 0 ? expf(-0.5f / sigma * share * share) : 1.0f;
    }
    return score;
}

/* A box meets the newer choices only when it is the best. It is chosen if it keeps its score. */
static ns_status run_choose_softly(const ns_call *call) {
    const ns_tensor given = ns_input(call, 1);
    const ns_tensor indices = ns_output(call, 0);
    const float least_score = *(const float *)ns_input(call, 3).data;
    float *scores = call->scratch;
    uint32_t *choices_met = (uint32_t *)call->scratch + given.count;
    ns_ranking ranking = {scores, NS_DTYPE_FLOAT32,          1,
                          true,   choices_met + given.count, given.count};
    uint32_t count = 0;
    if (*(const float *)ns_input(call, 4).data < 0) {
        return ns_fail(call, "its sigma is negative");
    }
    memcpy(scores, given.data, given.bytes);
    memset(choices_met, 0, given.count * sizeof *choices_met);
    clear_outputs(call);
    ns_ranking_start(&ranking);
    while (ranking.left > 0 && count < indices.count) {
        const uint32_t best = ranking.heap[0];
        const float before = scores[best];
        scores[best] = lowered(call, best, before, choices_met[best], count);
        choices_met[best] = count;
        if (ns_is_nan(scores[best]) || before <= least_score) {
            ns_ranking_next(&ranking);
        } else if (scores[best] != before) {
            ns_ranking_revise(&ranking);
        } else {
            ((float *)ns_output(call, 1).data)[count] = before;
            ((uint32_t *)indices.data)[count++] = ns_ranking_next(&ranking);
        }
    }
    *(int32_t *)ns_output(call, 2).data = (int32_t)count;
    return NS_OK;
}

NS_KERNEL(reference, choose_boxes_softly, check_choose_softly, run_choose_softly);
