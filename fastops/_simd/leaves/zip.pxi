# The leaf that interleaves two to four rows. The compiler vectorises the plain loops.


cdef inline void _zip_items(
    Unsigned* dst, const char* src, const idx* src_rows, int rows, idx count
) noexcept nogil:
    cdef const Unsigned* first = <const Unsigned*>(src + src_rows[0])
    cdef const Unsigned* second = <const Unsigned*>(src + src_rows[1])
    cdef const Unsigned* third = <const Unsigned*>(src + src_rows[min(2, rows - 1)])
    cdef const Unsigned* fourth = <const Unsigned*>(src + src_rows[rows - 1])
    cdef Unsigned a, b, c, d
    cdef idx i
    for i in range(count):
        a, b, c, d = first[i], second[i], third[i], fourth[i]
        dst[0], dst[1] = a, b
        if rows > 2:
            dst[2] = c
        if rows > 3:
            dst[3] = d
        dst += rows


cdef inline void _zip_by_rows(
    Unsigned* dst, const char* src, const idx* src_rows, int rows, idx count
) noexcept nogil:
    if rows == 2:
        _zip_items(dst, src, src_rows, 2, count)
    elif rows == 3:
        _zip_items(dst, src, src_rows, 3, count)
    else:
        _zip_items(dst, src, src_rows, 4, count)


cdef void zip_rows(
    char* dst, const char* src, const idx* src_rows, int rows, idx count, idx size
) noexcept nogil:
    """Take an item of 1, 2, 4 or 8 bytes from each row in turn, `count` times."""
    if size == 1:
        _zip_by_rows(<u8*>dst, src, src_rows, rows, count)
    elif size == 2:
        _zip_by_rows(<u16*>dst, src, src_rows, rows, count)
    elif size == 4:
        _zip_by_rows(<u32*>dst, src, src_rows, rows, count)
    else:
        _zip_by_rows(<u64*>dst, src, src_rows, rows, count)
