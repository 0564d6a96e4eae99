/* Adding the counting to each block of the program as valgrind translates it. */
#include "ir.h"

#include "pub_tool_guest.h"

#include "../price.h"
#include "functions.h"
#include "python.h"

#if defined(VGA_amd64)
#define FIRST_ARGUMENT offsetof(VexGuestArchState, guest_RDI)
#elif defined(VGA_arm64)
#define FIRST_ARGUMENT offsetof(VexGuestArchState, guest_X0)
#else
#error "only x86-64 and aarch64 are supported"
#endif

typedef struct {
    IRSB *block;
    Function *function;
    IRExpr *counter;       /* the address of the function's count */
    Bool caches, branches; /* whether they are simulated in this block */
    Addr instruction;      /* the latest */
    Addr fetched_line;     /* of the instruction cache */
    Long passed[COLUMNS];  /* what is yet to be added to `counts` */
} Translation;

/* Before each way out of the block. */
static void add_passed(Translation *t) {
    if (t->passed[INSTRUCTIONS])
        increase(t->block, t->counter, t->passed[INSTRUCTIONS]);
    for (Column column = 0; column < COLUMNS; column++) {
        if (t->passed[column])
            increase(t->block, pointer(&counts[column]), t->passed[column]);
        t->passed[column] = 0;
    }
}

static IRExpr *is_set(IRSB *block, const UWord *word, UWord bits) {
    IRExpr *masked = binary(block, Iop_And64, load(block, pointer(word)), constant(bits));
    return binary(block, Iop_CmpNE64, masked, constant(0));
}

static IRExpr **first_argument(IRSB *block) {
    return mkIRExprVec_1(computed(block, IRExpr_Get(FIRST_ARGUMENT, Ity_I64)));
}

static void begin_block(Translation *t, Addr address) {
    IRSB *block = t->block;
    t->function = function_at(address);
    t->caches = options.caches && !t->function->is_priced;
    t->branches = options.branches && !t->function->is_priced;
    Role role = t->function->role && function_starts_at(address) ? t->function->role : ORDINARY;
    t->passed[ALLOCATIONS] = role == ALLOCATES;
    /* An id() is mostly a key, as in deepcopy. Its low bits are all zero, so it collides more than a hash. */
    t->passed[ADDRESSES_HASHED] = role == GIVES_ADDRESS ? 2 : role == HASHES_ADDRESS;
    if (role == EVALUATES_PYTHON)
        python_found_evaluator(address);
    Bool evaluator = python_is_evaluator(address);
    if (evaluator)
        CALL(block, python_evaluator_entered, first_argument(block), NULL);
    if (python_is_code_destructor(address))
        CALL(block, python_code_destroyed, first_argument(block), NULL);
    if (evaluator || t->function->in_project)
        CALL(block, functions_leave_library, mkIRExprVec_0(),
             is_set(block, &attribution.slot, BELOW_PROJECT));
    IRExpr *slot = load(block, pointer(&attribution.slot));
    t->counter = binary(block, Iop_Add64, slot, pointer(t->function->instructions));
}

/* When realloc goes on to malloc, that is one allocation. */
static Bool passes_allocation_on(const Translation *t, const IRConst *target) {
    Addr address = target->Ico.U64;
    return t->function->role == ALLOCATES && function_starts_at(address) &&
           function_at(address)->role == ALLOCATES;
}

static void end_block(Translation *t) {
    IRSB *block = t->block;
    IRJumpKind kind = block->jumpkind;
    Bool jumps = kind == Ijk_Boring || kind == Ijk_Call, indirect = block->next->tag != Iex_Const;
    if (jumps && !indirect)
        t->passed[ALLOCATIONS] -= passes_allocation_on(t, block->next->Iex.Const.con);
    if (jumps && indirect && t->branches) {
        t->passed[INDIRECT_BRANCHES]++;
        branches_add_indirect(block, t->instruction, block->next);
    }
    /* A context variable is hashed by address. Looking for one that is not set, as each numpy operation
     * does, makes a call only if it collides with another. That costs about 120 instructions. */
    if (kind == Ijk_Call && t->function->role == FINDS_CONTEXT_VARIABLE)
        t->passed[ADDRESSES_HASHED] += 12;
    /* numpy finds an operation's loop by the addresses of its types, with one call for each entry that it
     * compares. Any but the first is a collision, and costs about 50 instructions. */
    if (t->function->role == FINDS_NUMPY_LOOP && (kind == Ijk_Call || kind == Ijk_Ret))
        t->passed[ADDRESSES_HASHED] += kind == Ijk_Call ? 6 : -6;
    add_passed(t);
    if (kind == Ijk_NoDecode)
        CALL(block, processes_unknown_instruction, mkIRExprVec_1(block->next), NULL);
    /* The interpreter ends each bytecode with such a jump. */
    if (kind == Ijk_Boring && indirect && t->function->object[0] && python_is_in_interpreter(t->instruction))
        CALL(block, python_charge, mkIRExprVec_0(), is_set(block, &python_charging, 1));
    if (kind == Ijk_Call && t->function->in_project) {
        IRExpr *slot = pointer(&attribution.slot);
        store(block, slot, binary(block, Iop_Or64, load(block, slot), constant(BELOW_PROJECT)));
        store(block, pointer(&attribution.caller), pointer(t->function));
        store(block, pointer(&attribution.called_at), load(block, pointer(&counts[INSTRUCTIONS])));
    }
}

