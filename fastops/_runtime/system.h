/* Shims over the processor, the operating system and OpenMP. system.pxd says what each does.
 *
 * On Windows this brings in windows.h and its many macros, so only the runtime includes it.
 */
#ifndef FASTOPS_SYSTEM_H
#define FASTOPS_SYSTEM_H
#include <stdint.h>
#include <stdlib.h>

#ifdef _OPENMP
#  include <omp.h>
#  define FO_OPENMP _OPENMP
#  define fo_processors() omp_get_num_procs()
#else
#  define FO_OPENMP 0
#  define fo_processors() 1
#endif

#if FO_OPENMP >= 201307
#  define fo_threads_are_bound() (omp_get_proc_bind() != omp_proc_bind_false)
#else
#  define fo_threads_are_bound() 0
#endif

#ifdef FASTOPS_SANITIZE
#  define FO_SANITIZED 1
#else
#  define FO_SANITIZED 0
#endif

/* ---- The processor ---- */

#if defined(__x86_64__) || defined(_M_X64)
#  include <xmmintrin.h>
#  define fo_fence() _mm_sfence()
#  define FO_STANDARD_MODE 0x1f80 /* every trap masked, and nothing else set */
#  define fo_float_mode() (_mm_getcsr() & ~0x3fu) /* the low bits only record past events */
#  define fo_set_float_mode(mode) _mm_setcsr((unsigned)(mode) | (_mm_getcsr() & 0x3f))
#elif defined(__aarch64__) && defined(__GNUC__)
#  define fo_fence() ((void)0)
#  define FO_STANDARD_MODE 0
static inline uint64_t fo_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
#  define fo_set_float_mode(mode) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)(mode)) : "memory")
#else
#  include <fenv.h>
#  define fo_fence() ((void)0)
#  define FO_STANDARD_MODE FE_TONEAREST
#  define fo_float_mode() fegetround()
#  define fo_set_float_mode(mode) fesetround((int)(mode))
#endif

#ifdef _WIN32 /* ---- Windows, which has no fork, and no limit on threads but memory ---- */

#  define WIN32_LEAN_AND_MEAN
#  include <windows.h>

#  define fo_try_lock(p) (InterlockedExchange(p, 1) == 0)
#  define fo_unlock(p) InterlockedExchange(p, 0)
#  define fo_count_up(p) InterlockedExchangeAdd(p, 1)
#  define fo_exchange(p, value) InterlockedExchangePointer(p, value)

typedef SRWLOCK fo_mutex;
#  define fo_init_mutex(m) InitializeSRWLock(m)
#  define fo_lock_mutex(m) AcquireSRWLockExclusive(m)
#  define fo_unlock_mutex(m) ReleaseSRWLockExclusive(m)

#  define fo_map(n) VirtualAlloc(NULL, n, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE)
#  define fo_unmap(p, n) VirtualFree(p, 0, MEM_RELEASE)
#  define fo_offer(p, n) VirtualAlloc(p, n, MEM_RESET, PAGE_READWRITE)

static inline double fo_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / rate.QuadPart;
}

typedef struct { HANDLE handle; void (*run)(void); } fo_thread;

static inline DWORD WINAPI fo_thread_main(void *thread) {
    ((fo_thread *)thread)->run();
    return 0;
}

static inline int fo_start_thread(fo_thread *thread, void (*run)(void)) {
    thread->run = run;
    thread->handle = CreateThread(NULL, 0, fo_thread_main, thread, 0, NULL);
    return thread->handle != NULL;
}

