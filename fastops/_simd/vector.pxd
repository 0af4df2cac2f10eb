"""Scalar types and vector primitives; vector.h documents each."""

from fastops._runtime.sizes cimport LINE, ceil_div, idx, magnitude, round_up  # no-cython-lint

cdef extern from "vector.h" nogil:
    enum:
        WIDTH "FO_WIDTH"
        WINDOW "FO_WINDOW"
        PICKED "FO_PICKED"

    enum:
        BOOL "FO_BOOL"
        I8 "FO_I8"
        U8 "FO_U8"
        I16 "FO_I16"
        U16 "FO_U16"
        I32 "FO_I32"
        U32 "FO_U32"
        I64 "FO_I64"
        U64 "FO_U64"
        F16 "FO_F16"
        BF16 "FO_BF16"
        F32 "FO_F32"
        F64 "FO_F64"

    ctypedef signed char i8 "fo_i8"
    ctypedef unsigned char u8 "fo_u8"
    ctypedef short i16 "fo_i16"
    ctypedef unsigned short u16 "fo_u16"
    ctypedef int i32 "fo_i32"
    ctypedef unsigned int u32 "fo_u32"
    ctypedef long long i64 "fo_i64"
    ctypedef unsigned long long u64 "fo_u64"
    ctypedef float f32 "fo_f32"
    ctypedef double f64 "fo_f64"

    ctypedef struct vec:
        pass

    vec load "fo_load"(const char* p, int size)
    void store "fo_store"(char* p, vec v, int size)
    void stream "fo_stream"(char* p, vec v, int size)
    void prefetch "fo_prefetch"(const char* p)
    long long read_index "fo_read_index"(const char* p, int size)
    void move_in_line "fo_move_in_line"(char* dst, const char* src, size_t size)
    void extract "fo_extract"(char* p, vec v, int lane)
    vec insert "fo_insert"(vec v, const char* p, int lane)
    vec interleave "fo_zip"(vec a, vec b, int size, bint high)
    vec alternate_lanes "fo_alternate_lanes"(vec a, vec b, bint odd)
    int compress "fo_compress"(char* p, const char* items, const char* marks)
    vec keep "fo_keep"(vec v, vec mask)
    vec pick "fo_pick"(vec v, vec window, vec control)
    vec splat "fo_splat"(const char* p, int size)
    vec add "fo_add"(vec a, vec b, int scalar_type)
    vec subtract "fo_subtract"(vec a, vec b, int scalar_type)
    vec multiply "fo_multiply"(vec a, vec b, int scalar_type)
    vec divide "fo_divide"(vec a, vec b, int scalar_type)
    vec by_sign "fo_by_sign"(vec signs, vec a, vec b, int scalar_type)
    bint any_sign "fo_any_sign"(vec a, int scalar_type)
    vec widen "fo_widen"(vec a, int scalar_type)
    vec narrow "fo_narrow"(vec a, int scalar_type)

    const char* COMPILER "FO_COMPILER"
    bint can_pick "fo_can_pick"()
    bint has_avx2 "fo_has_avx2"()
    bint has_avx512 "fo_has_avx512"()


cdef enum:
    F64_INTO_F32 = F64 + 1  # float64 terms of a float32 sum, which is rounded after each


cdef inline int size_of(int scalar_type) noexcept nogil:
    if scalar_type <= U8:
        return 1
    if scalar_type == I32 or scalar_type == U32 or scalar_type == F32:
        return 4
    return 8 if scalar_type == I64 or scalar_type == U64 or scalar_type >= F64 else 2


cdef inline int sum_type(int scalar_type) noexcept nogil:
    """The type in which items of `scalar_type` are added up."""
    return (
        F32
        if scalar_type == F16 or scalar_type == BF16 or scalar_type == F64_INTO_F32 else scalar_type
    )