static void add_instruction(Translation *t, Addr address, UInt size) {
    if (!t->function)
        begin_block(t, address);
    t->instruction = address;
    t->passed[INSTRUCTIONS] += t->function->is_priced ? price_in((const UChar *)address) : 1;
    if (t->caches && size && (address + size - 1) / 64 != t->fetched_line) {
        caches_add_fetch(t->block, address, size);
        t->fetched_line = (address + size - 1) / 64;
    }
}

static void add_exit(Translation *t, const IRStmt *exit) {
    IRJumpKind kind = exit->Ist.Exit.jk;
    Bool branches = kind == Ijk_Boring || kind == Ijk_Call || kind == Ijk_Ret;
    if (branches && t->branches) {
        t->passed[CONDITIONAL_BRANCHES]++;
        branches_add_conditional(t->block, t->instruction, exit->Ist.Exit.guard);
    }
    Bool passes_on = branches && passes_allocation_on(t, exit->Ist.Exit.dst);
    t->passed[ALLOCATIONS] -= passes_on;
    add_passed(t);
    t->passed[ALLOCATIONS] += passes_on; /* if the exit is not taken */
}

static void add_access(Translation *t, Column column, IRExpr *address, Int size, IRExpr *guard) {
    if (guard) {
        IRExpr *total = pointer(&counts[column]), *one = computed(t->block, IRExpr_Unop(Iop_1Uto64, guard));
        store(t->block, total, binary(t->block, Iop_Add64, load(t->block, total), one));
    } else {
        t->passed[column]++;
    }
    caches_add_access(t->block, address, size, column == READS ? READ_MISSES : WRITE_MISSES, guard);
}

static Int size_of(const Translation *t, const IRExpr *value) {
    return sizeofIRType(typeOfIRExpr(t->block->tyenv, value));
}

static void add_accesses(Translation *t, const IRStmt *statement) {
    switch (statement->tag) {
    case Ist_WrTmp: {
        const IRExpr *value = statement->Ist.WrTmp.data;
        if (value->tag == Iex_Load)
            add_access(t, READS, value->Iex.Load.addr, size_of(t, value), NULL);
        break;
    }
    case Ist_Store:
        add_access(t, WRITES, statement->Ist.Store.addr, size_of(t, statement->Ist.Store.data), NULL);
        break;
    case Ist_LoadG: {
        const IRLoadG *guarded = statement->Ist.LoadG.details;
        IRType widened, loaded;
        typeOfIRLoadGOp(guarded->cvt, &widened, &loaded);
        add_access(t, READS, guarded->addr, sizeofIRType(loaded), guarded->guard);
        break;
    }
    case Ist_StoreG: {
        const IRStoreG *guarded = statement->Ist.StoreG.details;
        add_access(t, WRITES, guarded->addr, size_of(t, guarded->data), guarded->guard);
        break;
    }
    case Ist_CAS:
        add_access(t, WRITES, statement->Ist.CAS.details->addr, 1, NULL);
        break;
    case Ist_LLSC:
        add_access(t, statement->Ist.LLSC.storedata ? WRITES : READS, statement->Ist.LLSC.addr, 1, NULL);
        break;
    case Ist_Dirty: {
        const IRDirty *call = statement->Ist.Dirty.details;
        if (call->mFx != Ifx_None)
            add_access(t, call->mFx == Ifx_Read ? READS : WRITES, call->mAddr, call->mSize, call->guard);
        break;
    }
    default:
        break;
    }
}

IRSB *instrument(VgCallbackClosure *closure UNUSED, IRSB *original, const VexGuestLayout *guest,
                 const VexGuestExtents *extents UNUSED, const VexArchInfo *host UNUSED,
                 IRType guest_word UNUSED, IRType host_word UNUSED) {
    Translation t = {.block = deepCopyIRSBExceptStmts(original)};
    if (options.stalls)
        stalls_begin_block(original, guest->offset_SP);
    for (Int i = 0; i < original->stmts_used; i++) {
        IRStmt *statement = original->stmts[i];
        /* What precedes the first instruction is valgrind's own. */
        if (t.function && statement->tag == Ist_Exit)
            add_exit(&t, statement);
        else if (t.caches)
            add_accesses(&t, statement);
        if (t.function && t.function->may_stall)
            stalls_add(t.block, statement);
        if (t.function && t.function->in_interpreter)
            statement = type_cache_steered(t.block, original, statement, t.instruction);
        if (!cpuid_add_filtered(t.block, statement))
            addStmtToIRSB(t.block, statement);
        if (statement->tag == Ist_IMark)
            add_instruction(&t, statement->Ist.IMark.addr, statement->Ist.IMark.len);
    }
    if (t.function)
        end_block(&t);
    return t.block;
}
