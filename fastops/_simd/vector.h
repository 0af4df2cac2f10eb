/* Vector primitives.
 *
 * A `vec` is FO_WIDTH bytes, made of 16-byte lanes. The compiler flags choose AVX-512, AVX2,
 * SSE2 or NEON; other targets, and -DFASTOPS_PLAIN_C, get plain C. Every `size` and `scalar_type`
 * argument is a constant at the call site, so each primitive folds to an instruction or two.
 */
#ifndef FASTOPS_VECTOR_H
#define FASTOPS_VECTOR_H
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__GNUC__) && !defined(FASTOPS_PLAIN_C) && defined(__x86_64__)
#  define FO_X86 1
#  include <cpuid.h>
#  include <immintrin.h>
#elif defined(__GNUC__) && !defined(FASTOPS_PLAIN_C) && defined(__aarch64__)
#  define FO_NEON 1
#  include <arm_neon.h>
#else
#  define FO_PLAIN 1
#endif

#ifdef __GNUC__
#  define FO_INLINE static inline __attribute__((always_inline))
#  define FO_ANYWHERE __attribute__((aligned(1), may_alias))
#  define fo_prefetch(p) __builtin_prefetch(p)
#  undef CYTHON_INLINE /* leaves are specialised by inlining them with constant arguments */
#  define CYTHON_INLINE inline __attribute__((always_inline))
#else
#  define FO_INLINE static __forceinline
#  define FO_ANYWHERE
#  define fo_prefetch(p) ((void)(p))
#endif

enum { FO_BOOL, FO_I8, FO_U8, FO_I16, FO_U16, FO_I32, FO_U32, FO_I64, FO_U64,
       FO_F16, FO_BF16, FO_F32, FO_F64 };

/* Scalars that may sit at any address. */
typedef int8_t FO_ANYWHERE fo_i8;   typedef uint8_t FO_ANYWHERE fo_u8;
typedef int16_t FO_ANYWHERE fo_i16; typedef uint16_t FO_ANYWHERE fo_u16;
typedef int32_t FO_ANYWHERE fo_i32; typedef uint32_t FO_ANYWHERE fo_u32;
typedef int64_t FO_ANYWHERE fo_i64; typedef uint64_t FO_ANYWHERE fo_u64;
typedef float FO_ANYWHERE fo_f32;   typedef double FO_ANYWHERE fo_f64;

/* One read, even if another thread is rewriting the index. */
#define fo_read_index(p, size) \
    ((size) == 4 ? (int64_t)*(const volatile fo_i32 *)(p) : *(const volatile fo_i64 *)(p))

#if defined(FO_X86) && defined(__AVX512VBMI__)
#  define FO_WIDTH 64
#  define FO_OP(name) _mm512_##name
typedef __m512i vec;
#elif defined(FO_X86) && defined(__AVX2__)
#  define FO_WIDTH 32
#  define FO_OP(name) _mm256_##name
typedef __m256i vec;
#elif defined(FO_X86)
#  define FO_WIDTH 16
#  define FO_OP(name) _mm_##name
typedef __m128i vec;
#elif defined(FO_NEON)
#  define FO_WIDTH 16
typedef uint8x16_t vec;
#else
#  define FO_WIDTH 16
typedef struct { uint8_t byte[16]; } vec;
#endif

/* ---- Loads and stores of the first `size` bytes, a power of two. A load zeroes the rest. ---- */

FO_INLINE vec fo_load(const char *p, int size) {
    vec v;
#ifdef FO_X86
    uint64_t bits = 0;
    __m128i low;
    if (size == FO_WIDTH) { memcpy(&v, p, FO_WIDTH); return v; }
    if (size <= 8) memcpy(&bits, p, size);
    low = size <= 4 ? _mm_cvtsi32_si128((int)bits)
        : size == 8 ? _mm_cvtsi64_si128(bits) : _mm_loadu_si128((const __m128i_u *)p);
#  if FO_WIDTH == 64
    if (size == 32) return _mm512_inserti64x4(_mm512_setzero_si512(), _mm256_loadu_si256((const __m256i_u *)p), 0);
    return _mm512_inserti32x4(_mm512_setzero_si512(), low, 0);
#  elif FO_WIDTH == 32
    return _mm256_insertf128_si256(_mm256_setzero_si256(), low, 0);
#  else
    return low;
#  endif
#else
    memset(&v, 0, FO_WIDTH);
    memcpy(&v, p, size);
    return v;
#endif
}

