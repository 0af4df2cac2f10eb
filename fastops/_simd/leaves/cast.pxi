# Leaves that change the type of contiguous items. The compiler vectorises the plain loops.
#
# Any type casts to float32 (if that is exact), to float64 and, wrapping, to any integer.
# float32 casts to the types of 16 bits or fewer, float64 to all, 64-bit integers to all integers.

ctypedef fused Integer:
    i8
    u8
    i16
    u16
    i32
    u32
    i64
    u64

ctypedef fused Unsigned:
    u8
    u16
    u32
    u64

ctypedef fused Real:
    f32
    f64

cdef enum:
    STAGE = 256  # items that pass through float32 at a time, between 16 and 64 bits


cdef void _to_real(Real* dst, const Integer* src, idx count) noexcept nogil:
    cdef idx i
    for i in range(count):
        dst[i] = <Real>src[i]


cdef void _to_odd_double(f64* dst, const Integer* src, idx count) noexcept nogil:
    """Beyond 2**53, fold the low 11 bits into one sticky bit; the cast is then exact."""
    cdef idx i
    cdef u64 bits
    for i in range(count):
        bits = <u64>src[i]
        if (bits if src[i] > 0 else -bits) >> 53:
            bits = (bits | ((bits & 0x7ff) + 0x7ff)) & ~0x7ffULL
        dst[i] = <f64><Integer>bits


cdef void _wrap(Unsigned* dst, const Integer* src, idx count) noexcept nogil:
    cdef idx i
    for i in range(count):
        dst[i] = <Unsigned>src[i]


cdef inline void _from_integer(
    char* dst, int scalar_type, const Integer* src, idx count, int rounding
) noexcept nogil:
    if sizeof(Integer) == 8 and scalar_type == F64 and rounding == ODD:
        _to_odd_double(<f64*>dst, src, count)
    elif scalar_type == F64:
        _to_real(<f64*>dst, src, count)
    elif sizeof(Integer) <= 2 and scalar_type == F32:
        _to_real(<f32*>dst, src, count)
    elif size_of(scalar_type) == 1:
        _wrap(<u8*>dst, src, count)
    elif size_of(scalar_type) == 2:
        _wrap(<u16*>dst, src, count)
    elif size_of(scalar_type) == 4:
        _wrap(<u32*>dst, src, count)
    else:
        _wrap(<u64*>dst, src, count)


cdef inline i64 _lowest(int scalar_type) noexcept nogil:
    if scalar_type == I8 or scalar_type == I16 or scalar_type == I32 or scalar_type == I64:
        return <i64>(~0ULL << (8 * size_of(scalar_type) - 1))
    return 0


cdef inline u64 _highest(int scalar_type) noexcept nogil:
    return ~0ULL >> (64 - 8 * size_of(scalar_type) + (_lowest(scalar_type) < 0))


cdef void _saturate(
    Unsigned* dst, int scalar_type, const u64* src, bint signed, idx count
) noexcept nogil:
    cdef i64 low = _lowest(scalar_type)
    cdef u64 high = _highest(scalar_type)
    cdef idx i
    for i in range(count):
        if signed and <i64>src[i] < 0:
            dst[i] = <Unsigned>max(<i64>src[i], low)
        else:
            dst[i] = <Unsigned>min(src[i], high)


cdef void _round(Unsigned* dst, int scalar_type, const Real* src, idx count) noexcept nogil:
    """Adding 1.5 * 2**mantissa rounds to even and leaves the integer in the low bits."""
    cdef Real low = <Real>_lowest(scalar_type), high = <Real>_highest(scalar_type)
    cdef Real magic = 12582912.0 if sizeof(Real) == 4 else 6755399441055744.0
    cdef Real value
    cdef u32 narrow_bits
    cdef u64 wide_bits
    cdef idx i
    for i in range(count):
        value = src[i] if src[i] == src[i] else 0
        value = value if value > low else low
        value = (value if value < high else high) + magic
        if sizeof(Real) == 4:
            memcpy(&narrow_bits, &value, 4)
            dst[i] = <Unsigned>narrow_bits
        else:
            memcpy(&wide_bits, &value, 8)
            dst[i] = <Unsigned>wide_bits


cdef void _round_to_64_bits(u64* dst, int scalar_type, const f64* src, idx count) noexcept nogil:
    cdef f64 low = <f64>_lowest(scalar_type), beyond = <f64>_highest(scalar_type)
    cdef u64 highest = _highest(scalar_type)
    cdef f64 value, size
    cdef idx i
    for i in range(count):
        value = src[i] if src[i] == src[i] else 0
        value = value if value > low else low
        size = -value if value < 0 else value
        size = (
            (size + 4503599627370496.0) - 4503599627370496.0 if size < 4503599627370496.0 else size
        )
        size = 0 if value >= beyond else size
        dst[i] = highest if value >= beyond else -<u64>size if value < 0 else <u64>size


cdef void _to_odd_float(u32* dst, const f64* src, idx count) noexcept nogil:
    cdef f32 nearest
    cdef f64 back
    cdef u32 bits
    cdef idx i
    for i in range(count):
        nearest = <f32>src[i]
        back = nearest
        memcpy(&bits, &nearest, 4)
        bits -= ((back > src[i]) & (src[i] > 0)) | ((back < src[i]) & (src[i] < 0))
        dst[i] = bits | (back != src[i])


