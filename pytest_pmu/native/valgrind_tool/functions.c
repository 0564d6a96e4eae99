#include "functions.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_debuginfo.h"
#include "pub_tool_hashtable.h"
#include "pub_tool_threadstate.h"

Attribution attribution;

static VgHashTable *functions;
static Function **callers; /* by thread, while it does not run */

static const struct {
    const HChar *name;
    Role role;
} ROLES[] = {
    {"malloc", ALLOCATES},
    {"calloc", ALLOCATES},
    {"realloc", ALLOCATES},
    {"memalign", ALLOCATES},
    {"posix_memalign", ALLOCATES},
    {"aligned_alloc", ALLOCATES},
    {"valloc", ALLOCATES},
    {"pvalloc", ALLOCATES},
    {"_Py_HashPointer", HASHES_ADDRESS},
    {"Py_HashPointer", HASHES_ADDRESS},
    {"PyObject_GenericHash", HASHES_ADDRESS},
    {"builtin_id", GIVES_ADDRESS},
    {"builtin_id.lto_priv.0", GIVES_ADDRESS}, /* as link-time optimisation names it */
    {"PyArrayIdentityHash_GetItem", FINDS_NUMPY_LOOP},
    {"_PyEval_EvalFrameDefault", EVALUATES_PYTHON},
};

void functions_init(void) {
    functions = VG_(HT_construct)("functions");
    callers = VG_(calloc)("callers", VG_N_THREADS, sizeof *callers);
}

static Bool starts_with(const HChar *text, const HChar *start) {
    return VG_(strncmp)(text, start, VG_(strlen)(start)) == 0;
}

static Role role_of(const HChar *name) {
    if (starts_with(name, "__libc_"))
        name += VG_(strlen)("__libc_");
    if (starts_with(name, "hamt_node_find"))
        return FINDS_CONTEXT_VARIABLE;
    for (UInt i = 0; i < LENGTH(ROLES); i++) {
        SizeT length = VG_(strlen)(ROLES[i].name);
        if (starts_with(name, ROLES[i].name) && (name[length] == '\0' || name[length] == '@'))
            return ROLES[i].role;
    }
    return ORDINARY;
}

/* A first guess, which decides only what is tracked. profiles/frames.py has the last word. */
static Bool is_in_project(const HChar *path) {
    return options.project && starts_with(path, options.project) &&
           path[VG_(strlen)(options.project)] == '/' && !VG_(strstr)(path, "-packages/");
}

static Bool is_interpreter(const HChar *object) {
    return VG_(strstr)(object, "/bin/python") || VG_(strstr)(object, "/libpython");
}

static Bool is_header(const HChar *path) {
    const HChar *dot = VG_(strrchr)(path, '.');
    return dot && dot[1] == 'h';
}

/* A function's first instructions may be inlined from a header, so a later block can know better. */
static void find_source(Function *function, Addr address) {
    const HChar *file, *folder;
    UInt line;
    if (function->source && !is_header(function->source))
        return;
    if (!VG_(get_filename_linenum)(VG_(current_DiEpoch)(), address, &file, &folder, &line))
        return;
    if (function->source && is_header(file))
        return;
    HChar *path = VG_(malloc)("source", VG_(strlen)(folder) + VG_(strlen)(file) + 2);
    Bool whole = file[0] == '/' || !folder[0];
    VG_(sprintf)(path, "%s%s%s", whole ? "" : folder, whole ? "" : "/", file);
    function->source = path;
    function->line = line;
    function->in_project |= is_in_project(path) && !function->in_interpreter;
}

static UWord hash_of(const HChar *text) {
    UWord hash = 0;
    while (*text)
        hash = hash * 131 + (UChar)*text++;
    return hash;
}

static Word differ(const void *left, const void *right) {
    const Function *a = left, *b = right;
    return VG_(strcmp)(a->name, b->name) || VG_(strcmp)(a->object, b->object);
}

/* Code without a symbol is one nameless function for each object. Stubs and generated code have no object. */
Function *function_at(Addr address) {
    const NSegment *segment = VG_(am_find_nsegment)(address);
    Function wanted = {.object = segment ? VG_(am_get_filename)(segment) : NULL};
    if (!VG_(get_fnname)(VG_(current_DiEpoch)(), address, &wanted.name)) {
        wanted.name = "";
        if (VG_(DebugInfo_sect_kind)(NULL, address) == Vg_SectPLT)
            wanted.object = NULL;
    }
    if (!wanted.object)
        wanted.object = "";
    wanted.key = hash_of(wanted.name);
    Function *function = VG_(HT_gen_lookup)(functions, &wanted, differ);
    if (!function) {
        function = VG_(malloc)("function", sizeof *function);
        *function = wanted;
        function->name = VG_(strdup)("name", wanted.name);
        function->object = VG_(strdup)("object", wanted.object);
        function->role = role_of(function->name);
        function->in_interpreter = is_interpreter(function->object);
        function->in_project = is_in_project(function->object) && !function->in_interpreter;
        function->is_priced = VG_(strstr)(function->object, OUR_LIBRARIES) != NULL;
        function->may_stall = options.stalls && !function->in_interpreter && !function->is_priced;
        VG_(HT_add_node)(functions, function);
    }
    if (function->name[0])
        find_source(function, address);
    return function;
}

Bool function_starts_at(Addr address) {
    const HChar *name;
    return VG_(get_fnname_if_entry)(VG_(current_DiEpoch)(), address, &name);
}

void functions_leave_library(void) {
    if (attribution.slot == BELOW_PROJECT)
        attribution.caller->in_libraries += counts[INSTRUCTIONS] - attribution.called_at;
    attribution.slot &= ~BELOW_PROJECT;
}

void functions_leave_thread(ThreadId thread) {
    callers[thread] = attribution.slot & BELOW_PROJECT ? attribution.caller : NULL;
    functions_leave_library();
}

void functions_enter_thread(ThreadId thread, Bool ignored) {
    attribution = (Attribution){
        .slot = (ignored ? IN_IGNORED_THREAD : 0) | (callers[thread] ? BELOW_PROJECT : 0),
        .caller = callers[thread],
        .called_at = counts[INSTRUCTIONS],
    };
}

void functions_zero(void) {
    VG_(HT_ResetIter)(functions);
    for (Function *function; (function = VG_(HT_Next)(functions));)
        function->instructions[0] = function->instructions[1] = function->in_libraries = 0;
    attribution.called_at = counts[INSTRUCTIONS];
}

/* Each is [name, object, source, line, instructions, those below the project's code, its libraries']. */
void functions_add_profile(XArray *text) {
    const HChar *separator = "[";
    functions_leave_library();
    text_add(text, "\"functions\":[");
    VG_(HT_ResetIter)(functions);
    for (Function *function; (function = VG_(HT_Next)(functions));) {
        if (!(function->instructions[0] | function->instructions[1] | function->in_libraries))
            continue;
        const HChar *names[] = {function->name, function->object, function->source ? function->source : ""};
        text_add(text, separator);
        for (UInt i = 0; i < LENGTH(names); i++) {
            text_add_string(text, names[i]);
            text_add(text, ",");
        }
        VG_(xaprintf)(text, "%u,%llu,%llu,%llu]", function->line, function->instructions[0],
                      function->instructions[1], function->in_libraries);
        separator = ",[";
    }
    text_add(text, "]");
}
