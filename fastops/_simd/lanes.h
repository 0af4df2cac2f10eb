/* Vector primitives that work across the items of a vector, which have `size` bytes each. */
#ifndef FASTOPS_LANES_H
#define FASTOPS_LANES_H
#include "extremes.h"

/* The even items of `a`, then the odd items of `b`. */
FO_INLINE vec fo_every_other(vec a, vec b, int size) {
#if FO_WIDTH == 64
    const fo_u32s places = {0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31};
    const fo_u64s wide_places = {0, 2, 4, 6, 9, 11, 13, 15}, unpacked = {0, 2, 4, 6, 1, 3, 5, 7};
    if (size == 8) return _mm512_permutex2var_epi64(a, (vec)wide_places, b);
    if (size == 4) return _mm512_permutex2var_epi32(a, (vec)places, b);
#  define FO_IN_ORDER(v) _mm512_permutexvar_epi64((vec)unpacked, v)
#elif FO_WIDTH == 32
#  define FO_IN_ORDER(v) _mm256_permute4x64_epi64(v, 0xd8)
#else
#  define FO_IN_ORDER(v) (v)
#endif
#ifdef FO_X86
    if (size == 8) return FO_IN_ORDER((vec)FO_OP(shuffle_pd)((fo_f64s)a, (fo_f64s)b, FO_WIDTH == 16 ? 2 : 10));
    if (size == 4) return FO_IN_ORDER((vec)FO_OP(shuffle_ps)((fo_f32s)a, (fo_f32s)b, 0xd8));
    if (size == 2) return FO_IN_ORDER(FO_OP(packs_epi32)((vec)((fo_i32s)((fo_u32s)a << 16) >> 16), (vec)((fo_i32s)b >> 16)));
    return FO_IN_ORDER(FO_OP(packus_epi16)((vec)((fo_u16s)a & 255), (vec)((fo_u16s)b >> 8)));
#elif defined(FO_NEON)
    b = size == 1 ? vextq_u8(b, b, 1) : size == 2 ? vextq_u8(b, b, 2) : size == 4 ? vextq_u8(b, b, 4) : vextq_u8(b, b, 8);
    if (size == 8) return (vec)vuzp1q_u64((uint64x2_t)a, (uint64x2_t)b);
    if (size == 4) return (vec)vuzp1q_u32((uint32x4_t)a, (uint32x4_t)b);
    if (size == 2) return (vec)vuzp1q_u16((uint16x8_t)a, (uint16x8_t)b);
    return vuzp1q_u8(a, b);
#else
    vec v;
    for (int i = 0; i < 8; i += size) {
        memcpy(v.byte + i, a.byte + 2 * i, size);
        memcpy(v.byte + 8 + i, b.byte + 2 * i + size, size);
    }
    return v;
#endif
}

/* Exchange the two items of each pair. `size` may be up to half a vector. */
FO_INLINE vec fo_swap_pairs(vec a, int size) {
    vec b = a;
#if FO_WIDTH == 64
    if (size == 32) return _mm512_shuffle_i32x4(a, a, 0x4e);
    if (size == 16) return _mm512_shuffle_i32x4(a, a, 0xb1);
#elif FO_WIDTH == 32
    if (size == 16) return _mm256_permute2x128_si256(a, a, 1);
#endif
#ifdef FO_X86
    if (size == 8) return FO_OP(shuffle_epi32)(a, 0x4e);
    if (size == 4) return FO_OP(shuffle_epi32)(a, 0xb1);
#else
    if (size == 8) return fo_zip(fo_zip(a, a, 8, 1), a, 8, 0);
    if (size == 4) FO_EACH(fo_u64s, x << 32 | x >> 32);
#endif
    if (size == 2) FO_EACH(fo_u32s, x << 16 | x >> 16);
    FO_EACH(fo_u16s, x << 8 | x >> 8);
}

/* The offset in bytes of the first item where a mask does not hold, or else FO_WIDTH. */
FO_INLINE int fo_first_unset(fo_mask mask, int size) {
#if FO_WIDTH == 64
    return ~mask ? __builtin_ctzll(~mask) * size : 64;
#elif defined(FO_X86)
    return __builtin_ctzll(~(uint64_t)(uint32_t)FO_OP(movemask_epi8)(mask));
#else
    uint8_t bytes[16];
    int at = 0;
    memcpy(bytes, &mask, 16);
    while (at < 16 && bytes[at]) at += size;
    return at;
#endif
}

#endif