cdef inline void _cast_halves(
    char* dst, const char* src, idx count, int scalar_type, bint widening
) noexcept nogil:
    cdef idx i, whole = count - count % (WIDTH // 4)
    if widening:
        for i in range(count // (WIDTH // 4)):
            store(
                dst + i * WIDTH, widen(load(src + i * (WIDTH // 2), WIDTH // 2), scalar_type), WIDTH
            )
        for i in range(whole, count):
            store(dst + 4 * i, widen(load(src + 2 * i, 2), scalar_type), 4)
    else:
        for i in range(count // (WIDTH // 4)):
            store(
                dst + i * (WIDTH // 2), narrow(load(src + i * WIDTH, WIDTH), scalar_type),
                WIDTH // 2,
            )
        for i in range(whole, count):
            store(dst + 2 * i, narrow(load(src + 4 * i, 4), scalar_type), 2)


cdef void _cast_staged(
    char* dst, int scalar_type, const char* src, int src_type, idx count, int rounding
) noexcept nogil:
    """Cast between float64 and 16-bit floats through float32, and from bool through uint8."""
    cdef u32 stage[STAGE]
    cdef idx at = 0, i, n
    cdef int between = U8 if src_type == BOOL else F32
    while at < count:
        n = min(<idx>STAGE, count - at)
        if src_type == BOOL:
            for i in range(n):
                (<u8*>stage)[i] = src[at + i] != 0
        elif src_type == F64:
            _to_odd_float(stage, <const f64*>src + at, n)
        else:
            cast(<char*>stage, F32, src + 2 * at, src_type, n, NEAREST)
        cast(dst + at * size_of(scalar_type), scalar_type, <char*>stage, between, n, rounding)
        at += n


cdef inline void _from_real(char* dst, int scalar_type, const Real* src, idx count) noexcept nogil:
    cdef idx i
    if sizeof(Real) == 8 and scalar_type == F32:
        for i in range(count):
            (<f32*>dst)[i] = <f32>src[i]
    elif sizeof(Real) == 4 and scalar_type == F64:
        for i in range(count):
            (<f64*>dst)[i] = src[i]
    elif size_of(scalar_type) == 1:
        _round(<u8*>dst, scalar_type, src, count)
    elif size_of(scalar_type) == 2:
        _round(<u16*>dst, scalar_type, src, count)
    elif sizeof(Real) == 8 and size_of(scalar_type) == 4:
        _round(<u32*>dst, scalar_type, src, count)
    elif sizeof(Real) == 8:
        _round_to_64_bits(<u64*>dst, scalar_type, <const f64*>src, count)


cdef void cast(
    char* dst, int scalar_type, const char* src, int src_type, idx count, int rounding
) noexcept nogil:
    if scalar_type == src_type:
        memcpy(dst, src, count * size_of(scalar_type))
    elif src_type == F16 and scalar_type == F32:
        _cast_halves(dst, src, count, F16, True)
    elif src_type == BF16 and scalar_type == F32:
        _cast_halves(dst, src, count, BF16, True)
    elif src_type == F32 and scalar_type == F16:
        _cast_halves(dst, src, count, F16, False)
    elif src_type == F32 and scalar_type == BF16:
        _cast_halves(dst, src, count, BF16, False)
    elif src_type in (BOOL, F16, BF16) or scalar_type in (F16, BF16):
        _cast_staged(dst, scalar_type, src, src_type, count, rounding)
    elif src_type == F32:
        _from_real(dst, scalar_type, <const f32*>src, count)
    elif src_type == F64:
        _from_real(dst, scalar_type, <const f64*>src, count)
    elif src_type >= I64 and scalar_type <= U64 and rounding != WRAP:
        if size_of(scalar_type) == 1:
            _saturate(<u8*>dst, scalar_type, <const u64*>src, src_type == I64, count)
        elif size_of(scalar_type) == 2:
            _saturate(<u16*>dst, scalar_type, <const u64*>src, src_type == I64, count)
        elif size_of(scalar_type) == 4:
            _saturate(<u32*>dst, scalar_type, <const u64*>src, src_type == I64, count)
        else:
            _saturate(<u64*>dst, scalar_type, <const u64*>src, src_type == I64, count)
    elif src_type == I8:
        _from_integer(dst, scalar_type, <const i8*>src, count, rounding)
    elif src_type == U8:
        _from_integer(dst, scalar_type, <const u8*>src, count, rounding)
    elif src_type == I16:
        _from_integer(dst, scalar_type, <const i16*>src, count, rounding)
    elif src_type == U16:
        _from_integer(dst, scalar_type, <const u16*>src, count, rounding)
    elif src_type == I32:
        _from_integer(dst, scalar_type, <const i32*>src, count, rounding)
    elif src_type == U32:
        _from_integer(dst, scalar_type, <const u32*>src, count, rounding)
    elif src_type == I64:
        _from_integer(dst, scalar_type, <const i64*>src, count, rounding)
    else:
        _from_integer(dst, scalar_type, <const u64*>src, count, rounding)


cdef void _swap(Unsigned* dst, const Unsigned* src, idx count) noexcept nogil:
    cdef Unsigned swapped
    cdef idx i
    cdef size_t byte
    for i in range(count):
        swapped = 0
        for byte in range(sizeof(Unsigned)):
            swapped |= <Unsigned><u8>(src[i] >> 8 * byte) << 8 * (sizeof(Unsigned) - 1 - byte)
        dst[i] = swapped


cdef void swap_bytes(char* dst, const char* src, idx count, int size) noexcept nogil:
    if size == 2:
        _swap(<u16*>dst, <const u16*>src, count)
    elif size == 4:
        _swap(<u32*>dst, <const u32*>src, count)
    else:
        _swap(<u64*>dst, <const u64*>src, count)
