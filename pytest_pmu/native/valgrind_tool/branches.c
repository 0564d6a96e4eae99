/* A simple branch predictor, the same on every machine. */
#include "ir.h"

enum { COUNTERS = 1 << 14, HISTORY_BITS = 8, TARGETS = 1 << 9 };

/* A counter from 0 to 3 predicts "taken" from 2. The branch and the latest outcomes choose the counter. */
static void conditional(Addr address, UWord taken) {
    static UChar counters[COUNTERS];
    static UWord history;
    UChar *counter = &counters[(address ^ history * (COUNTERS >> HISTORY_BITS)) % COUNTERS];
    counts[CONDITIONAL_MISSES] += (*counter >= 2) != taken;
    if (taken ? *counter < 3 : *counter > 0)
        *counter += taken ? 1 : -1;
    history = history << 1 | taken;
}

/* It is predicted to go where it went last time. */
static void indirect(Addr address, Addr target) {
    static Addr targets[TARGETS];
    Addr *predicted = &targets[(address ^ address / TARGETS) % TARGETS];
    counts[INDIRECT_MISSES] += *predicted != target;
    *predicted = target;
}

void branches_add_conditional(IRSB *block, Addr address, IRExpr *taken) {
    IRExpr *word = computed(block, IRExpr_Unop(Iop_1Uto64, taken));
    CALL(block, conditional, mkIRExprVec_2(constant(address), word), NULL);
}

void branches_add_indirect(IRSB *block, Addr address, IRExpr *target) {
    CALL(block, indirect, mkIRExprVec_2(constant(address), target), NULL);
}
