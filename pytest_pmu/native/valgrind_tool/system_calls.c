/* Counting the program's system calls, the bytes that they move, and the time that they block it. */
#include "tool.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_machine.h"
#include "pub_tool_vki.h"
#include "pub_tool_vkiscnums.h"

#include "python.h"

enum { TIMED_OUT = 110, ABSOLUTE_TIME = 1, MAP_FOR_STACK = 0x20000, LARGE_MAPPING = 1 << 20 };
/* What a sync adds to the waiting that the program asks for, in nanoseconds, however quick the disk is. */
enum { SYNC = 5000000 };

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

static Bool syncs(UInt number) {
    return number == __NR_fsync || number == __NR_fdatasync || number == __NR_sync || number == __NR_syncfs ||
           number == __NR_msync || number == __NR_sync_file_range;
}

/* Whether the call waited for as long as the program had asked it to. */
static Bool timed_out(UInt number, SysRes result) {
    switch (number) {
#ifdef __NR_poll
    case __NR_poll:
    case __NR_select:
    case __NR_epoll_wait:
#endif
    case __NR_ppoll:
    case __NR_pselect6:
    case __NR_epoll_pwait:
    case __NR_nanosleep:
    case __NR_clock_nanosleep:
        return !sr_isError(result) && !sr_Res(result);
    }
    return sr_isError(result) && sr_Err(result) == (number == __NR_futex ? TIMED_OUT : VKI_EAGAIN);
}

/* For a call that timed out. Python's sleeps and locks give a time on the monotonic clock, not a duration. */
static ULong deadline_of(UInt number, const UWord *arguments) {
    const struct vki_timespec *time = NULL;
    if (number == __NR_clock_nanosleep && arguments[0] == MONOTONIC_CLOCK && arguments[1] & ABSOLUTE_TIME)
        time = (void *)arguments[2];
    if (number == __NR_futex && (UInt)(arguments[1] & ~VKI_FUTEX_PRIVATE_FLAG) == VKI_FUTEX_WAIT_BITSET)
        time = (void *)arguments[3];
    return time ? time->tv_sec * 1000000000ULL + time->tv_nsec : 0;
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
    waiting_call_begins(thread);
}

static void after_call(ThreadId thread, UInt number, UWord *arguments, UInt count UNUSED, SysRes result) {
    if (reads_clock(number))
        return;
    Bool asked = timed_out(number, result);
    ULong blocked = waiting_call_ended(thread, asked ? deadline_of(number, arguments) : 0);
    ULong counted = !is_left_out(number, arguments);
    ULong bytes = moves_bytes(number) && !sr_isError(result) ? sr_Res(result) : 0;
    region_enter_thread(thread); /* others may have run during the call */
    counts[SYSTEM_CALLS] += counted;
    counts[IO_BYTES] += bytes;
    counts[BLOCKED] += blocked;
    counts[ASKED_TO_WAIT] += syncs(number) ? SYNC : asked ? blocked : 0;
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
