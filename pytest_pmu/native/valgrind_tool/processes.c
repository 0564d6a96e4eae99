/* Following the processes that a region or a command starts. Any other runs natively from its next exec.
 *
 * Each appends lines of JSON to the report's two files: what happens to it in ".processes", which
 * processes.py reads, and its costs by function in ".profile". It starts from zero, hands over its counts
 * before each exec and at its end, and starts from zero again. So no work is reported twice. */
#include "tool.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_clientstate.h"
#include "pub_tool_libcfile.h"
#include "pub_tool_libcproc.h"
#include "pub_tool_machine.h"
#include "pub_tool_options.h"
#include "pub_tool_threadstate.h"
#include "pub_tool_vkiscnums.h"

#include "functions.h"
#include "python.h"

static struct {
    const HChar *path; /* without the suffix; NULL if there is none */
    ThreadId only_thread;
    ULong forks;
} reports[PURPOSES];
static const HChar *const REPORT_OPTIONS[PURPOSES] = {"--region-report", "--command-report"};

static Bool followed;   /* this process is one of those that were started */
static Bool replaced;   /* and it has made an exec since it was forked from the measuring process */
static Bool exited;     /* rather than being killed */
static Bool incomplete; /* a line could not be written, so no later one may be */
static UInt origin_node, origin_line; /* the Python line of the measuring process that started it */

Bool processes_is_followed(void) { return followed; }

void processes_follow(Purpose purpose, const HChar *report, ThreadId only_thread) {
    reports[purpose].path = report;
    reports[purpose].only_thread = only_thread;
    reports[purpose].forks = 0;
}

/* Gives the number of processes that this one has started. */
ULong processes_stop_following(Purpose purpose) {
    reports[purpose].path = NULL;
    return reports[purpose].forks;
}

static Bool covers(Purpose purpose, ThreadId thread) {
    return reports[purpose].path && (!reports[purpose].only_thread || reports[purpose].only_thread == thread);
}

/* A process that outlives its region finds the files gone, and does not make them again. */
static Bool append(XArray *text, const HChar *suffix) {
    Bool written = True;
    text_add(text, "}\n");
    for (Purpose purpose = 0; purpose < PURPOSES; purpose++)
        if (reports[purpose].path && !incomplete)
            written &= text_append_to(text, reports[purpose].path, suffix, False);
    VG_(deleteXA)(text);
    return written && !incomplete;
}

static XArray *new_event(const HChar *event, Int pid) {
    XArray *text = text_new();
    VG_(xaprintf)(text, "{\"event\":\"%s\",\"pid\":%d,\"replaced\":%d", event, pid, replaced);
    return text;
}

static void report_event(XArray *text) { incomplete = !append(text, ".processes") && followed; }

static void report_program(const HChar *event, const HChar *program) {
    XArray *text = new_event(event, VG_(getpid)());
    text_add(text, ",\"program\":");
    text_add_string(text, program);
    report_event(text);
}

static void hand_over(const HChar *event) {
    XArray *text = new_event(event, VG_(getpid)());
    VG_(xaprintf)(text, ",\"origin\":[%u,%u],", origin_node, origin_line);
    region_add_profile(text);
    append(text, ".profile");
    text = new_event(event, VG_(getpid)());
    for (Column column = 0; column < COLUMNS; column++)
        VG_(xaprintf)(text, "%s%llu", column ? "," : ",\"counts\":[", counts[column]);
    text_add(text, "]");
    report_event(text);
    region_zero();
}

static void trace_next_exec(Bool wanted) {
    HChar option[32];
    VG_(sprintf)(option, "--trace-children=%s", wanted ? "yes" : "no");
    VG_(process_dynamic_option)(cloD, option);
}

/* Valgrind gives its own arguments to the valgrind that it starts for an exec. */
static void pass_on(const HChar *name, const HChar *value) {
    HChar *option = VG_(malloc)("option", VG_(strlen)(name) + VG_(strlen)(value) + 2);
    VG_(sprintf)(option, "%s=%s", name, value);
    VG_(addToXA)(VG_(args_for_valgrind), &option);
}

Bool processes_option(const HChar *option) {
    const HChar *origin;
    HChar *comma;
    if (VG_STR_CLO(option, "--origin", origin)) {
        origin_node = VG_(strtoll10)(origin, &comma);
        origin_line = *comma ? VG_(strtoll10)(comma + 1, NULL) : 0;
        return followed = replaced = True;
    }
    return VG_STR_CLO(option, "--region-report", reports[FOR_REGION].path) ||
           VG_STR_CLO(option, "--command-report", reports[FOR_COMMAND].path);
}

void processes_announce(void) {
    if (followed)
        report_program("started", VG_(args_the_exename));
}

static void before_fork(ThreadId thread) {
    if (followed)
        return;
    python_place(&origin_node, &origin_line);
    XArray *nothing = text_new();
    for (Purpose purpose = 0; purpose < PURPOSES; purpose++) {
        /* Only once: a file that has gone is the sign that a line was lost. */
        if (covers(purpose, thread) && !reports[purpose].forks) {
            text_append_to(nothing, reports[purpose].path, ".processes", True);
            text_append_to(nothing, reports[purpose].path, ".profile", True);
        }
    }
    VG_(deleteXA)(nothing);
}

static void in_parent(ThreadId thread) {
    counts[FORKS]++;
    for (Purpose purpose = 0; purpose < PURPOSES; purpose++)
        reports[purpose].forks += covers(purpose, thread);
}

