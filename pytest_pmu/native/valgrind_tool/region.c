/* The client requests that begin and end a region, and the threads that count in it. */
#include "tool.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_clreq.h"
#include "pub_tool_libcproc.h"

#include "functions.h"
#include "heap.h"
#include "python.h"

/* These three are mirrored in requests.py. */
enum { BEGIN = VG_USERREQ_TOOL_BASE('P', 'M'), END, BEGIN_COMMAND, END_COMMAND, DESCRIBE_PYTHON, END_WARMUP };
enum { ALL_THREADS = 1, CHILDREN = 2, PROFILE = 4 };
typedef struct {
    ULong flags;
    ULong number; /* set at the beginning: the report's files are FOLDER/PID.NUMBER.* */
    ULong heap;   /* the address of the allocator's counts, or 0 */
    ULong counts[COLUMNS];
} Exchange;

ULong counts[COLUMNS];

static ThreadId running;
static ThreadId only_thread;            /* the one thread that counts, if not all do */
static ULong counts_put_aside[COLUMNS]; /* while another one runs */
static HChar *reports[PURPOSES];

static Bool is_ignored(ThreadId thread) { return only_thread && thread != only_thread; }

void region_enter_thread(ThreadId thread) {
    if (thread == running)
        return;
    python_leave_thread();
    functions_leave_thread(running);
    if (only_thread && running == only_thread)
        VG_(memcpy)(counts_put_aside, counts, sizeof counts);
    else if (thread == only_thread)
        VG_(memcpy)(counts, counts_put_aside, sizeof counts);
    functions_enter_thread(thread, is_ignored(thread));
    python_enter_thread(thread, is_ignored(thread));
    running = thread;
}

static void thread_runs(ThreadId thread, ULong blocks UNUSED) {
    waiting_thread_runs(thread);
    region_enter_thread(thread);
}

static void thread_created(ThreadId parent UNUSED, ThreadId thread) {
    python_thread_created(thread);
    waiting_thread_created(thread);
}

static void count_all_threads(ThreadId thread) {
    only_thread = 0;
    functions_leave_thread(thread);
    functions_enter_thread(thread, False);
}

/* The parent's reports are not the child's to write a profile to. */
static void in_forked_child(ThreadId thread) {
    count_all_threads(thread);
    reports[FOR_REGION] = NULL;
    waiting_in_forked_child();
}

void region_init(void) {
    VG_(track_start_client_code)(thread_runs);
    VG_(track_pre_thread_ll_create)(thread_created);
    VG_(track_pre_thread_ll_exit)(waiting_thread_ended);
    VG_(atfork)(NULL, NULL, in_forked_child);
}

void region_zero(void) {
    VG_(memset)(counts, 0, sizeof counts);
    functions_zero();
    python_zero();
}

/* The members of a JSON object. */
void region_add_profile(XArray *text) {
    functions_add_profile(text);
    python_add_profile(text);
}

static const HChar *new_report(Purpose purpose, Exchange *exchange) {
    static ULong number;
    if (!reports[purpose])
        reports[purpose] = VG_(malloc)("report", VG_(strlen)(options.folder) + 64);
    exchange->number = ++number;
    VG_(sprintf)(reports[purpose], "%s/%d.%llu", options.folder, VG_(getpid)(), number);
    return reports[purpose];
}

static void begin(ThreadId thread, Exchange *exchange) {
    const HChar *report = new_report(FOR_REGION, exchange);
    only_thread = exchange->flags & ALL_THREADS ? 0 : thread;
    processes_follow(FOR_REGION, exchange->flags & CHILDREN ? report : NULL, only_thread);
    python_stop();
    region_zero();
    heap_begin(exchange->heap);
    if (exchange->flags & PROFILE)
        python_start();
    waiting_begin();
}

static void end(ThreadId thread, Exchange *exchange) {
    waiting_end();
    heap_end();
    VG_(memcpy)(exchange->counts, is_ignored(thread) ? counts_put_aside : counts, sizeof counts);
    exchange->counts[UNSTEERED] += !type_cache_is_steered();
    exchange->counts[FORKS] = processes_stop_following(FOR_REGION);
    if (exchange->flags & PROFILE && reports[FOR_REGION]) {
        XArray *text = text_new();
        text_add(text, "{");
        region_add_profile(text);
        text_add(text, "}\n");
        text_append_to(text, reports[FOR_REGION], ".profile", !exchange->counts[FORKS]);
        VG_(deleteXA)(text);
    }
    python_stop();
    count_all_threads(thread);
}

Bool region_request(ThreadId thread, UWord *words, UWord *result) {
    if (!VG_IS_TOOL_USERREQ('P', 'M', words[0]))
        return False;
    *result = 0;
    /* A forked child may go on to the end of its parent's region. It counts until it exits. */
    if (processes_is_followed())
        return True;
    SizeT size = words[0] == DESCRIBE_PYTHON ? sizeof(Layout)
                 : words[0] == END_WARMUP    ? offsetof(Exchange, heap)
                                             : sizeof(Exchange);
    if (!VG_(am_is_valid_for_client)(words[1], size, VKI_PROT_READ | VKI_PROT_WRITE))
        return True;
    Exchange *exchange = (Exchange *)words[1];
    switch (words[0]) {
    case BEGIN:
        begin(thread, exchange);
        return True;
    case END:
        end(thread, exchange);
        return True;
    case BEGIN_COMMAND:
        processes_follow(FOR_COMMAND, new_report(FOR_COMMAND, exchange), thread);
        return True;
    case END_COMMAND:
        exchange->counts[FORKS] = processes_stop_following(FOR_COMMAND);
        return True;
    case DESCRIBE_PYTHON:
        python_describe(thread, (const Layout *)words[1]);
        return True;
    case END_WARMUP: /* the first word is an offset, and the second the answer */
        exchange->number = layout.code_type && code_end_warmup(exchange->flags);
        return True;
    default:
        return False;
    }
}
