/* Counting the program's system calls, the bytes that they move, and the time that they block it. */
#include "tool.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_machine.h"
#include "pub_tool_vki.h"
#include "pub_tool_vkiscnums.h"

#include "python.h"

enum { TIMED_OUT = 110, ABSOLUTE_TIME = 1, MAP_FOR_STACK = 0x20000, LARGE_MAPPING = 1 << 20 };
enum { MSYNC_WAITS = 4, SYNC_RANGE_WAITS = 1 | 4 };
/* In nanoseconds. A sync counts as this long, however quick or slow the disk is. */
enum { MICROSECOND = 1000, MILLISECOND = 1000000, SYNC = 5 * MILLISECOND };

/* Natively the clocks need no system call. */
static Bool reads_clock(UInt number) {
    switch (number) {
#ifdef __NR_time
    case __NR_time:
#endif
    case __NR_clock_gettime:
    case __NR_clock_getres:
    case __NR_gettimeofday:
    case __NR_getcpu:
        return True;
    }
    return False;
}

static Bool maps_memory(UInt number, const UWord *arguments) {
    return number == __NR_mmap && arguments[3] & VKI_MAP_ANONYMOUS;
}

/* How many of these there are depends on the heap's history, or on which thread runs when. */
static Bool is_left_out(UInt number, const UWord *arguments) {
    switch (number) {
    case __NR_brk:
    case __NR_munmap:
    case __NR_mremap:
    case __NR_madvise:
    case __NR_futex:
    case __NR_sched_yield:
    case __NR_nanosleep: /* the allocator's; libc sleeps with clock_nanosleep */
        return True;
    }
    return maps_memory(number, arguments);
}

static Bool moves_bytes(UInt number) {
    switch (number) {
    case __NR_read:
    case __NR_readv:
    case __NR_pread64:
    case __NR_preadv:
    case __NR_preadv2:
    case __NR_recvfrom:
    case __NR_recvmsg:
    case __NR_write:
    case __NR_writev:
    case __NR_pwrite64:
    case __NR_pwritev:
    case __NR_pwritev2:
    case __NR_sendto:
    case __NR_sendmsg:
    case __NR_sendfile:
    case __NR_splice:
    case __NR_copy_file_range:
        return True;
    }
    return False;
}

static Bool syncs(UInt number, const UWord *arguments) {
    return number == __NR_fsync || number == __NR_fdatasync || number == __NR_sync || number == __NR_syncfs ||
           (number == __NR_msync && arguments[2] & MSYNC_WAITS) ||
           (number == __NR_sync_file_range && arguments[3] & SYNC_RANGE_WAITS);
}

/* Of a timespec, whose `fraction` is 1, or a timeval. 0 if there is none. */
static ULong time_at(Addr address, ULong fraction) {
    const Long *time = (const Long *)address;
    Bool readable = address && VG_(am_is_valid_for_client)(address, 2 * sizeof *time, VKI_PROT_READ);
    return readable ? time[0] * 1000000000ULL + time[1] * fraction : 0;
}

static ULong milliseconds(Int timeout) { return timeout > 0 ? (ULong)timeout * MILLISECOND : 0; }

static ULong timeout_of_futex(ThreadId thread, const UWord *arguments) {
    UInt operation = arguments[1] & ~(VKI_FUTEX_PRIVATE_FLAG | VKI_FUTEX_CLOCK_REALTIME);
    UWord clock = arguments[1] & VKI_FUTEX_CLOCK_REALTIME ? REALTIME_CLOCK : MONOTONIC_CLOCK;
    if (operation == VKI_FUTEX_WAIT_BITSET && arguments[3])
        return waiting_time_until(thread, clock, time_at(arguments[3], 1));
    return operation == VKI_FUTEX_WAIT ? time_at(arguments[3], 1) : 0;
}

/* How long the program asks the call to wait at most, or 0. Some calls overwrite it. */
static ULong timeout_of(ThreadId thread, UInt number, const UWord *arguments) {
    switch (number) {
#ifdef __NR_poll
    case __NR_poll:
        return milliseconds(arguments[2]);
    case __NR_select:
        return time_at(arguments[4], MICROSECOND);
    case __NR_epoll_wait:
#endif
    case __NR_epoll_pwait:
        return milliseconds(arguments[3]);
    case __NR_nanosleep:
        return time_at(arguments[0], 1);
    case __NR_ppoll:
    case __NR_rt_sigtimedwait:
        return time_at(arguments[2], 1);
    case __NR_semtimedop:
        return time_at(arguments[3], 1);
    case __NR_pselect6:
        return time_at(arguments[4], 1);
    case __NR_clock_nanosleep: {
        ULong time = time_at(arguments[2], 1);
        return arguments[1] & ABSOLUTE_TIME ? waiting_time_until(thread, arguments[0], time) : time;
    }
    case __NR_futex:
        return timeout_of_futex(thread, arguments);
    }
    return 0;
}

/* For a call that has a timeout. */
static Bool timed_out(UInt number, SysRes result) {
    if (number == __NR_futex || number == __NR_rt_sigtimedwait || number == __NR_semtimedop)
        return sr_isError(result) && sr_Err(result) == (number == __NR_futex ? TIMED_OUT : VKI_EAGAIN);
    return !sr_isError(result) && !sr_Res(result);
}

/* Memory that an allocator other than ours takes from the system. */
static ULong mapped_elsewhere(ThreadId thread, UInt number, const UWord *arguments) {
    if (!maps_memory(number, arguments) || arguments[1] < LARGE_MAPPING || arguments[3] & MAP_FOR_STACK)
        return 0;
    const NSegment *segment = VG_(am_find_nsegment)(VG_(get_IP)(thread));
    const HChar *caller = segment ? VG_(am_get_filename)(segment) : NULL;
    return caller && VG_(strstr)(caller, OUR_LIBRARIES) ? 0 : arguments[1];
}

static void before_call(ThreadId thread, UInt number, UWord *arguments, UInt count UNUSED) {
    if (reads_clock(number))
        return;
    processes_before_call(number, arguments);
    waiting_call_begins(thread, timeout_of(thread, number, arguments));
}

static void after_call(ThreadId thread, UInt number, UWord *arguments, UInt count UNUSED, SysRes result) {
    if (number == __NR_clock_gettime && arguments[0] == MONOTONIC_CLOCK && !sr_isError(result))
        waiting_clock_was_read(thread, time_at(arguments[1], 1));
    if (reads_clock(number))
        return;
    Bool asked = waiting_has_timeout(thread) && timed_out(number, result);
    ULong waited = asked ? waiting_call_timed_out(thread) : waiting_call_ended(thread);
    ULong synced = syncs(number, arguments) && !sr_isError(result) ? SYNC : 0;
    ULong blocked = synced ? synced : waited;
    ULong counted = !is_left_out(number, arguments);
    ULong bytes = moves_bytes(number) && !sr_isError(result) ? sr_Res(result) : 0;
    region_enter_thread(thread); /* others may have run during the call */
    counts[SYSTEM_CALLS] += counted;
    counts[IO_BYTES] += bytes;
    counts[BLOCKED] += blocked;
    counts[ASKED_TO_WAIT] += asked ? blocked : 0;
    counts[SYNCED] += synced;
    counts[MAPPED_BYTES] += mapped_elsewhere(thread, number, arguments);
    Extras *line = counted || blocked ? python_extras() : NULL;
    if (line) {
        line->system_calls += counted;
        line->io_bytes += bytes;
        line->blocked += blocked;
    }
    processes_after_call(number, arguments, result);
}

void system_calls_init(void) { VG_(needs_syscall_wrapper)(before_call, after_call); }
