/* Vector primitives for max and min, on the integer types, float32 and float64.
 *
 * A `holder` is the extreme so far, and a `challenger` comes later in the order of the terms. It
 * wins only if it is strictly beyond the holder, so the first of equal values stays, such as that
 * of 0.0 and -0.0. A NaN beats any number, and nothing beats a NaN. With `ignore_nan`, a NaN
 * beats nothing, and any number beats it. Both rules are associative, bit for bit.
 *
 * All arguments but the vectors are constants at the call site. `least` asks for the minimum.
 */
#ifndef FASTOPS_EXTREMES_H
#define FASTOPS_EXTREMES_H
#include "vector.h"

/* A truth for each item: a bit with AVX-512, and elsewhere an item of all ones or all zeros. */
#if FO_WIDTH == 64
typedef __mmask64 fo_mask;
#else
typedef vec fo_mask;
#endif

FO_ITEMS(int8_t, fo_i8s); FO_ITEMS(int16_t, fo_i16s); FO_ITEMS(int32_t, fo_i32s);
FO_ITEMS(int64_t, fo_i64s);

#define FO_IS_FLOAT(scalar_type) ((scalar_type) == FO_F32 || (scalar_type) == FO_F64)
#define FO_FOR_INTEGERS(DO) \
    if (scalar_type == FO_I8) DO(i8); \
    if (scalar_type == FO_U8) DO(u8); \
    if (scalar_type == FO_I16) DO(i16); \
    if (scalar_type == FO_U16) DO(u16); \
    if (scalar_type == FO_I32) DO(i32); \
    if (scalar_type == FO_U32) DO(u32); \
    if (scalar_type == FO_I64) DO(i64); \
    if (scalar_type == FO_U64) DO(u64)

/* Return the mask of a comparison of `x` and `y`, the items of `a` and `b`. */
#ifdef FO_PLAIN
#  define FO_WHERE(type, test) { for (int i = 0; i < 16; i += sizeof(type)) { type x, y; \
        memcpy(&x, a.byte + i, sizeof x); memcpy(&y, b.byte + i, sizeof y); \
        memset(a.byte + i, (test) ? 255 : 0, sizeof x); } return a; }
#else
#  define FO_WHERE FO_EACH
#endif

/* Where a > b, which is never so of a NaN. */
FO_INLINE fo_mask fo_greater(vec a, vec b, int scalar_type) {
#if FO_WIDTH == 64
#  define FO_GREATER(type) return _mm512_cmpgt_ep##type##_mask(a, b)
    FO_FOR_INTEGERS(FO_GREATER);
    if (scalar_type == FO_F64) return _mm512_cmp_pd_mask((__m512d)a, (__m512d)b, _CMP_GT_OQ);
    return _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_GT_OQ);
#else
#  define FO_GREATER(type) FO_WHERE(fo_##type##s, x > y)
    FO_FOR_INTEGERS(FO_GREATER);
    if (scalar_type == FO_F64) FO_GREATER(f64);
    FO_GREATER(f32);
#endif
}

/* Where `a` or `b` is NaN. Floats only. */
FO_INLINE fo_mask fo_either_nan(vec a, vec b, int scalar_type) {
#if FO_WIDTH == 64
    if (scalar_type == FO_F64) return _mm512_cmp_pd_mask((__m512d)a, (__m512d)b, _CMP_UNORD_Q);
    return _mm512_cmp_ps_mask((__m512)a, (__m512)b, _CMP_UNORD_Q);
#elif FO_WIDTH == 32
    if (scalar_type == FO_F64) return (vec)_mm256_cmp_pd((__m256d)a, (__m256d)b, _CMP_UNORD_Q);
    return (vec)_mm256_cmp_ps((__m256)a, (__m256)b, _CMP_UNORD_Q);
#else
    if (scalar_type == FO_F64) FO_WHERE(fo_f64s, (x != x) | (y != y));
    FO_WHERE(fo_f32s, (x != x) | (y != y));
#endif
}

/* Where the challenger beats the holder. */
FO_INLINE fo_mask fo_beats(vec challenger, vec holder, int scalar_type, int least, int ignore_nan) {
    vec a = least ? holder : challenger, b = least ? challenger : holder;
    if (!FO_IS_FLOAT(scalar_type)) return fo_greater(a, b, scalar_type);
    /* "Not a <= b" holds if either is NaN. It counts only where this one is a number. */
#ifdef FO_X86
    vec number = ignore_nan ? challenger : holder;
#endif
#if FO_WIDTH == 64
#  define FO_BEATS(s, type) return _mm512_mask_cmp_##s##_mask( \
        _mm512_cmp_##s##_mask((type)number, (type)number, _CMP_ORD_Q), (type)a, (type)b, _CMP_NLE_UQ)
    if (scalar_type == FO_F64) FO_BEATS(pd, __m512d);
    FO_BEATS(ps, __m512);
#elif FO_WIDTH == 32
#  define FO_BEATS(s, type) return (vec)_mm256_cmp_##s((type)number, (type)number, _CMP_ORD_Q) \
        & (vec)_mm256_cmp_##s((type)a, (type)b, _CMP_NLE_UQ)
    if (scalar_type == FO_F64) FO_BEATS(pd, __m256d);
    FO_BEATS(ps, __m256);
#elif defined(FO_X86)
#  define FO_BEATS(s, type) \
        return (vec)_mm_cmpord_##s((type)number, (type)number) & (vec)_mm_cmpnle_##s((type)a, (type)b)
    if (scalar_type == FO_F64) FO_BEATS(pd, __m128d);
    FO_BEATS(ps, __m128);
#else
#  define FO_BEATS(type) { \
        if (!least == !ignore_nan) FO_WHERE(type, (y == y) & ((x <= y) == 0)); \
        FO_WHERE(type, (x == x) & ((x <= y) == 0)); }
    if (scalar_type == FO_F64) FO_BEATS(fo_f64s);
    FO_BEATS(fo_f32s);
