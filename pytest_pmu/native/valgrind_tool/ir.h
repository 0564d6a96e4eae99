/* Short ways to add statements to a block. Valgrind wants each operand to be a constant or a temporary. */
#ifndef IR_H
#define IR_H

#include "tool.h"

#include "pub_tool_machine.h"

static inline IRExpr *constant(ULong value) { return IRExpr_Const(IRConst_U64(value)); }

static inline IRExpr *pointer(const void *address) { return constant((Addr)address); }

static inline IRExpr *computed(IRSB *block, IRExpr *expression) {
    IRTemp temporary = newIRTemp(block->tyenv, typeOfIRExpr(block->tyenv, expression));
    addStmtToIRSB(block, IRStmt_WrTmp(temporary, expression));
    return IRExpr_RdTmp(temporary);
}

static inline IRExpr *binary(IRSB *block, IROp operation, IRExpr *left, IRExpr *right) {
    return computed(block, IRExpr_Binop(operation, left, right));
}

static inline IRExpr *load(IRSB *block, IRExpr *address) {
    return computed(block, IRExpr_Load(Iend_LE, Ity_I64, address));
}

static inline void store(IRSB *block, IRExpr *address, IRExpr *value) {
    addStmtToIRSB(block, IRStmt_Store(Iend_LE, address, value));
}

static inline void increase(IRSB *block, IRExpr *address, Long amount) {
    store(block, address, binary(block, Iop_Add64, load(block, address), constant(amount)));
}

/* Without a guard, the call is always made. */
static inline void add_call(IRSB *block, const HChar *name, void *helper, IRExpr **arguments, IRExpr *guard) {
    IRDirty *call = unsafeIRDirty_0_N(0, name, VG_(fnptr_to_fnentry)(helper), arguments);
    if (guard)
        call->guard = guard;
    addStmtToIRSB(block, IRStmt_Dirty(call));
}

#define CALL(block, helper, arguments, guard) add_call(block, #helper, helper, arguments, guard)

#endif
