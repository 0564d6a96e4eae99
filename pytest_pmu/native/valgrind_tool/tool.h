/* A valgrind tool that only counts. backends/valgrind/tool/ starts it and reads what it finds.
 *
 * Valgrind runs one thread at a time, so nothing here needs a lock. */
#ifndef TOOL_H
#define TOOL_H

#include "pub_tool_basics.h"

#include "pub_tool_libcbase.h"
#include "pub_tool_libcprint.h"
#include "pub_tool_mallocfree.h"
#include "pub_tool_tooliface.h"
#include "pub_tool_xarray.h"

#define UNUSED __attribute__((unused))
#define OUR_LIBRARIES "/libpytest_pmu_" /* a part of their paths */
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* In the order of COLUMNS in requests.py. */
typedef enum {
    INSTRUCTIONS,
    ALLOCATIONS,
    ADDRESSES_HASHED,
    UNSTEERED, /* above 0 if type_cache.c has left any lookups to their addresses */
    FORKS,
    CONDITIONAL_BRANCHES,
    CONDITIONAL_MISSES,
    INDIRECT_BRANCHES,
    INDIRECT_MISSES,
    READS,
    WRITES,
    /* Each miss of the first level is followed by that of the last. */
    FETCH_MISSES,
    FETCH_LAST_MISSES,
    READ_MISSES,
    READ_LAST_MISSES,
    WRITE_MISSES,
    WRITE_LAST_MISSES,
    STALLS, /* see stalls.c */
    /* These are of system_calls.c and waiting.c. Times are in nanoseconds. */
    SYSTEM_CALLS,
    IO_BYTES,
    MAPPED_BYTES,
    BLOCKED,
    ASKED_TO_WAIT, /* the part of BLOCKED that was sleeps and timeouts */
    SYNCED,        /* and the part that was syncs, at their nominal time */
    ELAPSED,
    /* These are of heap.c. */
    ALLOCATED_BYTES,
    PEAK_BYTES,
    RETAINED_BYTES, /* signed */
    COLUMNS
} Column;

/* main.c */
typedef struct {
    const HChar *folder, *project;
    Bool caches, branches, stalls;
} Options;
extern Options options;

/* region.c: the counts since the region began. */
extern ULong counts[COLUMNS];
void region_init(void);
void region_zero(void);
void region_enter_thread(ThreadId thread);
void region_add_profile(XArray *text);
Bool region_request(ThreadId thread, UWord *words, UWord *result);

/* instrument.c */
IRSB *instrument(VgCallbackClosure *, IRSB *, const VexGuestLayout *, const VexGuestExtents *,
                 const VexArchInfo *, IRType, IRType);

/* caches.c and branches.c add their simulations to a block. */
void caches_init(void);
void caches_add_fetch(IRSB *block, Addr address, UInt size);
void caches_add_access(IRSB *block, IRExpr *address, Int size, Column misses, IRExpr *guard);
void branches_add_conditional(IRSB *block, Addr address, IRExpr *taken);
void branches_add_indirect(IRSB *block, Addr address, IRExpr *target);

/* stalls.c */
void stalls_begin_block(const IRSB *original, Int stack_pointer);
void stalls_add(IRSB *block, const IRStmt *statement);

/* system_calls.c */
void system_calls_init(void);

/* waiting.c */
enum { REALTIME_CLOCK, MONOTONIC_CLOCK };
void waiting_begin(void);
void waiting_end(void);
void waiting_thread_created(ThreadId thread);
void waiting_thread_ended(ThreadId thread);
void waiting_thread_runs(ThreadId thread);
void waiting_in_forked_child(void);
void waiting_clock_was_read(ThreadId thread, ULong time);
ULong waiting_time_until(ThreadId thread, UWord clock, ULong deadline);
void waiting_call_begins(ThreadId thread, ULong timeout);
Bool waiting_has_timeout(ThreadId thread);
ULong waiting_call_timed_out(ThreadId thread);
ULong waiting_call_ended(ThreadId thread);

/* cpuid.c */
Bool cpuid_add_filtered(IRSB *block, IRStmt *statement);

/* type_cache.c */
IRStmt *type_cache_steered(IRSB *block, const IRSB *original, IRStmt *statement, Addr address);
Bool type_cache_is_steered(void);

/* processes.c */
typedef enum { FOR_REGION, FOR_COMMAND, PURPOSES } Purpose;
void processes_init(void);
Bool processes_option(const HChar *option);
void processes_announce(void);
void processes_follow(Purpose purpose, const HChar *report, ThreadId only_thread);
ULong processes_stop_following(Purpose purpose);
Bool processes_is_followed(void);
void processes_unknown_instruction(Addr address);
void processes_before_call(UInt number, const UWord *arguments);
void processes_after_call(UInt number, const UWord *arguments, SysRes result);
void processes_finish(void);

/* output.c */
XArray *text_new(void);
void text_add(XArray *text, const HChar *literal);
void text_add_character(XArray *text, UInt code_point);
void text_add_string(XArray *text, const HChar *bytes);
Bool text_append_to(XArray *text, const HChar *stem, const HChar *suffix, Bool create);

#endif
