/* Computes a tensor's statistics in place, and stops a pass when they trip a watchpoint. */
#include <string.h>

#include "../core/internal.h"
#include "nodestep/agent.h"
#include "nodestep/inspect.h"

static const struct {
    double lowest, highest;
} limits[] = {
    [NS_DTYPE_INT8] = {INT8_MIN, INT8_MAX},
    [NS_DTYPE_UINT8] = {0, UINT8_MAX},
    [NS_DTYPE_INT16] = {INT16_MIN, INT16_MAX},
    [NS_DTYPE_UINT16] = {0, UINT16_MAX},
    [NS_DTYPE_INT32] = {INT32_MIN, INT32_MAX},
    [NS_DTYPE_UINT32] = {0, UINT32_MAX},
    [NS_DTYPE_INT64] = {(double)INT64_MIN, (double)INT64_MAX},
    [NS_DTYPE_UINT64] = {0, (double)UINT64_MAX},
};

/* The sums are of differences from the first value, so that a large mean does not cost the variance
 * its precision. */
typedef struct {
    uint32_t count;
    double first, sum, squares;
} moments;

typedef enum { FINITE, NOT_A_NUMBER, PLUS_INFINITY, MINUS_INFINITY } value_kind;

static value_kind kind_of_bits(uint64_t bits, uint64_t sign, uint64_t infinity) {
    const uint64_t magnitude = bits & (sign - 1);
    if (magnitude != infinity) {
        return magnitude < infinity ? FINITE : NOT_A_NUMBER;
    }
    return bits & sign ? MINUS_INFINITY : PLUS_INFINITY;
}

/* This tests the bits, because -ffast-math lets the compiler assume that every float is finite. */
static value_kind kind_at(const ns_tensor *tensor, uint32_t index) {
    const uint8_t *data = tensor->data;
    uint32_t single;
    uint64_t twice;
    switch (tensor->dtype) {
    case NS_DTYPE_FLOAT16:
        return kind_of_bits(((const uint16_t *)tensor->data)[index], 0x8000u, 0x7C00u);
    case NS_DTYPE_FLOAT32:
        memcpy(&single, data + index * sizeof single, sizeof single);
        return kind_of_bits(single, 0x80000000u, 0x7F800000u);
    case NS_DTYPE_FLOAT64:
        memcpy(&twice, data + index * sizeof twice, sizeof twice);
        return kind_of_bits(twice, UINT64_C(1) << 63, UINT64_C(0x7FF) << 52);
    default:
        return FINITE;
    }
}

/* For a finite value. */
static double half_to_double(uint16_t half) {
    const uint32_t exponent = (half >> 10) & 31u, fraction = half & 1023u;
    const uint32_t steps = exponent ? fraction + 1024 : 2 * fraction;
    const double size = (double)steps * (double)(UINT32_C(1) << exponent) / 0x1p25;
    return half & 0x8000u ? -size : size;
}

static int32_t narrow_at(const ns_tensor *tensor, uint32_t index) {
    switch (tensor->dtype) {
    case NS_DTYPE_INT8:
        return ((const int8_t *)tensor->data)[index];
    case NS_DTYPE_INT16:
        return ((const int16_t *)tensor->data)[index];
    case NS_DTYPE_UINT16:
        return ((const uint16_t *)tensor->data)[index];
    default:
        return ((const uint8_t *)tensor->data)[index];
    }
}

static double wide_at(const ns_tensor *tensor, uint32_t index) {
    switch (tensor->dtype) {
    case NS_DTYPE_FLOAT16:
        return half_to_double(((const uint16_t *)tensor->data)[index]);
    case NS_DTYPE_FLOAT32:
        return (double)((const float *)tensor->data)[index];
    case NS_DTYPE_INT32:
        return ((const int32_t *)tensor->data)[index];
    case NS_DTYPE_UINT32:
        return ((const uint32_t *)tensor->data)[index];
    case NS_DTYPE_INT64:
        return (double)((const int64_t *)tensor->data)[index];
    case NS_DTYPE_UINT64:
        return (double)((const uint64_t *)tensor->data)[index];
    default:
        return ((const double *)tensor->data)[index];
    }
}

