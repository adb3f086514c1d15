/* Depthwise convolution, eight channels at a time: the even ones in a vector, the odd in another.
 */
#include "tuned/helium/results.h"
#include "tuned/micro/taps.h"

enum { GROUP = 2 * LANES };

static bool check(const ns_call *call) {
    return ns_packed_depthwise_is_valid(call, GROUP, 1, 1);
}

/* Not inlined, so that its loop has every register. */
static __attribute__((noinline)) void filter_pixel(const filter *f, int8_t *out) {
    const int8_t *weights = f->weights, **taps = f->taps;
    const int32_t *table = f->channels, channels = f->channel_count;
    const uint32_t count = (uint32_t)(f->taps_end - taps);
    const output_range range = range_of(f->output);
    for (int32_t first = 0; first < channels; first += GROUP) {
        const int32_t *odd_table = table + 3 * LANES;
        words even = next_words(&table), odd = next_words(&odd_table);
        filter_eight(&even, &odd, &weights, taps, count, first);
        even = next_results(even, &table, &range);
        store_eight(&out, even, next_results(odd, &odd_table, &range));
        table = odd_table;
    }
}

static ns_status run(const ns_call *call) {
    const ns_tensor output = ns_output(call, 0);
    filter_pixels(call, &output, 1, filter_pixel);
    return NS_OK;
}

NS_KERNEL(helium, depthwise_s8, check, run);