FO_INLINE void fo_store(char *p, vec v, int size) {
#if FO_WIDTH == 64
    if (size == 32) { _mm256_storeu_si256((__m256i_u *)p, _mm512_castsi512_si256(v)); return; }
#endif
#ifdef FO_X86
    if (size == 16) { __m128i low = {v[0], v[1]}; _mm_storeu_si128((__m128i_u *)p, low); return; }
    if (size <= 8) { int64_t bits = v[0]; memcpy(p, &bits, size); return; }
#endif
    memcpy(p, &v, size);
}

/* A store that bypasses the cache. `p` is aligned to `size`, which is 16 or more. */
FO_INLINE void fo_stream(char *p, vec v, int size) {
#ifdef FO_X86
#  if FO_WIDTH == 64
    if (size == 64) { _mm512_stream_si512((vec *)p, v); return; }
    if (size == 32) { _mm256_stream_si256((__m256i *)p, _mm512_castsi512_si256(v)); return; }
#  elif FO_WIDTH == 32
    if (size == 32) { _mm256_stream_si256((vec *)p, v); return; }
#  endif
    __m128i low = {v[0], v[1]};
    _mm_stream_si128((__m128i *)p, low);
#else
    fo_store(p, v, size);
#endif
}

/* Copy under 64 bytes that lie within one cache line of the target, and touch no other line. */
FO_INLINE void fo_move_in_line(char *dst, const char *src, size_t size) {
#if FO_WIDTH == 64
    uintptr_t skipped = (uintptr_t)dst % 64;
    __mmask64 mask = ((1ULL << size) - 1) << skipped;
    if (size) _mm512_mask_storeu_epi8((char *)((uintptr_t)dst - skipped), mask,
                                      _mm512_maskz_loadu_epi8(mask, (const char *)((uintptr_t)src - skipped)));
#else
    memcpy(dst, src, size);
#endif
}

/* Store the 16 bytes of one lane. */
FO_INLINE void fo_extract(char *p, vec v, int lane) {
#if FO_WIDTH == 64
    _mm_storeu_si128((__m128i_u *)p, lane == 0 ? _mm512_castsi512_si128(v) : lane == 1 ? _mm512_extracti32x4_epi32(v, 1)
                                   : lane == 2 ? _mm512_extracti32x4_epi32(v, 2) : _mm512_extracti32x4_epi32(v, 3));
#elif FO_WIDTH == 32
    _mm_storeu_si128((__m128i_u *)p, lane ? _mm256_extracti128_si256(v, 1) : _mm256_castsi256_si128(v));
#else
    fo_store(p, v, 16);
#endif
}

/* Replace lane `lane` (1 to 3) by 16 bytes from memory. */
FO_INLINE vec fo_insert(vec v, const char *p, int lane) {
#if FO_WIDTH == 64
    return _mm512_mask_broadcast_i32x4(v, 15 << 4 * lane, _mm_loadu_si128((const __m128i_u *)p));
#elif FO_WIDTH == 32
    return _mm256_inserti128_si256(v, _mm_loadu_si128((const __m128i_u *)p), 1);
#else
    return v;
#endif
}

/* ---- Rearranging ---- */

/* In each lane, interleave the items of the low (or high) halves of `a` and `b`. */
FO_INLINE vec fo_zip(vec a, vec b, int size, int high) {
#ifdef FO_X86
#  define FO_ZIP(bits, n) return high ? FO_OP(unpackhi_epi##bits)(a, b) : FO_OP(unpacklo_epi##bits)(a, b)
#elif defined(FO_NEON)
#  define FO_ZIP(bits, n) { uint##bits##x##n##_t x = (uint##bits##x##n##_t)a, y = (uint##bits##x##n##_t)b; \
        return (vec)(high ? vzip2q_u##bits(x, y) : vzip1q_u##bits(x, y)); }
#else
#  define FO_ZIP(bits, n) { vec v; for (int i = 0; i < n; i++) \
        memcpy(v.byte + i * size, (i % 2 ? b : a).byte + 8 * high + i / 2 * size, size); return v; }
#endif
    if (size == 1) FO_ZIP(8, 16);
    if (size == 2) FO_ZIP(16, 8);
    if (size == 4) FO_ZIP(32, 4);
    FO_ZIP(64, 2);
}

/* The even (or odd) lanes of `a`, then those of `b`. */
FO_INLINE vec fo_alternate_lanes(vec a, vec b, int odd) {
#if FO_WIDTH == 64
    return odd ? _mm512_shuffle_i32x4(a, b, 0xdd) : _mm512_shuffle_i32x4(a, b, 0x88);
#elif FO_WIDTH == 32
    return odd ? _mm256_permute2x128_si256(a, b, 0x31) : _mm256_permute2x128_si256(a, b, 0x20);
#else
    return odd ? b : a;
#endif
}

