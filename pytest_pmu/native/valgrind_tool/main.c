/* The tool's options, and its registration with valgrind. */
#include "tool.h"

#include "pub_tool_options.h"

#include "functions.h"
#include "memory.h"
#include "python.h"

Options options = {.folder = "."};

static Bool read_option(const HChar *option) {
    return VG_STR_CLO(option, "--folder", options.folder) ||
           VG_STR_CLO(option, "--project", options.project) ||
           VG_BOOL_CLO(option, "--caches", options.caches) ||
           VG_BOOL_CLO(option, "--stalls", options.stalls) ||
           VG_BOOL_CLO(option, "--branches", options.branches) || processes_option(option);
}

static void print_usage(void) {
    VG_(printf)("    --folder=PATH       where profiles and the reports of child processes go\n"
                "    --project=PATH      native code from here answers for the libraries that it calls\n"
                "    --caches=no|yes     simulate caches [no]\n"
                "    --stalls=no|yes     estimate the cycles that cache misses take [no]\n"
                "    --branches=no|yes   simulate a branch predictor [no]\n");
}

static void print_nothing(void) {}

static void after_options(void) {
    /* Either would put instructions in a block that do not run each time that it does. */
    VG_(clo_vex_control).guest_chase = False;
    VG_(clo_vex_control).iropt_unroll_thresh = 0;
    functions_init();
    python_init();
    region_init();
    if (options.caches)
        caches_init();
    processes_announce();
}

static void at_exit(Int status UNUSED) { processes_finish(); }

static void before_options(void) {
    VG_(details_name)("pmu");
    VG_(details_version)(NULL);
    VG_(details_description)("the counting tool of pytest-pmu");
    VG_(details_copyright_author)("By the authors of pytest-pmu.");
    VG_(details_bug_reports_to)("pytest-pmu");
    VG_(details_avg_translation_sizeB)(300);
    VG_(basic_tool_funcs)(after_options, instrument, at_exit);
    VG_(needs_command_line_options)(read_option, print_usage, print_nothing);
    VG_(needs_client_requests)(region_request);
    /* No stack is ever unwound, so the other registers need not be current at each memory access. */
    VG_(clo_vex_control).iropt_register_updates_default = VexRegUpdSpAtMemAccess;
    VG_(clo_px_file_backed) = VexRegUpdSpAtMemAccess;
    memory_init();
    processes_init();
    system_calls_init();
}

VG_DETERMINE_INTERFACE_VERSION(before_options)
