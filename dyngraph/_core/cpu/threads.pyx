"""One small pool of threads, which spin briefly between jobs and then sleep."""

from libcpp.atomic cimport atomic, memory_order_relaxed

from ..layout cimport parse_int, round_up
from .memory cimport give_back, take

from .cores import usable_cores

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_atfork(void*, void*, void (*)() noexcept nogil)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t*)
    int fesetenv(const fenv_t*)

cdef extern from * nogil:
    """
    #include <atomic>
    #include <chrono>
    #include <sched.h>
    struct alignas(128) DgWorker {
        std::atomic<int> has_part, asleep, taken;
        pthread_cond_t wake;
    };
    static inline double dg_now() {
        return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    }
    #if defined(__x86_64__)
    #define dg_pause() __builtin_ia32_pause()
    #else
    #define dg_pause() __asm__ volatile("yield")
    #endif
    """
    cdef cppclass Worker "DgWorker":
        atomic[int] has_part  # whoever turns this from 1 to 0 does the part
        atomic[int] asleep
        atomic[int] taken  # how many pieces of its part have been begun
        pthread_cond_t wake
    double now "dg_now"()
    void pause "dg_pause"()
    int sched_yield()

cdef enum:
    MAX_THREADS = 256
    SPINS_PER_YIELD = 256
    MOST_PIECES = 8  # of one thread's part

# Costs are rough nanoseconds on one core. A thread is worth waking for a GRAIN of work.
cdef double GRAIN = 4000
# The least cost of a piece, and more for each byte of scratch, which a task may have to prepare in every call.
cdef double PIECE = 2 * GRAIN, PIECE_PER_BYTE = 2
cdef double SPIN_SECONDS = 0.0005


cdef struct Job:
    Task task
    void* data
    int64_t units
    int parts, pieces  # of each part
    char* scratch
    int64_t scratch_size
    fenv_t rounding


cdef Job shared
cdef Worker workers[MAX_THREADS]  # the calling thread is number 0
cdef atomic[int] unfinished
cdef pthread_mutex_t sleep_lock
# The GIL guards these.
cdef int thread_count = min(usable_cores(), MAX_THREADS)
cdef int started = 1
cdef bint busy = False


cdef void do_piece(const Job* job, int piece, int thread) noexcept nogil:
    cdef int64_t each = job.units // (job.parts * job.pieces), extra = job.units % (job.parts * job.pieces)
    cdef int64_t begin = each * piece + min(piece, extra)
    job.task(job.data, begin, begin + each + (piece < extra), job.scratch + thread * job.scratch_size)


cdef void do_part(const Job* job, int part) noexcept nogil:
    """Its own pieces first, which its cache may hold, and then what slower threads have left."""
    cdef int turn, owner, piece
    if job.pieces == 1:
        do_piece(job, part, part)
        return
    for turn in range(job.parts):
        owner = (part + turn) % job.parts
        while workers[owner].taken.load(memory_order_relaxed) < job.pieces:
            piece = workers[owner].taken.fetch_add(1)
            if piece < job.pieces:
                do_piece(job, owner * job.pieces + piece, part)


cdef void wait_for_part(Worker* worker) noexcept nogil:
    cdef double deadline = now() + SPIN_SECONDS
    while now() < deadline:
        for _ in range(SPINS_PER_YIELD):
            if worker.has_part.load(memory_order_relaxed):
                return
            pause()
        sched_yield()
    pthread_mutex_lock(&sleep_lock)
    worker.asleep.store(1)
    if not worker.has_part.load():
        pthread_cond_wait(&worker.wake, &sleep_lock)
    worker.asleep.store(0)
    pthread_mutex_unlock(&sleep_lock)


cdef void* serve(void* argument) noexcept nogil:
    cdef int part = <int><size_t>argument
    while True:
        wait_for_part(&workers[part])
        if workers[part].has_part.exchange(0):
            fesetenv(&shared.rounding)
            do_part(&shared, part)
            unfinished.fetch_sub(1)


cdef void share_out() noexcept nogil:
    cdef int part
    cdef unsigned spins = 0
    fegetenv(&shared.rounding)
    unfinished.store(shared.parts - 1)
    for part in range(shared.parts if shared.pieces > 1 else 0):
        workers[part].taken.store(0, memory_order_relaxed)
    for part in range(1, shared.parts):
        workers[part].has_part.store(1)
        if workers[part].asleep.load():
            pthread_mutex_lock(&sleep_lock)
            pthread_cond_signal(&workers[part].wake)
            pthread_mutex_unlock(&sleep_lock)
    do_part(&shared, 0)
    # A worker that has not begun by now is asleep or has no core, so do not wait for it.
    for part in range(1, shared.parts):
        if workers[part].has_part.exchange(0):
            do_part(&shared, part)
            unfinished.fetch_sub(1)
    while unfinished.load():
        pause()
        spins += 1
        if spins % SPINS_PER_YIELD == 0:
            sched_yield()


cdef int start_workers(int wanted) noexcept:
    """Return how many threads there are to use, which is fewer than wanted if the system refuses more."""
    global started
    cdef pthread_t thread
    while started < wanted:
        workers[started].has_part.store(0)
        workers[started].asleep.store(0)
        pthread_cond_init(&workers[started].wake, NULL)
        if pthread_create(&thread, NULL, serve, <void*><size_t>started):
            break
        pthread_detach(thread)
        started += 1
    return min(started, wanted)


cdef void forget_workers() noexcept nogil:
    """A forked child has none of its parent's threads."""
    global started, busy
    started = 1
    busy = False
    pthread_mutex_init(&sleep_lock, NULL)


cdef int threads_for(double cost) noexcept nogil:
    return <int>max(1.0, min(<double>thread_count, cost / GRAIN))


cdef int parallel(Task task, void* data, int64_t units, double cost, int64_t scratch_size) except -1:
    """Run a task over all units, in several calls on each thread. Each gets `scratch_size` bytes of its own."""
    global busy, shared
    if units == 0:
        return 0
    cdef Job job
    job.task = task
    job.data = data
    job.units = units
    job.parts = 1 if busy else start_workers(min(threads_for(cost), units))
    job.scratch_size = round_up(scratch_size, 128)
    job.scratch = take(job.parts * job.scratch_size) if scratch_size else <char*>NULL
    if job.parts > 1:
        busy = True
        most = min(units // job.parts, <int64_t>MOST_PIECES)
        job.pieces = <int>max(1.0, min(<double>most, cost / job.parts / (PIECE + PIECE_PER_BYTE * scratch_size)))
        shared = job
        with nogil:
            share_out()
        busy = False
    elif cost > 2 * GRAIN:
        with nogil:
            task(data, 0, units, job.scratch)
    else:
        task(data, 0, units, job.scratch)
    if scratch_size:
        give_back(job.scratch, job.parts * job.scratch_size)
    return 0


def get_num_threads():
    """How many threads a kernel may use."""
    return thread_count


def set_num_threads(count):
    """Set how many threads a kernel may use. No result depends on it."""
    global thread_count
    if not 1 <= parse_int("set_num_threads", "the count", count) <= MAX_THREADS:
        raise RuntimeError(f"set_num_threads: expected 1 to {MAX_THREADS} threads, got {count}")
    thread_count = count


forget_workers()
pthread_atfork(NULL, NULL, forget_workers)
