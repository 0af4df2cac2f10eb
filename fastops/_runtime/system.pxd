"""Shims over OpenMP, the operating system and the processor; system.h documents each."""

cdef extern from "system.h" nogil:
    enum:
        OPENMP "FO_OPENMP"

    void fence "fo_fence"()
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
