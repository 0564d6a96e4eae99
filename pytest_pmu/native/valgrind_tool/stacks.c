/* Charging instructions to the Python line that is running, with no help from the program.
 *
 * At each indirect jump in the interpreter, and whenever its evaluator is entered, the thread's current frame
 * still points to the bytecode that has just run. Its cost is all that ran since the last such moment.
 *
 * A tail-calling interpreter has a small evaluator, which its compiler may inline, so no entry need be seen. */
#include "python.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_guest.h"
#include "pub_tool_machine.h"
#include "pub_tool_threadstate.h"
#include "pub_tool_transtab.h"

#include "functions.h"
#include "heap.h"
#include "memory.h"

/* Frames come and go one or two at a time. After a greater change, the whole stack is read again. */
enum { NEAR_LEVELS = 4, DEEPEST_WALK = 4096 };
#define NO_HOLDER ((UWord)-1)

#if defined(VGA_amd64)
#define THREAD_POINTER offsetof(VexGuestArchState, guest_FS_CONST)
#else
#define THREAD_POINTER offsetof(VexGuestArchState, guest_TPIDR_EL0)
#endif

/* A frame as it was last seen. One that runs no code of the program shares all but its first three fields
 * with its caller. */
typedef struct {
    Addr frame, code_word, previous;
    Node *node;
    Addr instruction_pointer; /* where the frame keeps it */
    Addr first_unit;
    const UInt *slot_of_unit;
    UWord units;
} Level;

typedef struct {
    Addr state;    /* as last passed to the evaluator */
    Addr state_at; /* where its own storage holds the state; 0 if that is not known */
    Level *levels; /* the first stands for the tree's root */
    UInt depth, capacity;
} Thread;

Layout layout;
UWord python_charging;

static Addr evaluator;
static Word state_offset; /* from any thread's thread pointer to its `state_at` */
static Thread *threads, *running;
static Node *root; /* NULL unless a region is being profiled */
static ULong charged, charged_stalls;

void python_init(void) {
    threads = VG_(calloc)("threads", VG_N_THREADS, sizeof *threads);
    running = threads;
}

void python_found_evaluator(Addr address) {
    if (!evaluator) {
        evaluator = address;
        memory_trust_file_at(address);
    }
}

static Addr thread_pointer(ThreadId thread) {
    Addr pointer;
    VG_(get_shadow_regs_area)(thread, (UChar *)&pointer, 0, THREAD_POINTER, sizeof pointer);
    return pointer;
}

void python_describe(ThreadId thread, const Layout *described) {
    python_stop();
    layout = *described;
    running->state = layout.thread_state;
    running->state_at = layout.thread_state_at;
    state_offset = layout.thread_state_at - thread_pointer(thread);
    VG_(discard_translations_safely)(layout.code_destructor, 1, "python_describe");
    /* Valgrind cannot read the symbols of every binary. */
    const NSegment *segment = evaluator == layout.evaluator ? NULL : VG_(am_find_nsegment)(layout.evaluator);
    if (segment) {
        evaluator = layout.evaluator;
        memory_trust_file_at(evaluator);
        VG_(discard_translations_safely)(segment->start, segment->end - segment->start + 1,
                                         "python_describe");
    }
}

Bool python_is_evaluator(Addr address) { return address == evaluator; }

Bool python_is_code_destructor(Addr address) { return address == layout.code_destructor; }

Bool python_is_in_interpreter(Addr address) { return evaluator && memory_is_in_trusted_file(address); }

static inline Addr current_frame(void) {
    Addr holder = running->state_at ? peek(running->state_at) : running->state;
    if (layout.state_to_holder != NO_HOLDER)
        holder = peek(holder + layout.state_to_holder);
    return peek(holder + layout.holder_to_frame);
}

static inline UInt current_slot(const Level *level) {
    UWord unit = (peek(level->instruction_pointer) - level->first_unit) / 2;
    return unit < level->units ? level->slot_of_unit[unit] : 0;
}

static UInt current_line(const Level *level) {
    return level->units ? level->node->code->line_of_slot[current_slot(level)] : 0;
}

static inline Extras *extras_of(Node *node, UInt slot) {
    return LIKELY(node->extras) ? &node->extras[slot] : tree_extras(node, slot);
}

static inline void charge(const Level *level) {
    UInt slot = current_slot(level);
    level->node->costs[slot] += counts[INSTRUCTIONS] - charged;
    charged = counts[INSTRUCTIONS];
    if (counts[STALLS] != charged_stalls) {
        extras_of(level->node, slot)->stalls += counts[STALLS] - charged_stalls;
        charged_stalls = counts[STALLS];
    }
    if (heap_has_changed())
        heap_charge(extras_of(level->node, slot));
}

