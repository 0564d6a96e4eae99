/* A rough estimate of the cycles that a CPU would wait for data, cheap enough to run beside every count.
 *
 * Three direct-mapped caches and a table of pages are simulated. caches.c is exact, and four times slower.
 * The interpreter's own accesses are left out: following them makes a run a quarter slower, and it runs so
 * many instructions for each miss that its misses rarely double a cost. */
#include "ir.h"

enum { LINE_BITS = 6, PAGE_BITS = 12 };
enum { FIRST_LINES = 512, SECOND_LINES = 16384, THIRD_LINES = 131072, PAGES = 2048 }; /* 32 kB, 1 MB, 8 MB */
enum { FROM_SECOND = 4, FROM_THIRD = 12, FROM_MEMORY = 100, PAGE_WALK = 20 };         /* in cycles */
enum { PREFETCH_GAIN = 4 }; /* how many times less a line costs that lies next to one in the first cache */

static UWord first[FIRST_LINES];
static UInt second[SECOND_LINES], third[THIRD_LINES], pages[PAGES];

static Bool misses(UInt *cache, UWord size, UWord number) {
    Bool absent = cache[number % size] != (UInt)number;
    cache[number % size] = number;
    return absent;
}

static void missed_first(UWord line) {
    UWord cycles = !misses(second, SECOND_LINES, line) ? FROM_SECOND
                   : !misses(third, THIRD_LINES, line) ? FROM_THIRD
                                                       : FROM_MEMORY;
    if (first[(line - 1) % FIRST_LINES] == line - 1 || first[(line + 1) % FIRST_LINES] == line + 1)
        cycles /= PREFETCH_GAIN;
    first[line % FIRST_LINES] = line;
    counts[STALLS] += cycles + PAGE_WALK * misses(pages, PAGES, line >> (PAGE_BITS - LINE_BITS));
}

/* Of each temporary of the block: the one that it is a fixed distance from, and whether an access through
 * that one may be left out, since it has had one already or points to the stack. */
typedef struct {
    IRTemp base;
    Bool skipped;
} Pointer;
static Pointer *pointers;
static Int stack_pointer_offset;

void stalls_begin_block(const IRSB *original, Int stack_pointer) {
    Int count = original->tyenv->types_used;
    pointers = LibVEX_Alloc((count + 1) * sizeof *pointers);
    for (Int i = 0; i < count; i++)
        pointers[i] = (Pointer){i, False};
    stack_pointer_offset = stack_pointer;
}

static void add_access(IRSB *block, IRExpr *address) {
    Pointer *base = address->tag == Iex_RdTmp ? &pointers[pointers[address->Iex.RdTmp.tmp].base] : NULL;
    if (!base || base->skipped)
        return;
    base->skipped = True;
    IRExpr *line = binary(block, Iop_Shr64, address, IRExpr_Const(IRConst_U8(LINE_BITS)));
    IRExpr *index = binary(block, Iop_And64, line, constant(FIRST_LINES - 1));
    IRExpr *offset = binary(block, Iop_Shl64, index, IRExpr_Const(IRConst_U8(3)));
    IRExpr *held = load(block, binary(block, Iop_Add64, offset, pointer(first)));
    CALL(block, missed_first, mkIRExprVec_1(line), binary(block, Iop_CmpNE64, held, line));
}

static void follow(IRTemp temporary, const IRExpr *value) {
    if (value->tag == Iex_Get) {
        pointers[temporary].skipped = value->Iex.Get.offset == stack_pointer_offset;
    } else if (value->tag == Iex_RdTmp) {
        pointers[temporary].base = pointers[value->Iex.RdTmp.tmp].base;
    } else if (value->tag == Iex_Binop && value->Iex.Binop.arg1->tag == Iex_RdTmp &&
               value->Iex.Binop.arg2->tag == Iex_Const &&
               (value->Iex.Binop.op == Iop_Add64 || value->Iex.Binop.op == Iop_Sub64)) {
        pointers[temporary].base = pointers[value->Iex.Binop.arg1->Iex.RdTmp.tmp].base;
    }
}

/* Before the statement is added. */
void stalls_add(IRSB *block, const IRStmt *statement) {
    if (statement->tag == Ist_Store)
        add_access(block, statement->Ist.Store.addr);
    else if (statement->tag == Ist_WrTmp && statement->Ist.WrTmp.data->tag == Iex_Load)
        add_access(block, statement->Ist.WrTmp.data->Iex.Load.addr);
    else if (statement->tag == Ist_WrTmp)
        follow(statement->Ist.WrTmp.tmp, statement->Ist.WrTmp.data);
}
