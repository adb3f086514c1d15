/* tuned/vector/types.h for AArch64, with only the instructions that every such CPU has. */
#ifndef NODESTEP_NEON_INSTRUCTIONS_H
#define NODESTEP_NEON_INSTRUCTIONS_H

#include <arm_neon.h>
#include <stdint.h>

#define TARGET

enum { LANES = 4, TILE_ROWS = 6, TILE_VECTORS = 3 };

typedef int16_t operand;

#include "tuned/vector/types.h"

static bool cpu_has_instructions(void) {
    return true;
}

INLINE vf vf_load_part(const float *from, int32_t count) {
    if (count >= LANES) {
        return (vf)vld1q_f32(from);
    }
    return (vf){from[0], count > 1 ? from[1] : 0.0f, count > 2 ? from[2] : 0.0f, 0.0f};
}

INLINE void vf_store_part(float *to, vf value, int32_t count) {
    if (count >= LANES) {
        vst1q_f32(to, (float32x4_t)value);
        return;
    }
    for (int32_t lane = 0; lane < count; lane++) {
        to[lane] = value[lane];
    }
}

INLINE vi vi_load_s8(const int8_t *from, int32_t count) {
    if (count >= LANES) {
        uint32_t word;
        memcpy(&word, from, sizeof word);
        return (vi)vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(word))));
    }
    return (vi){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void vi_store_s8(int8_t *to, vi value, int32_t count) {
    if (count >= LANES) {
        const int16x4_t halves = vmovn_s32((int32x4_t)value);
        const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
        const int32_t word = vget_lane_s32(vreinterpret_s32_s8(bytes), 0);
        memcpy(to, &word, sizeof word);
        return;
    }
    for (int32_t lane = 0; lane < count; lane++) {
        to[lane] = (int8_t)value[lane];
    }
}

INLINE vi vi_load_operands(const void *from) {
    return (vi)vmovl_s16(vld1_s16(from));
}

INLINE vf vf_gather(const float *from, vi indices, vi wanted) {
    const vi at = indices & wanted;
    const vf values = {from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
    return (vf)((vi)values & wanted);
}

INLINE vi vi_look_up(const int32_t *table, vi at) {
    return (vi){table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}

/* One instruction reaches 64 entries, and leaves a byte as it is if its index lies beyond them. */
INLINE vi vi_look_up_bytes(const uint8_t *table, vi indices) {
    uint8x16_t found = vdupq_n_u8(0);
    UNROLLED for (int32_t first = 0; first < 256; first += 64) {
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + first),
                           vsubq_u8((uint8x16_t)indices, vdupq_n_u8((uint8_t)first)));
    }
    return (vi)found;
}

INLINE vi vi_splat(int32_t value) {
    return (vi)vdupq_n_s32(value);
}

INLINE vf vf_evens(vf low, vf high) {
    return (vf)vuzp1q_f32((float32x4_t)low, (float32x4_t)high);
}

INLINE vf vf_odds(vf low, vf high) {
    return (vf)vuzp2q_f32((float32x4_t)low, (float32x4_t)high);
}

INLINE vf vf_add_product(vf sum, vf a, vf b) {
    return (vf)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
}

INLINE float vf_total(vf value) {
    return vaddvq_f32((float32x4_t)value);
}

INLINE int32_t vi_total(vi value) {
    return vaddvq_s32((int32x4_t)value);
}

INLINE float vf_greatest(vf value) {
    return vmaxvq_f32((float32x4_t)value);
}

INLINE vf vf_sqrt(vf value) {
    return (vf)vsqrtq_f32((float32x4_t)value);
}

INLINE vf vf_min(vf a, vf b) {
    return vf_select(a < b, a, b);
}

INLINE vf vf_max(vf a, vf b) {
    return vf_select(a > b, a, b);
}

INLINE vi vi_min(vi a, vi b) {
    return (vi)vminq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE vi vi_max(vi a, vi b) {
    return (vi)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE vi vi_abs(vi value) {
    return (vi)vabsq_s32((int32x4_t)value);
}

INLINE vi vi_with_sign_of(vi magnitude, vi sign) {
    const vu negative = (vu)(sign >> 31);
    return (vi)(((vu)magnitude ^ negative) - negative);
}

INLINE bool vi_any(vi mask) {
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

INLINE vi vi_high_multiply(vi value, vi mantissa) {
    return (vi)vqrdmulhq_s32((int32x4_t)value, (int32x4_t)mantissa);
}

INLINE vb vb_min(vb a, vb b) {
    return (vb)vminq_s8((int8x16_t)a, (int8x16_t)b);
}

INLINE vb vb_max(vb a, vb b) {
    return (vb)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
}

INLINE int8x8_t halved(vi a, vi b, int32_t zero_point) {
    const int16x8_t halves = vqrshrn_high_n_s32(vqrshrn_n_s32((int32x4_t)a, 1), (int32x4_t)b, 1);
    return vqmovn_s16(vqaddq_s16(halves, vdupq_n_s16((int16_t)zero_point)));
}

INLINE vb vb_from_doubled(const vi values[4], int32_t zero_point) {
    return (vb)vcombine_s8(halved(values[0], values[1], zero_point),
                           halved(values[2], values[3], zero_point));
}

INLINE void vb_store_quarter(int8_t *to, vb value, int quarter, int32_t count) {
    const int32_t word = ((vi)value)[quarter];
    if (count >= LANES) {
        memcpy(to, &word, sizeof word);
        return;
    }
    for (int32_t lane = 0; lane < count; lane++) {
        to[lane] = (int8_t)(word >> 8 * lane);
    }
}

/* A tile uses each of these vectors several times, and splits its words only once. */
INLINE vi vi_dot_halves(vi sum, vi a, vi b) {
    const int32x4_t x = (int32x4_t)a;
    const int32x4_t y = (int32x4_t)b;
    const int32x4_t partial = vmlal_s16((int32x4_t)sum, vmovn_s32(x), vmovn_s32(y));
    return (vi)vmlal_s16(partial, vshrn_n_s32(x, 16), vshrn_n_s32(y, 16));
}

INLINE vi vi_dot(vi sum, vi operands, vi weights) {
    return vi_dot_halves(sum, operands, weights);
}

INLINE vi vi_add_product(vi sum, vi operands, vi weights) {
    return (vi)((vu)sum + (vu)operands * (vu)weights);
}

#endif