#endif
}

/* Items of `a` where the mask holds, and of `b` elsewhere. They have the size of those compared. */
FO_INLINE vec fo_choose(fo_mask mask, vec a, vec b, int size) {
#if FO_WIDTH == 64
    if (size == 1) return _mm512_mask_blend_epi8(mask, b, a);
    if (size == 2) return _mm512_mask_blend_epi16((__mmask32)mask, b, a);
    if (size == 4) return _mm512_mask_blend_epi32((__mmask16)mask, b, a);
    return _mm512_mask_blend_epi64((__mmask8)mask, b, a);
#elif FO_WIDTH == 32
    if (size >= 4) return (vec)_mm256_blendv_ps((__m256)b, (__m256)a, (__m256)mask);
    return _mm256_blendv_epi8(b, a, mask);
#elif defined(FO_PLAIN)
    for (int i = 0; i < 16; i++) if (mask.byte[i]) b.byte[i] = a.byte[i];
    return b;
#else
    return (mask & a) | (~mask & b);
#endif
}

/* Whether a mask holds anywhere. */
FO_INLINE int fo_anywhere(fo_mask mask) {
#if FO_WIDTH == 64
    return mask != 0;
#elif defined(FO_X86)
    return FO_OP(movemask_epi8)(mask) != 0;
#else
    uint64_t halves[2];
    memcpy(halves, &mask, 16);
    return (halves[0] | halves[1]) != 0;
#endif
}

FO_INLINE int fo_size_of(int scalar_type) {
    return scalar_type <= FO_U8 ? 1 : scalar_type <= FO_U16 ? 2
         : scalar_type <= FO_U32 || scalar_type == FO_F32 ? 4 : 8;
}

/* The extreme of two vectors, where neither is NaN; elsewhere the holder. */
FO_INLINE vec fo_extreme_number(vec challenger, vec holder, int scalar_type, int least) {
#ifdef FO_X86
#  define FO_EXTREME(name, type) return (vec)(least ? FO_OP(min_##name)((type)challenger, (type)holder) \
                                                    : FO_OP(max_##name)((type)challenger, (type)holder))
#  define FO_INTEGER_EXTREME(type) FO_EXTREME(ep##type, vec)
    if (scalar_type == FO_F32) FO_EXTREME(ps, fo_f32s);
    if (scalar_type == FO_F64) FO_EXTREME(pd, fo_f64s);
    if (scalar_type == FO_U8) FO_INTEGER_EXTREME(u8);
    if (scalar_type == FO_I16) FO_INTEGER_EXTREME(i16);
#  if FO_WIDTH >= 32
    if (scalar_type == FO_I8) FO_INTEGER_EXTREME(i8);
    if (scalar_type == FO_U16) FO_INTEGER_EXTREME(u16);
    if (scalar_type == FO_I32) FO_INTEGER_EXTREME(i32);
    if (scalar_type == FO_U32) FO_INTEGER_EXTREME(u32);
#  endif
#  if FO_WIDTH == 64
    if (scalar_type == FO_I64) FO_INTEGER_EXTREME(i64);
    if (scalar_type == FO_U64) FO_INTEGER_EXTREME(u64);
#  endif
#elif defined(FO_NEON)
    if (scalar_type == FO_U8) return least ? vminq_u8(challenger, holder) : vmaxq_u8(challenger, holder);
#endif
    return fo_choose(
        fo_greater(least ? holder : challenger, least ? challenger : holder, scalar_type),
        challenger, holder, fo_size_of(scalar_type));
}

/* The challenger where it beats the holder, and elsewhere the holder. */
FO_INLINE vec fo_extreme(vec challenger, vec holder, int scalar_type, int least, int ignore_nan) {
    if (!FO_IS_FLOAT(scalar_type)) return fo_extreme_number(challenger, holder, scalar_type, least);
    return fo_choose(
        fo_beats(challenger, holder, scalar_type, least, ignore_nan), challenger, holder,
        fo_size_of(scalar_type));
}

#endif