static inline Level *top(void) { return &running->levels[running->depth - 1]; }

static Level *new_level(void) {
    if (running->depth == running->capacity) {
        running->capacity = running->capacity * 2 + 64;
        running->levels = VG_(realloc)("levels", running->levels, running->capacity * sizeof(Level));
    }
    return &running->levels[running->depth++];
}

static void push(Addr frame, Bool outside) {
    Level *level = new_level();
    *level = level[-1];
    level->frame = frame;
    level->code_word = peek(frame + layout.frame_code);
    level->previous = peek(frame + layout.frame_previous);
    Addr code = level->code_word & ~(Addr)7; /* from Python 3.14, the low bits are tags */
    Node *node = code ? tree_callee(level->node, current_line(level), code, outside) : NULL;
    if (node) {
        level->node = node;
        level->instruction_pointer = frame + layout.frame_instruction;
        level->first_unit = code + layout.code_units;
        level->slot_of_unit = node->code->slot_of_unit;
        level->units = node->code->units;
    }
}

/* The depth at which the frame is already known, or 0. */
static UInt depth_of(Addr frame) {
    for (UInt depth = running->depth; depth > 1 && depth + NEAR_LEVELS > running->depth; depth--) {
        const Level *level = &running->levels[depth - 1];
        if (level->frame == frame && level->code_word == peek(frame + layout.frame_code) &&
            level->previous == peek(frame + layout.frame_previous))
            return depth;
    }
    return 0;
}

/* Making a call and returning from it are the work of the caller's line: the innermost frame that stayed. */
static __attribute__((noinline)) void change_frames(Addr frame, Bool outside) {
    static Addr entered[DEEPEST_WALK];
    UInt count = 0, kept = 0;
    for (; frame && count < DEEPEST_WALK && !(kept = depth_of(frame));
         frame = peek(frame + layout.frame_previous))
        entered[count++] = frame;
    running->depth = kept ? kept : 1;
    if (kept)
        charge(top());
    if (count && !outside) /* the project's native code does not answer for the Python that it calls */
        functions_leave_library();
    while (count)
        push(entered[--count], outside);
    if (!kept)
        charge(top());
}

void python_charge(void) {
    Addr frame = current_frame();
    const Level *level = top();
    if (LIKELY(frame == level->frame && peek(frame + layout.frame_code) == level->code_word))
        charge(level);
    else
        change_frames(frame, False);
}

void python_evaluator_entered(Addr thread_state) {
    running->state = thread_state;
    if (python_charging)
        python_charge();
}

void python_code_destroyed(Addr address) { code_forget(address); }

void python_leave_thread(void) {
    if (python_charging)
        python_charge();
}

static void resume_charging(void) {
    python_charging = 1;
    charged = counts[INSTRUCTIONS];
    charged_stalls = counts[STALLS];
    if (!running->depth)
        *new_level() = (Level){.node = root};
}

void python_enter_thread(ThreadId thread, Bool ignored) {
    running = &threads[thread];
    running->state_at = layout.thread_state_at ? thread_pointer(thread) + state_offset : 0;
    python_charging = 0;
    if (root && !ignored)
        resume_charging();
}

/* A new thread may get the number of one that has ended. */
void python_thread_created(ThreadId thread) {
    threads[thread].state = 0;
    threads[thread].depth = 0;
}

void python_start(void) {
    if (!layout.code_type)
        return;
    root = tree_new();
    for (UInt thread = 0; thread < VG_N_THREADS; thread++)
        threads[thread].depth = 0;
    resume_charging();
    change_frames(current_frame(), True);
}

void python_stop(void) {
    root = NULL;
    python_charging = 0;
}

void python_zero(void) {
    if (root)
        tree_zero();
    charged = counts[INSTRUCTIONS];
    charged_stalls = counts[STALLS];
}

/* Those of the line that is running. NULL if no line is being charged. */
Extras *python_extras(void) {
    python_leave_thread();
    return python_charging ? extras_of(top()->node, current_slot(top())) : NULL;
}

/* The node and line that are running, or zeros. */
void python_place(UInt *node, UInt *line) {
    python_leave_thread();
    *node = python_charging ? top()->node->number : 0;
    *line = python_charging ? current_line(top()) : 0;
}

void python_add_profile(XArray *text) {
    python_leave_thread();
    if (root)
        tree_add_profile(text);
}
