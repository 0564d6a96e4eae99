/* Instructions by Python stack and line, found by reading the interpreter's memory. */
#ifndef PYTHON_H
#define PYTHON_H

#include "tool.h"

/* Addresses and offsets, in the order of `Layout` in layout.py, which says what each is. */
typedef struct {
    UWord evaluator, thread_state, thread_state_at, code_type, code_destructor, str_type;
    UWord state_to_holder, holder_to_frame, frame_previous, frame_code, frame_instruction;
    UWord object_type, object_size;
    UWord code_name, code_file, code_first_line, code_line_table, code_units;
    UWord bytes_data, str_state, str_kind_shift, ascii_data, unicode_data;
    UWord lines;
} Layout;
extern Layout layout;

/* code.c: a copy of what is needed of a code object, which may not live to the region's end. */
typedef struct Code {
    struct Code *next; /* these two are what valgrind's hash table needs */
    UWord address;     /* 0 once it is destroyed */
    Addr line_table;
    UInt first_line, units, slots;
    UInt *slot_of_unit; /* each run of code units on one line has a slot; slot 0 is for an unknown line */
    UInt *line_of_slot;
    const HChar *name, *file; /* escaped for JSON */
    Bool in_library;          /* its lines are not told apart */
    Bool is_shim;             /* the interpreter's own glue, which stands in no traceback */
    Int number;               /* in the profile that is being written */
} Code;

Code *code_at(Addr address);
Bool code_is_at(const Code *code, Addr address);
void code_forget(Addr address);
void code_forget_all(void);
Bool code_end_warmup(UWord offset);

/* What a slot has cost beside instructions. The first ones are in the order of EXTRA_COLUMNS in profile.py. */
typedef struct {
    ULong held_at_peak, allocated, system_calls, io_bytes, blocked, stalls;
    ULong held, peak_number; /* see heap.c */
} Extras;

/* tree.c: the calls of the region. */
typedef struct Node {
    struct Node *parent;
    struct Edge *edges;
    Code *code;       /* NULL for the root */
    UInt called_from; /* the parent's line */
    UInt number;
    Bool outside; /* it was running when the region began */
    Bool needed;
    Extras *extras; /* by slot; NULL until there are any */
    ULong costs[]; /* by slot */
} Node;

void *tree_allocate(SizeT size);
Bool tree_has_room(void);
Node *tree_new(void);
Node *tree_callee(Node *caller, UInt line, Addr code_address, Bool outside);
Extras *tree_extras(Node *node, UInt slot);
void tree_zero(void);
void tree_add_profile(XArray *text);

/* stacks.c: following each thread's frames. */
extern UWord python_charging;
void python_init(void);
void python_describe(ThreadId thread, const Layout *described);
void python_found_evaluator(Addr address);
Bool python_is_evaluator(Addr address);
Bool python_is_code_destructor(Addr address);
Bool python_is_in_interpreter(Addr address);
void python_evaluator_entered(Addr thread_state);
void python_code_destroyed(Addr address);
void python_charge(void);
void python_leave_thread(void);
void python_enter_thread(ThreadId thread, Bool ignored);
Extras *python_extras(void);
void python_thread_created(ThreadId thread);
void python_start(void);
void python_stop(void);
void python_zero(void);
void python_place(UInt *node, UInt *line);
void python_add_profile(XArray *text);

#endif
