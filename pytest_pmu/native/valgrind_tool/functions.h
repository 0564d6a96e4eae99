/* Instructions by native function. */
#ifndef FUNCTIONS_H
#define FUNCTIONS_H

#include "tool.h"

typedef enum {
    ORDINARY,
    ALLOCATES,
    HASHES_ADDRESS,
    GIVES_ADDRESS,
    FINDS_CONTEXT_VARIABLE,
    FINDS_NUMPY_LOOP,
    EVALUATES_PYTHON,
} Role;

/* The bits of `attribution.slot`, which is an offset into `Function.instructions`. */
enum { BELOW_PROJECT = 8, IN_IGNORED_THREAD = 16 };

typedef struct Function {
    struct Function *next; /* these two are what valgrind's hash table needs */
    UWord key;
    ULong instructions[4];
    ULong in_libraries; /* of a function of the project: what the library code that it called cost */
    const HChar *name, *object, *source;
    UInt line;
    Role role;
    Bool in_project, in_interpreter;
    Bool is_priced; /* it is in the allocator's library; see ../price.h */
    Bool may_stall; /* stalls.c follows its accesses */
} Function;

/* The instrumented code reads and writes this. */
typedef struct {
    UWord slot;
    Function *caller; /* with BELOW_PROJECT: the project's function that made the call, */
    ULong called_at;  /* and the count of instructions then */
} Attribution;
extern Attribution attribution;

void functions_init(void);
Function *function_at(Addr address);
Bool function_starts_at(Addr address);
void functions_leave_library(void);
void functions_leave_thread(ThreadId thread);
void functions_enter_thread(ThreadId thread, Bool ignored);
void functions_zero(void);
void functions_add_profile(XArray *text);

#endif
