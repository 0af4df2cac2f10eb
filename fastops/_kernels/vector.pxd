"""Scalar types, vector primitives and OS shims; vector.h documents each."""

ctypedef Py_ssize_t idx

cdef extern from "vector.h" nogil:
    enum:
        WIDTH "FO_WIDTH"
        WINDOW "FO_WINDOW"
        PICKED "FO_PICKED"
        OPENMP "FO_OPENMP"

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
    void fence "fo_fence"()
    void prefetch "fo_prefetch"(const char* p)
    long long read_index "fo_read_index"(const char* p, int size)
    vec insert "fo_insert"(vec v, const char* p, int lane)
    vec interleave "fo_zip"(vec a, vec b, int size, bint high)
    vec alternate_lanes "fo_alternate_lanes"(vec a, vec b, bint odd)
    int compress "fo_compress"(char* p, const char* items, const char* marks)
    vec keep "fo_keep"(vec v, vec mask)
    vec pick "fo_pick"(vec v, vec window, vec control)
    vec splat "fo_splat"(const char* p, int size)
    vec add "fo_add"(vec a, vec b, int kind)
    vec multiply "fo_multiply"(vec a, vec b, int kind)
    vec divide "fo_divide"(vec a, vec b, int kind)
    vec widen "fo_widen"(vec a, int kind)
    vec narrow "fo_narrow"(vec a, int kind)

    const char* COMPILER "FO_COMPILER"
    bint can_pick "fo_can_pick"()
    bint has_avx2 "fo_has_avx2"()
    bint has_avx512 "fo_has_avx512"()

    bint try_lock "fo_try_lock"(long* lock)
    void unlock "fo_unlock"(long* lock)
    double now "fo_now"()
    long preemptions "fo_preemptions"()
    bint swap_team_mark "fo_swap_team_mark"(bint mark)
    void release_team "fo_release_team"()
    void* map_pages "fo_map"(size_t size)
    void unmap_pages "fo_unmap"(void* p, size_t size)
    void offer_pages "fo_offer"(void* p, size_t size)
    void want_huge_pages "fo_want_huge_pages"(void* p, size_t size)


cdef enum:
    LINE = 64  # bytes in a cache line, and the alignment of results and scratch


cdef inline idx ceil_div(idx a, idx b) noexcept nogil:
    """Round a / b up, for b > 0 and a of either sign."""
    return (a - 1) // b + 1 if a > 0 else a // b


cdef inline idx round_up(idx a, idx b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline idx magnitude(idx a) noexcept nogil:
    return -a if a < 0 else a


cdef inline int size_of(int kind) noexcept nogil:
    if kind <= U8:
        return 1
    if kind == I32 or kind == U32 or kind == F32:
        return 4
    return 8 if kind == I64 or kind == U64 or kind == F64 else 2


cdef inline int sum_kind(int kind) noexcept nogil:
    """The kind in which items of `kind` are added up."""
    return F32 if kind == F16 or kind == BF16 else kind