/* Each byte of `control` is FO_PICKED plus the place of a byte in a FO_WINDOW-byte window of
 * `from`, to put where `v` has a zero; or else FO_PICKED ^ 0x80, to leave `v` alone. SSE2 has no
 * such instruction, so the x86 baseline borrows SSSE3's: callers first ask fo_can_pick(). */
#define FO_WINDOW (FO_WIDTH == 64 ? 64 : 16)
#define FO_PICKED (FO_WIDTH == 64 ? 0x80 : 0)
FO_INLINE vec fo_pick(vec v, vec from, vec control) {
#if FO_WIDTH == 64
    return _mm512_mask_permutexvar_epi8(v, _mm512_movepi8_mask(control), control, from);
#elif FO_WIDTH == 32
    return v | _mm256_shuffle_epi8(from, control);
#elif defined(FO_X86)
    __asm__("pshufb %1, %0" : "+x"(from) : "x"(control));
    return v | from;
#elif defined(FO_NEON)
    return vqtbx1q_u8(v, from, control);
#else
    for (int i = 0; i < 16; i++) if (control.byte[i] < 16) v.byte[i] = from.byte[control.byte[i]];
    return v;
#endif
}

/* Store, without gaps, the 64-bit items whose `marks` are not zero; return how many. Up to a
 * whole vector is written. AVX-512 only. */
FO_INLINE int fo_compress(char *p, const char *items, const char *marks) {
#if FO_WIDTH == 64
    __mmask8 mask = _mm512_test_epi64_mask(fo_load(marks, 64), fo_load(marks, 64));
    fo_store(p, _mm512_maskz_compress_epi64(mask, fo_load(items, 64)), 64);
    return __builtin_popcount(mask);
#else
    return 0;
#endif
}

/* ---- Arithmetic. FO_EACH applies an expression in `x` and `y` to every item. ---- */

#ifdef FO_PLAIN
#  define FO_ITEMS(type, name) typedef type name
#  define FO_EACH(type, result) { for (int i = 0; i < 16; i += sizeof(type)) { type x, y; \
        memcpy(&x, a.byte + i, sizeof x); memcpy(&y, b.byte + i, sizeof y); \
        x = (result); memcpy(a.byte + i, &x, sizeof x); } return a; }
#else
#  define FO_ITEMS(type, name) typedef type name __attribute__((vector_size(FO_WIDTH)))
#  define FO_EACH(type, result) { type x = (type)a, y = (type)b; (void)x; (void)y; return (vec)(result); }
#endif
FO_ITEMS(uint8_t, fo_u8s); FO_ITEMS(uint16_t, fo_u16s); FO_ITEMS(uint32_t, fo_u32s);
FO_ITEMS(uint64_t, fo_u64s); FO_ITEMS(float, fo_f32s); FO_ITEMS(double, fo_f64s);

/* The item at `p` (1, 2, 4 or 8 bytes) in every position. */
FO_INLINE vec fo_splat(const char *p, int size) {
    vec a = {0}, b = {0};
    if (size == 1) FO_EACH(fo_u8s, y + *(const fo_u8 *)p);
    if (size == 2) FO_EACH(fo_u16s, y + *(const fo_u16 *)p);
    if (size == 4) FO_EACH(fo_u32s, y + *(const fo_u32 *)p);
    FO_EACH(fo_u64s, y + *(const fo_u64 *)p);
}

FO_INLINE vec fo_keep(vec a, vec b) { FO_EACH(fo_u64s, x & y); }

FO_INLINE vec fo_add(vec a, vec b, int scalar_type) {
    if (scalar_type == FO_U8) FO_EACH(fo_u8s, x + y);
    if (scalar_type == FO_U16) FO_EACH(fo_u16s, x + y);
    if (scalar_type == FO_U32) FO_EACH(fo_u32s, x + y);
    if (scalar_type == FO_U64) FO_EACH(fo_u64s, x + y);
    if (scalar_type == FO_F64) FO_EACH(fo_f64s, x + y);
    FO_EACH(fo_f32s, x + y);
}

FO_INLINE vec fo_subtract(vec a, vec b, int scalar_type) {
    if (scalar_type == FO_F64) FO_EACH(fo_f64s, x - y);
    FO_EACH(fo_f32s, x - y);
}

FO_INLINE vec fo_multiply(vec a, vec b, int scalar_type) {
    if (scalar_type == FO_F64) FO_EACH(fo_f64s, x * y);
    FO_EACH(fo_f32s, x * y);
}