/* In integers, since a microcontroller does double arithmetic in software. */
static moments sum_narrow(const ns_tensor *tensor, int32_t zero, ns_statistics *found) {
    const int32_t lowest = (int32_t)limits[tensor->dtype].lowest;
    const int32_t highest = (int32_t)limits[tensor->dtype].highest;
    const int32_t first = narrow_at(tensor, 0);
    int32_t minimum = first, maximum = first;
    int64_t sum = 0, squares = 0;
    for (uint32_t i = 0; i < tensor->count; i++) {
        const int32_t value = narrow_at(tensor, i);
        minimum = value < minimum ? value : minimum;
        maximum = value > maximum ? value : maximum;
        sum += value - first;
        squares += (int64_t)(value - first) * (value - first);
        found->zeros += value == zero;
        found->saturated += value != zero && (value == lowest || value == highest);
    }
    found->minimum = minimum;
    found->maximum = maximum;
    return (moments){tensor->count, first, (double)sum, (double)squares};
}

static moments sum_wide(const ns_tensor *tensor, double zero, ns_statistics *found) {
    const double lowest = limits[tensor->dtype].lowest, highest = limits[tensor->dtype].highest;
    moments total = {0, 0, 0, 0};
    for (uint32_t i = 0; i < tensor->count; i++) {
        const value_kind kind = kind_at(tensor, i);
        if (kind != FINITE) {
            *(kind == NOT_A_NUMBER ? &found->nans : &found->infinities) += 1;
            continue;
        }
        const double value = wide_at(tensor, i);
        if (total.count++ == 0) {
            total.first = found->minimum = found->maximum = value;
        }
        found->minimum = value < found->minimum ? value : found->minimum;
        found->maximum = value > found->maximum ? value : found->maximum;
        total.sum += value - total.first;
        total.squares += (value - total.first) * (value - total.first);
        found->zeros += value == zero;
        found->saturated += value != zero && (value == lowest || value == highest);
    }
    return total;
}

/* Without one scale for the whole tensor, the stored values are the real ones. */
static double scale_of(ns_session *session, const ns_tensor *tensor, int32_t *zero_point) {
    const ns_quantization found = ns_quantization_of(&(ns_call){.session = session}, tensor);
    *zero_point = found.count == 1 ? found.zero_points[0] : 0;
    return found.count == 1 ? (double)found.scales[0] : 1;
}

void ns_get_statistics(ns_session *session, const ns_tensor *tensor, ns_statistics *statistics) {
    *statistics = (ns_statistics){.nans = 0};
    if (tensor->count == 0) {
        return;
    }
    int32_t zero;
    scale_of(session, tensor, &zero);
    const bool narrow = ns_dtype_bytes(tensor->dtype) <= 2 && tensor->dtype != NS_DTYPE_FLOAT16;
    const moments total =
        narrow ? sum_narrow(tensor, zero, statistics) : sum_wide(tensor, zero, statistics);
    if (limits[tensor->dtype].highest == 0) {
        statistics->saturated = 0;
    }
    if (total.count != 0) {
        const double offset = total.sum / total.count;
        const double variance = total.squares / total.count - offset * offset;
        statistics->mean = total.first + offset;
        statistics->variance = variance < 0 ? 0 : variance;
    }
}

static bool is_outside(const ns_watchpoint *point, double value) {
    return value < point->minimum || value > point->maximum;
}

static value_kind kind_of_bound(double bound) {
    return kind_at(&(ns_tensor){.data = &bound, .dtype = NS_DTYPE_FLOAT64}, 0);
}

static bool leaves_range(ns_session *session, const ns_watchpoint *point, const ns_tensor *tensor,
                         const ns_statistics *found) {
    for (uint32_t i = 0; found->infinities != 0 && i < tensor->count; i++) {
        const value_kind kind = kind_at(tensor, i);
        if ((kind == PLUS_INFINITY && kind_of_bound(point->maximum) != kind) ||
            (kind == MINUS_INFINITY && kind_of_bound(point->minimum) != kind)) {
            return true;
        }
    }
    int32_t zero;
    const double scale = scale_of(session, tensor, &zero);
    return found->nans + found->infinities != tensor->count &&
           (is_outside(point, scale * (found->minimum - zero)) ||
            is_outside(point, scale * (found->maximum - zero)));
}

