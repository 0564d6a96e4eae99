/* The time during which every thread of the process waits in a system call.
 *
 * While one thread works, the others' waiting for it costs nothing. What the kernel spent working in the
 * call, and the time until a thread that was woken got a CPU, are taken off. */
#include "tool.h"

#include "pub_tool_libcfile.h"
#include "pub_tool_threadstate.h"
#include "pub_tool_vki.h"
#include "pub_tool_vkiscnums.h"

#include "../branchless.h"

/* In nanoseconds. A shorter wait is not looked into, and a sample serves for this long. */
enum { SHORT = 100000 };
enum { THREADS_CPU_CLOCK = 3 };

typedef struct {
    ULong at;
    ULong runnable; /* how long the thread has run, or waited for a CPU */
    ULong turns;    /* how often it has got one; 0 if the kernel does not say */
} Sample;

typedef struct {
    Bool alive, in_call;
    Sample sample;
    ULong called_at, timeout; /* of its latest call */
    ULong clock_read;         /* what the monotonic clock last told it, until it waits for a deadline */
} Thread;

static Thread *threads;
static UInt working;              /* the threads that are alive and in no call */
static ULong began, idle_since;   /* `began` is 0 outside a region */

static ULong read_clock(long clock) {
    struct vki_timespec time = {0};
    system_call_unless(0, __NR_clock_gettime, clock, (long)&time, 0, 0);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

/* Of the calling thread, which is the program's own. */
static Sample sample(void) {
    HChar text[96] = "", *rest = text;
    Int file = VG_(fd_open)("/proc/thread-self/schedstat", VKI_O_RDONLY, 0);
    if (file >= 0) {
        VG_(read)(file, text, sizeof text - 1);
        VG_(close)(file);
    }
    VG_(strtoull10)(rest, &rest); /* its time on a CPU is up to a tick behind */
    ULong queued = VG_(strtoull10)(rest, &rest), turns = VG_(strtoull10)(rest, &rest);
    ULong runnable = queued + read_clock(THREADS_CPU_CLOCK);
    return (Sample){read_clock(MONOTONIC_CLOCK), runnable, turns};
}

static void set_state(ThreadId id, Bool alive, Bool in_call) {
    Thread *thread = &threads[id];
    working += (alive && !in_call) - (thread->alive && !thread->in_call);
    thread->alive = alive;
    thread->in_call = in_call;
}

void waiting_begin(void) { began = read_clock(MONOTONIC_CLOCK); }

void waiting_end(void) {
    counts[ELAPSED] = read_clock(MONOTONIC_CLOCK) - began;
    began = 0;
}

void waiting_thread_created(ThreadId thread) {
    if (!threads)
        threads = VG_(calloc)("waiting", VG_N_THREADS, sizeof *threads);
    set_state(thread, True, False);
    threads[thread].sample = (Sample){0};
}

void waiting_thread_ended(ThreadId thread) {
    set_state(thread, False, False);
    idle_since = read_clock(MONOTONIC_CLOCK);
}

/* A signal's handler runs in the middle of a call. */
void waiting_thread_runs(ThreadId thread) { set_state(thread, True, False); }

void waiting_in_forked_child(void) {
    VG_(memset)(threads, 0, VG_N_THREADS * sizeof *threads);
    working = began = 0;
}

void waiting_clock_was_read(ThreadId thread, ULong time) { threads[thread].clock_read = time; }

/* Python's sleeps and locks add their duration to a reading of the monotonic clock. Counting from that
 * reading gives the duration back, however long the thread took to get here. */
ULong waiting_time_until(ThreadId thread, UWord clock, ULong deadline) {
    ULong read = threads[thread].clock_read;
    ULong from = clock == MONOTONIC_CLOCK && read > began ? read : read_clock(clock);
    threads[thread].clock_read = 0;
    return deadline > from ? deadline - from : 0;
}

/* `timeout` is 0 if the call has none. */
void waiting_call_begins(ThreadId id, ULong timeout) {
    Thread *thread = &threads[id];
    set_state(id, True, True);
    thread->timeout = timeout;
    if (!began && !timeout)
        return;
    idle_since = thread->called_at = read_clock(MONOTONIC_CLOCK);
    if (began && idle_since - thread->sample.at > SHORT)
        thread->sample = sample();
}

Bool waiting_has_timeout(ThreadId thread) { return threads[thread].timeout != 0; }

/* Gives the call's timeout, less the time until the last other thread began to wait too. */
ULong waiting_call_timed_out(ThreadId id) {
    const Thread *thread = &threads[id];
    Bool was_idle = began && !working;
    ULong busy = idle_since - thread->called_at;
    set_state(id, True, False);
    return was_idle && thread->timeout > busy ? thread->timeout - busy : 0;
}

/* Gives the time for which the process was blocked until this call ended. */
ULong waiting_call_ended(ThreadId thread) {
    Bool was_idle = began && !working;
    set_state(thread, True, False);
    if (!was_idle || read_clock(MONOTONIC_CLOCK) - idle_since < SHORT)
        return 0;
    Sample before = threads[thread].sample, after = threads[thread].sample = sample();
    /* A hypervisor can stop a thread that never gave up its CPU. */
    if (after.turns && after.turns == before.turns)
        return 0;
    /* A call that began before the region has no sample of its own. */
    ULong idle = after.at - idle_since;
    ULong runnable = before.at < began - SHORT ? 0 : after.runnable - before.runnable;
    return idle > runnable ? idle - runnable : 0;
}