static void become_followed(ThreadId thread) {
    for (Purpose purpose = 0; purpose < PURPOSES; purpose++) {
        processes_follow(purpose, covers(purpose, thread) ? reports[purpose].path : NULL, 0);
        if (reports[purpose].path) {
            pass_on(REPORT_OPTIONS[purpose], reports[purpose].path);
            followed = True;
        }
    }
    if (followed) {
        HChar origin[32];
        VG_(sprintf)(origin, "%u,%u", origin_node, origin_line);
        pass_on("--origin", origin);
    }
}

static void in_child(ThreadId thread) {
    if (!followed)
        become_followed(thread);
    if (followed)
        region_zero();
    else
        python_stop();
    processes_announce();
}

/* Empty if it cannot be read. */
static const HChar *path_at(Addr address) {
    for (Addr end = address; VG_(am_is_valid_for_client)(end, 1, VKI_PROT_READ); end++)
        if (!*(const HChar *)end)
            return (const HChar *)address;
    return "";
}

static const HChar *word_at(const Addr *word) {
    Bool readable = VG_(am_is_valid_for_client)((Addr)word, sizeof *word, VKI_PROT_READ);
    return readable && *word ? path_at(*word) : NULL;
}

/* Moves past `start` and any `characters` that follow it. False if the text does not begin with `start`. */
static Bool skip(const HChar **text, const HChar *start, const HChar *characters) {
    if (VG_(strncmp)(*text, start, VG_(strlen)(start)))
        return False;
    *text += VG_(strlen)(start);
    *text += VG_(strspn)(*text, characters);
    return True;
}

/* multiprocessing, or joblib's copy of it, starts this for Python's lifetime, and it does none of the
 * program's work. Its command ends in -c "from multiprocessing.resource_tracker import main;main(5)". */
static Bool is_resource_tracker(const Addr *word) {
    const HChar *option = "", *code = "";
    for (; word_at(word); word++) {
        option = code;
        code = word_at(word);
    }
    const HChar *rest = VG_(strstr)(code, ".resource_tracker import");
    Bool ends_module = skip(&code, "from ", "abcdefghijklmnopqrstuvwxyz_.") && rest && rest < code;
    return !VG_(strcmp)(option, "-c") && ends_module && skip(&rest, ".resource_tracker import main;", " ") &&
           skip(&rest, "main(", "0123456789, TrueFals") && !VG_(strcmp)(rest, ")");
}

static void before_exec(const HChar *program, const Addr *words) {
    struct vg_stat file;
    Bool exists = !sr_isError(VG_(stat)(program, &file));
    /* Valgrind would refuse it, and so change what the region does. */
    Bool privileged = exists && file.mode & (VKI_S_ISUID | VKI_S_ISGID) && VKI_S_ISREG(file.mode);
    const HChar *event = privileged ? "privileged" : "exec";
    Bool left_out = is_resource_tracker(words);
    hand_over("counted");
    report_program(left_out ? "left out" : event, program);
    trace_next_exec(!privileged && !left_out && !incomplete);
}

static Bool is_last_thread(void) {
    ThreadId thread;
    Addr lowest, highest;
    UInt living = 0;
    VG_(thread_stack_reset_iter)(&thread);
    while (VG_(thread_stack_next)(&thread, &lowest, &highest))
        living++;
    return living <= 1;
}

void processes_before_call(UInt number, const UWord *arguments) {
    if (!followed)
        return;
    if (number == __NR_execve)
        before_exec(path_at(arguments[0]), (const Addr *)arguments[1]);
    else if (number == __NR_execveat)
        before_exec(path_at(arguments[1]), (const Addr *)arguments[2]);
    else if (number == __NR_exit_group || (number == __NR_exit && is_last_thread()))
        exited = True;
}

/* Only a process's parent learns which signal killed it. */
void processes_after_call(UInt number, const UWord *arguments, SysRes result) {
    if (number != __NR_wait4 || sr_isError(result) || !sr_Res(result) || !arguments[1])
        return;
    Int signal = *(const Int *)arguments[1] & 0x7F;
    if (signal && signal != 0x7F) {
        XArray *text = new_event("reaped", sr_Res(result));
        VG_(xaprintf)(text, ",\"signal\":%d", signal);
        report_event(text);
    }
}

/* The program gets SIGILL next. If it catches that, it still does not do what it would natively.
 * The measuring process has no report, and tells valgrind's log. */
void processes_unknown_instruction(Addr address) {
    enum { BYTES_SHOWN = 8 };
    XArray *text = new_event("unknown instruction", VG_(getpid)());
    text_add(text, ",\"bytes\":\"");
    for (UInt i = 0; i < BYTES_SHOWN && VG_(am_is_valid_for_client)(address + i, 1, VKI_PROT_READ); i++)
        VG_(xaprintf)(text, "%02x", ((const UChar *)address)[i]);
    text_add(text, "\",\"object\":");
    text_add_string(text, function_at(address)->object);
    if (followed) {
        report_event(text);
    } else {
        VG_(addToXA)(text, "");
        VG_(printf)("%s}\n", (const HChar *)VG_(indexXA)(text, 0));
        VG_(deleteXA)(text);
    }
}

void processes_finish(void) {
    if (followed)
        hand_over(exited ? "exited" : "killed");
}

void processes_init(void) { VG_(atfork)(before_fork, in_parent, in_child); }