static uint32_t tripped(ns_session *session, const ns_watchpoint *point, const ns_tensor *tensor,
                        const ns_statistics *found) {
    uint32_t conditions = 0;
    if (found->nans != 0 || found->infinities != 0) {
        conditions |= NS_WATCH_NON_FINITE;
    }
    if ((point->conditions & NS_WATCH_RANGE) && leaves_range(session, point, tensor, found)) {
        conditions |= NS_WATCH_RANGE;
    }
    if (found->saturated != 0 && (double)found->saturated / tensor->count > point->saturation) {
        conditions |= NS_WATCH_SATURATION;
    }
    return conditions & point->conditions;
}

ns_status ns_watch_node(void *context, ns_session *session, int32_t node) {
    ns_watch *watch = context;
    for (watch->output = 0; watch->output < ns_node_output_count(session, node); watch->output++) {
        ns_tensor tensor;
        bool summed = false;
        NS_TRY(ns_get_node_output(session, node, watch->output, &tensor));
        for (watch->watchpoint = 0; watch->watchpoint < watch->count; watch->watchpoint++) {
            const ns_watchpoint *point = &watch->watchpoints[watch->watchpoint];
            if (point->node == NS_NONE ? tensor.role == NS_ROLE_CONSTANT : point->node != node) {
                continue;
            }
            if (!summed) {
                ns_get_statistics(session, &tensor, &watch->statistics);
                summed = true;
            }
            watch->tripped = tripped(session, point, &tensor, &watch->statistics);
            if (watch->tripped != 0) {
                return ns_report(session, NS_STOPPED, node, tensor.id);
            }
        }
    }
    return NS_OK;
}

static void reply_statistics(ns_agent *agent, const ns_statistics *statistics) {
    ns_agent_reply(agent, (ns_record_kind)NS_RECORD_STATISTICS, NULL, 0, statistics,
                   sizeof *statistics);
}

static ns_status statistics_command(ns_agent *agent, const ns_request *request) {
    ns_tensor tensor;
    ns_statistics statistics;
    NS_TRY(ns_get_tensor(&agent->session, (int32_t)request->args[0], &tensor));
    ns_get_statistics(&agent->session, &tensor, &statistics);
    reply_statistics(agent, &statistics);
    return NS_OK;
}

typedef struct {
    ns_watch watch;
    int32_t from;
} watch_request;

static ns_status watch_from(void *context, ns_session *session, int32_t node) {
    watch_request *request = context;
    return node < request->from ? NS_OK : ns_watch_node(&request->watch, session, node);
}

static ns_status watch_command(ns_agent *agent, const ns_request *request) {
    ns_watchpoint points[NS_MAX_WATCHPOINTS];
    const uint32_t count = request->payload_bytes / (uint32_t)sizeof *points;
    if (count > NS_MAX_WATCHPOINTS) {
        return NS_ERR_ARGUMENT;
    }
    memcpy(points, request->payload, count * sizeof *points);
    watch_request asked = {{.watchpoints = points, .count = count}, (int32_t)request->args[1]};
    const ns_status status =
        ns_execute(&agent->session, (int32_t)request->args[0], watch_from, &asked);
    if (status != NS_STOPPED) {
        return status;
    }
    const uint32_t words[] = {asked.watch.watchpoint, asked.watch.output, asked.watch.tripped};
    ns_agent_reply(agent, (ns_record_kind)NS_RECORD_HIT, words, 3, NULL, 0);
    reply_statistics(agent, &asked.watch.statistics);
    return NS_OK;
}

extern const ns_command ns_command_statistics, ns_command_watch;
const ns_command ns_command_statistics = {NS_COMMAND_STATISTICS, 1, true, statistics_command};
const ns_command ns_command_watch = {NS_COMMAND_WATCH, 2, true, watch_command};