/* a / b, and 0 where b is 0. */
FO_INLINE vec fo_divide(vec a, vec b, int scalar_type) {
#ifdef FO_PLAIN
    if (scalar_type == FO_F64) FO_EACH(fo_f64s, y != 0 ? x / y : 0);
    FO_EACH(fo_f32s, y != 0 ? x / y : 0);
#else
    if (scalar_type == FO_F64) FO_EACH(fo_f64s, (vec)(x / y) & (vec)(y != 0));
    FO_EACH(fo_f32s, (vec)(x / y) & (vec)(y != 0));
#endif
}

/* Items of `a` where the item of `signs` has its sign bit set, and of `b` elsewhere. */
FO_INLINE vec fo_by_sign(vec signs, vec a, vec b, int scalar_type) {
#if FO_WIDTH == 64
    if (scalar_type == FO_F64) return _mm512_mask_blend_epi64(_mm512_movepi64_mask(signs), b, a);
    return _mm512_mask_blend_epi32(_mm512_movepi32_mask(signs), b, a);
#elif FO_WIDTH == 32
    if (scalar_type == FO_F64) return (vec)_mm256_blendv_pd((__m256d)b, (__m256d)a, (__m256d)signs);
    return (vec)_mm256_blendv_ps((__m256)b, (__m256)a, (__m256)signs);
#elif defined(FO_PLAIN)
    int size = scalar_type == FO_F64 ? 8 : 4;
    for (int i = 0; i < 16; i += size)
        if (fo_read_index(signs.byte + i, size) < 0) memcpy(b.byte + i, a.byte + i, size);
    return b;
#else
    vec mask = scalar_type == FO_F64 ? (vec)-((fo_u64s)signs >> 63) : (vec)-((fo_u32s)signs >> 31);
    return (mask & a) | (~mask & b);
#endif
}

/* Whether any item has its sign bit set. */
FO_INLINE int fo_any_sign(vec a, int scalar_type) {
#if FO_WIDTH == 64
    return (scalar_type == FO_F64 ? _mm512_movepi64_mask(a) : _mm512_movepi32_mask(a)) != 0;
#elif FO_WIDTH == 32
    return (scalar_type == FO_F64 ? _mm256_movemask_pd((__m256d)a) : _mm256_movemask_ps((__m256)a)) != 0;
#elif defined(FO_X86)
    return (scalar_type == FO_F64 ? _mm_movemask_pd((__m128d)a) : _mm_movemask_ps((__m128)a)) != 0;
#else
    uint64_t halves[2];
    memcpy(halves, &a, 16);
    return ((halves[0] | halves[1]) & (scalar_type == FO_F64 ? 1ULL << 63 : 0x8000000080000000ULL)) != 0;
#endif
}

/* ---- 16-bit floats, rounding to nearest even. Masks stand in for branches. ---- */

#define FO_ABOVE(a, b) (0u - (((b) - (a)) >> 31)) /* all ones where a > b; both below 2^31 */
#define FO_SELECT(mask, a, b) (((mask) & (a)) | (~(mask) & (b)))

FO_INLINE fo_u32s fo_plus_float(fo_u32s bits, float addend) {
    fo_f32s value;
    memcpy(&value, &bits, sizeof bits);
    value += addend;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

FO_INLINE fo_u32s fo_f16_to_f32(fo_u32s h) {
    fo_u32s size = h & 0x7fff, normal = (size << 13) + 0x38000000;
    fo_u32s tiny = fo_plus_float(normal + 0x00800000, -1.0f / 16384) & 0x7fffffff;
    normal += FO_ABOVE(size, 0x7bff) & 0x38000000;
    return FO_SELECT(FO_ABOVE(size, 0x3ff), normal, tiny) | (h & 0x8000) << 16;
}

FO_INLINE fo_u32s fo_f32_to_f16(fo_u32s f) {
    fo_u32s size = f & 0x7fffffff, tiny = fo_plus_float(size, 0.5f) - 0x3f000000;
    fo_u32s h = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    h = FO_SELECT(FO_ABOVE(size, 0x387fffff), h, tiny);
    h = FO_SELECT(FO_ABOVE(size, 0x477fffff), 0x7c00 | (FO_ABOVE(size, 0x7f800000) & 0x200), h);
    return h | (f >> 16 & 0x8000);
}

FO_INLINE fo_u32s fo_f32_to_bf16(fo_u32s f) {
    fo_u32s rounded = f + 0x7fff + (f >> 16 & 1);
    return FO_SELECT(FO_ABOVE(f & 0x7fffffff, 0x7f800000), f | 0x400000, rounded) >> 16;
}

/* The first 16-bit floats of `a`, or uint8s or int16s, as float32. */
FO_INLINE vec fo_widen(vec a, int scalar_type) {
    vec b = {0};
#if FO_WIDTH == 64
    if (scalar_type == FO_U8) return (vec)_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(a)));
    if (scalar_type == FO_F16) return (vec)_mm512_cvtph_ps(_mm512_castsi512_si256(a));
    a = _mm512_cvtepu16_epi32(_mm512_castsi512_si256(a));
