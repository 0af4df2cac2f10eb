/* Vector primitives whose results are uint8, and stop at 0 and 255. */
#ifndef FASTOPS_BYTES_H
#define FASTOPS_BYTES_H
#include "vector.h"

/* a + b, or a - b. */
FO_INLINE vec fo_add_bytes(vec a, vec b, int subtracts) {
#if defined(FO_X86)
    return subtracts ? FO_OP(subs_epu8)(a, b) : FO_OP(adds_epu8)(a, b);
#elif defined(FO_NEON)
    return subtracts ? vqsubq_u8(a, b) : vqaddq_u8(a, b);
#else
    FO_EACH(uint8_t, subtracts ? (x > y ? x - y : 0) : (x + y < 255 ? x + y : 255));
#endif
}

#ifdef FO_X86
/* float32 as int32 of at most 255. A NaN passes the minimum, as its second operand, and converts
 * to the lowest integer, as does a number that is too low. */
FO_INLINE vec fo_round_below_256(vec a) {
    return FO_OP(cvtps_epi32)(FO_OP(min_ps)(FO_OP(set1_ps)(255), (fo_f32s)a));
}
#endif

/* Four vectors of float32 as one of bytes, rounded to nearest even. NaN gives 0. */
FO_INLINE vec fo_round_to_bytes(vec a, vec b, vec c, vec d) {
#if defined(FO_X86)
    a = FO_OP(packus_epi16)(FO_OP(packs_epi32)(fo_round_below_256(a), fo_round_below_256(b)),
                            FO_OP(packs_epi32)(fo_round_below_256(c), fo_round_below_256(d)));
    /* Packing keeps to lanes, so each lane now has four bytes of each vector. */
#  if FO_WIDTH == 64
    a = _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), a);
#  elif FO_WIDTH == 32
    a = _mm256_permutevar8x32_epi32(a, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#  endif
    return a;
#else
    vec given[4] = {a, b, c, d};
    float values[16];
    uint8_t bytes[16];
    memcpy(values, given, sizeof values);
    for (int i = 0; i < 16; i++) {
        /* Adding 1.5 * 2**23 rounds, and leaves the integer in the low bits. */
        float value = values[i] > 0 ? values[i] : 0;
        uint32_t bits;
        value = (value < 255 ? value : 255) + 12582912.0f;
        memcpy(&bits, &value, sizeof bits);
        bytes[i] = (uint8_t)bits;
    }
    memcpy(&a, bytes, sizeof bytes);
    return a;
#endif
}

#endif
