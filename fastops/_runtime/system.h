/* Shims over OpenMP, the operating system and the processor.
 *
 * On Windows this brings in windows.h and its many macros, so only the runtime includes it.
 */
#ifndef FASTOPS_SYSTEM_H
#define FASTOPS_SYSTEM_H
#include <stddef.h>

#ifdef __GNUC__
#  define FO_PER_THREAD __thread
#else
#  define FO_PER_THREAD __declspec(thread)
#endif

/* Stores that bypass the cache become visible to other threads only after this. */
#if defined(__GNUC__) && defined(__x86_64__)
#  include <xmmintrin.h>
#  define fo_fence() _mm_sfence()
#else
#  define fo_fence() ((void)0)
#endif

#ifdef _OPENMP
#  include <omp.h>
#  define FO_OPENMP _OPENMP
#else
#  define FO_OPENMP 0
#endif

/* Note whether the calling thread has OpenMP workers of ours; return the previous note. */
static inline int fo_swap_team_mark(int mark) {
    static FO_PER_THREAD int noted;
    int previous = noted;
    noted = mark;
    return previous;
}

#ifdef _WIN32
#  define WIN32_LEAN_AND_MEAN
#  include <windows.h>
#  define fo_try_lock(p) (InterlockedExchange(p, 1) == 0)
#  define fo_unlock(p) InterlockedExchange(p, 0)
#  define fo_map(n) VirtualAlloc(NULL, n, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE)
#  define fo_unmap(p, n) VirtualFree(p, 0, MEM_RELEASE)
#  define fo_offer(p, n) VirtualAlloc(p, n, MEM_RESET, PAGE_READWRITE)
#  define fo_release_team() ((void)0)
#  define fo_preemptions() 0
static inline double fo_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / rate.QuadPart;
}
#else
#  include <dlfcn.h>
#  include <sys/mman.h>
#  include <sys/resource.h>
#  include <time.h>
#  define fo_try_lock(p) (__atomic_exchange_n(p, 1, __ATOMIC_ACQUIRE) == 0)
#  define fo_unlock(p) __atomic_store_n(p, 0, __ATOMIC_RELEASE)
#  define fo_unmap(p, n) munmap(p, n)
#  define fo_offer(p, n) madvise(p, n, MADV_FREE)
static inline void *fo_map(size_t n) {
    void *p = mmap(NULL, n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return p == MAP_FAILED ? NULL : p;
}
static inline double fo_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}
/* How often the calling thread has had to give up its core since it last asked. */
static inline long fo_preemptions(void) {
#  ifdef RUSAGE_THREAD
    struct rusage usage;
    static FO_PER_THREAD long seen;
    long before = seen;
    if (!getrusage(RUSAGE_THREAD, &usage)) seen = usage.ru_nivcsw;
    return seen - before;
#  else
    return 0;
#  endif
}
/* End the calling thread's idle OpenMP workers. Only libgomp needs it, and is safe to ask. */
static inline void fo_release_team(void) {
#  if defined(_OPENMP) && defined(__linux__) && !defined(KMP_VERSION_MAJOR)
    Dl_info info;
    void *library = dladdr((void *)omp_get_thread_num, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) return;
    int (*pause)(int) = (int (*)(int))dlsym(library, "omp_pause_resource_all");
    if (pause && !dlsym(library, "__kmpc_fork_call")) pause(1);
    dlclose(library);
#  endif
}
#endif

#ifdef MADV_HUGEPAGE
#  define fo_want_huge_pages(p, n) madvise(p, n, MADV_HUGEPAGE)
#else
#  define fo_want_huge_pages(p, n) ((void)0)
#endif

#endif