static inline void fo_join_thread(fo_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

#  define fo_yield() SwitchToThread()
#  define fo_preemptions() 0
#  define fo_can_start_threads(count, stack_bytes) 1
#  define fo_watch_thread() ((void)0)
#  define fo_threads_ended() 0
#  define fo_on_fork(before, in_parent, in_child) ((void)(before), (void)(in_parent), (void)(in_child))
#  define fo_was_forked() 0
#  define fo_pool_survives_fork() 1
#  define fo_can_end_pool() 0
#  define fo_end_pool() ((void)0)

#else /* ---- POSIX ---- */

#  include <dlfcn.h>
#  include <pthread.h>
#  include <sched.h>
#  include <sys/mman.h>
#  include <sys/resource.h>
#  include <time.h>
#  include <unistd.h>
#  ifdef __linux__
#    include <sys/syscall.h>
#    ifndef MADV_FREE
#      define MADV_FREE 8 /* The headers may be older than the kernel that runs the build. */
#    endif
#  endif

#  define fo_try_lock(p) (__atomic_exchange_n(p, 1, __ATOMIC_ACQUIRE) == 0)
#  define fo_unlock(p) __atomic_store_n(p, 0, __ATOMIC_RELEASE)
#  define fo_count_up(p) __atomic_fetch_add(p, 1, __ATOMIC_RELAXED)
#  define fo_exchange(p, value) __atomic_exchange_n(p, value, __ATOMIC_ACQ_REL)

typedef pthread_mutex_t fo_mutex;
#  define fo_init_mutex(m) pthread_mutex_init(m, NULL)
#  define fo_lock_mutex(m) pthread_mutex_lock(m)
#  define fo_unlock_mutex(m) pthread_mutex_unlock(m)

static inline void *fo_map(size_t n) {
    void *p = mmap(NULL, n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return p == MAP_FAILED ? NULL : p;
}
#  define fo_unmap(p, n) munmap(p, n)
#  define fo_offer(p, n) madvise(p, n, MADV_FREE)

static inline double fo_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

typedef struct { pthread_t handle; void (*run)(void); } fo_thread;

static inline void *fo_thread_main(void *thread) {
    ((fo_thread *)thread)->run();
    return NULL;
}

static inline int fo_start_thread(fo_thread *thread, void (*run)(void)) {
    thread->run = run;
    return !pthread_create(&thread->handle, NULL, fo_thread_main, thread);
}

#  define fo_join_thread(thread) pthread_join((thread)->handle, NULL)
#  define fo_yield() sched_yield()

static inline long fo_preemptions(void) {
#  ifdef RUSAGE_THREAD
    struct rusage usage;
    static __thread long seen;
    long before = seen;
    if (!getrusage(RUSAGE_THREAD, &usage)) seen = usage.ru_nivcsw;
    return seen - before;
#  else
    return 0;
#  endif
}

/* A trial thread stays at a locked gate, so that all of them exist at once. */
typedef struct { pthread_t handle; pthread_mutex_t *gate; long id; } fo_trial;

static inline void *fo_trial_main(void *argument) {
    fo_trial *trial = (fo_trial *)argument;
#  ifdef __linux__
    trial->id = syscall(SYS_gettid);
#  endif
    pthread_mutex_lock(trial->gate);
    pthread_mutex_unlock(trial->gate);
    return NULL;
}

static inline int fo_can_start_threads(int count, size_t stack_bytes) {
    fo_trial *trials = (fo_trial *)malloc(count * sizeof(fo_trial));
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t attributes;
    int started = 0;
    if (!trials) return 0;
    pthread_attr_init(&attributes);
    if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_mutex_lock(&gate);
    for (; started < count; started++) {
        trials[started].gate = &gate;
        if (pthread_create(&trials[started].handle, &attributes, fo_trial_main, trials + started)) break;
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) {
        pthread_join(trials[i].handle, NULL);
#  ifdef __linux__
        /* A joined thread counts against limits a little longer. Signal 0 asks if it is there. */
        while (!syscall(SYS_tgkill, getpid(), trials[i].id, 0)) sched_yield();
#  endif
    }
    pthread_attr_destroy(&attributes);
    free(trials);
    return started == count;
}

/* The destructor of a thread-specific value runs when its thread ends. */
static struct { pthread_once_t once; pthread_key_t key; int ready; long ended; } fo_watch = {PTHREAD_ONCE_INIT};
static inline void fo_note_end(void *unused) { fo_count_up(&fo_watch.ended); }
static inline void fo_begin_watch(void) { fo_watch.ready = !pthread_key_create(&fo_watch.key, fo_note_end); }

static inline void fo_watch_thread(void) {
    pthread_once(&fo_watch.once, fo_begin_watch);
    if (fo_watch.ready) pthread_setspecific(fo_watch.key, &fo_watch);
}
#  define fo_threads_ended() __atomic_load_n(&fo_watch.ended, __ATOMIC_RELAXED)

#  define fo_on_fork(before, in_parent, in_child) pthread_atfork(before, in_parent, in_child)

#  ifdef __GLIBC__
/* No call tells of a fork that came before this library was loaded, and sandboxes blank the flag
 * in /proc that would. But glibc counts forks, to spot a pthread_once that one interrupted: while
 * the routine runs, its control word holds that count above two bits of state. */
static struct { pthread_once_t once; int count; } fo_forks;
static inline void fo_read_forks(void) { fo_forks.count = fo_forks.once >> 2; }

static inline int fo_was_forked(void) {
    fo_forks.once = PTHREAD_ONCE_INIT;
    pthread_once(&fo_forks.once, fo_read_forks);
    return fo_forks.count != 0;
}
#  else
#    define fo_was_forked() (-1)
#  endif

/* Look in the OpenMP library that our calls reach. It is not the one that we were linked with if
 * another package has loaded its own first, as torch does. */
static inline void *fo_openmp_function(const char *name) {
    void *function = NULL;
#  ifdef _OPENMP
    Dl_info info;
    void *library = dladdr((void *)omp_get_thread_num, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) return NULL;
    function = dlsym(library, name);
    dlclose(library);
#  endif
    return function;
}

/* Only LLVM's and Intel's libraries have this function, and they start afresh in a child. */
#  define fo_pool_survives_fork() (fo_openmp_function("__kmpc_fork_call") != NULL)
#  define fo_can_end_pool() (!fo_pool_survives_fork() && fo_openmp_function("omp_pause_resource_all"))

static inline void fo_end_pool(void) {
    enum { SOFT_PAUSE = 1 };
    if (fo_can_end_pool()) ((int (*)(int))fo_openmp_function("omp_pause_resource_all"))(SOFT_PAUSE);
}

#endif

#if defined(__linux__) && defined(CPU_COUNT)
#  define fo_this_core() sched_getcpu()

#  include <sys/prctl.h>

static inline void fo_leave_core(int core, int cores_needed) {
    cpu_set_t allowed, others;
    if (prctl(PR_GET_SECCOMP)) return; /* A filter, such as systemd's, may kill for the calls below. */
    if (sched_getaffinity(0, sizeof allowed, &allowed) || CPU_COUNT(&allowed) < cores_needed) return;
    others = allowed;
    CPU_CLR(core, &others);
    if (!sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
#  define fo_this_core() (-1)
#  define fo_leave_core(core, cores_needed) ((void)0)
#endif

#ifdef MADV_HUGEPAGE
#  define fo_advise_huge_pages(p, n, wanted) madvise(p, n, (wanted) ? MADV_HUGEPAGE : MADV_NOHUGEPAGE)
#else
#  define fo_advise_huge_pages(p, n, wanted) ((void)0)
#endif

#ifdef __GLIBC__
#  include <malloc.h>
#  define fo_trim_heap() malloc_trim(0)
#else
#  define fo_trim_heap() ((void)0)
#endif

#endif
