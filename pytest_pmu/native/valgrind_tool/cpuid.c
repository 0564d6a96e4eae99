/* Keeping the cost of a copy in proportion to its bytes.
 *
 * Where the CPU says that `rep movsb` and `rep stosb` are fast, libc uses them between two sizes. Valgrind
 * runs them once for each byte, ten times the cost of the vector loop on either side. So that is hidden. */
#include "ir.h"

#include "pub_tool_guest.h"

#if defined(VGA_amd64)

enum { EXTENDED_FEATURES = 7, FAST_REP_IN_EBX = 1 << 9 };

/* Whether the statement was the cpuid instruction, which has then been added to the block. */
Bool cpuid_add_filtered(IRSB *block, IRStmt *statement) {
    if (statement->tag != Ist_Dirty || !VG_(strstr)(statement->Ist.Dirty.details->cee->name, "CPUID"))
        return False;
    Int rax = offsetof(VexGuestArchState, guest_RAX), rbx = offsetof(VexGuestArchState, guest_RBX);
    IRExpr *leaf = binary(block, Iop_And64, computed(block, IRExpr_Get(rax, Ity_I64)), constant(0xFFFFFFFF));
    addStmtToIRSB(block, statement);
    IRExpr *features = computed(block, IRExpr_Get(rbx, Ity_I64));
    IRExpr *fewer = binary(block, Iop_And64, features, constant(~(ULong)FAST_REP_IN_EBX));
    IRExpr *asked = binary(block, Iop_CmpEQ64, leaf, constant(EXTENDED_FEATURES));
    addStmtToIRSB(block, IRStmt_Put(rbx, computed(block, IRExpr_ITE(asked, fewer, features))));
    return True;
}

#else

Bool cpuid_add_filtered(IRSB *block UNUSED, IRStmt *statement UNUSED) { return False; }

#endif