#elif FO_WIDTH == 32
    if (scalar_type == FO_U8) return (vec)_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm256_castsi256_si128(a)));
    if (scalar_type == FO_F16) return (vec)_mm256_cvtph_ps(_mm256_castsi256_si128(a));
    a = _mm256_cvtepu16_epi32(_mm256_castsi256_si128(a));
#else
#  ifdef FO_NEON
    if (scalar_type == FO_F16) return (vec)vcvt_f32_f16((float16x4_t)vget_low_u8(a));
#  endif
    a = fo_zip(scalar_type == FO_U8 ? fo_zip(a, b, 1, 0) : a, b, 2, 0);
    if (scalar_type == FO_U8) FO_EACH(fo_u32s, fo_plus_float(x | 0x4b000000, -8388608.0f));
#endif
    if (scalar_type == FO_I16) FO_EACH(fo_u32s, fo_plus_float(x ^ 0x4b008000, -8421376.0f));
    FO_EACH(fo_u32s, scalar_type == FO_F16 ? fo_f16_to_f32(x) : x << 16);
}

FO_INLINE vec fo_round_to_16_bits(vec a, vec b, int scalar_type) {
    FO_EACH(fo_u32s, scalar_type == FO_F16 ? fo_f32_to_f16(x) : fo_f32_to_bf16(x));
}

/* float32 as 16-bit floats, in the first half of the result. */
FO_INLINE vec fo_narrow(vec a, int scalar_type) {
    vec b = fo_round_to_16_bits(a, a, scalar_type);
#if FO_WIDTH == 64
    return _mm512_castsi256_si512(scalar_type == FO_F16 ? _mm512_cvtps_ph((__m512)a, 0) : _mm512_cvtepi32_epi16(b));
#elif FO_WIDTH == 32
    return scalar_type == FO_F16 ? _mm256_castsi128_si256(_mm256_cvtps_ph((__m256)a, 0))
                          : _mm256_permute4x64_epi64(_mm256_packus_epi32(b, b), 8);
#elif defined(FO_X86)
    b = _mm_srai_epi32(_mm_slli_epi32(b, 16), 16);
    return _mm_packs_epi32(b, b);
#elif defined(FO_NEON)
    uint16x4_t low = scalar_type == FO_F16 ? (uint16x4_t)vcvt_f16_f32((float32x4_t)a) : vmovn_u32((uint32x4_t)b);
    return (vec)vcombine_u16(low, low);
#else
    for (int i = 0; i < 8; i++) a.byte[i] = b.byte[i / 2 * 4 + i % 2];
    return a;
#endif
}

/* ---- The processor ---- */

#ifdef FO_X86
#  define FO_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#  define fo_can_pick() FO_HAS("ssse3")
/* Each asks for all that its module's flags let the compiler use, since a virtual machine can
 * hide any one feature. Older compilers have no name for F16C. */
static inline int fo_runs_avx2(void) {
    unsigned a, b, c, d, needed = bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_AVX | bit_F16C;
    return FO_HAS("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & needed) == needed;
}
static inline int fo_runs_avx512(void) {
    return fo_runs_avx2() && FO_HAS("avx512f") && FO_HAS("avx512bw") && FO_HAS("avx512dq")
        && FO_HAS("avx512vl") && FO_HAS("avx512vbmi");
}
/* setup.py says whether the compiler took those flags. */
#  define fo_has_avx2() (FASTOPS_BUILT_AVX2 && fo_runs_avx2())
#  define fo_has_avx512() (FASTOPS_BUILT_AVX512 && fo_runs_avx512())
#else
#  ifdef FO_NEON
#    define fo_can_pick() 1
#  else
#    define fo_can_pick() 0
#  endif
#  define fo_has_avx2() 0
#  define fo_has_avx512() 0
#endif

#if defined(__clang__)
#  define FO_COMPILER "Clang " __clang_version__
#elif defined(__GNUC__)
#  define FO_COMPILER "GCC " __VERSION__
#else
#  define FO_COMPILER "MSVC"
#endif

#endif
