/* Two levels of cache that evict the least recently used line. Their sizes are the same on every machine. */
#include "ir.h"

/* 32 kB and 8 MB */
enum { LINE_BITS = 6, FIRST_SETS = 64, FIRST_WAYS = 8, LAST_SETS = 8192, LAST_WAYS = 16 };

/* A set holds the numbers of its lines, the latest first. */
typedef UWord FirstLevel[FIRST_SETS][FIRST_WAYS];
static FirstLevel instruction_cache, data_cache;
static UWord (*last_level)[LAST_WAYS];

void caches_init(void) { last_level = VG_(calloc)("last level", LAST_SETS, sizeof *last_level); }

static Bool misses(UWord *set, UInt ways, UWord line) {
    UWord moving = line;
    for (UInt way = 0; way < ways; way++) {
        UWord held = set[way];
        set[way] = moving;
        if (held == line)
            return False;
        moving = held;
    }
    return True;
}

/* An access that spans lines is at most one miss of each level. */
static void simulate(Addr address, UWord size, UWord column) {
    FirstLevel *cache = column == FETCH_MISSES ? &instruction_cache : &data_cache;
    Bool first = False, last = False;
    for (UWord line = address >> LINE_BITS; line <= (address + size - 1) >> LINE_BITS; line++) {
        if (misses((*cache)[line % FIRST_SETS], FIRST_WAYS, line)) {
            first = True;
            last |= misses(last_level[line % LAST_SETS], LAST_WAYS, line);
        }
    }
    counts[column] += first;
    counts[column + 1] += last;
}

/* Most accesses are to the latest line of their set, which changes nothing. That is checked inline: the set
 * is the first byte's and the line the last byte's, so that an access across two lines never passes. */
void caches_add_fetch(IRSB *block, Addr address, UInt size) {
    IRExpr *latest = load(block, pointer(instruction_cache[(address >> LINE_BITS) % FIRST_SETS]));
    IRExpr *other = binary(block, Iop_CmpNE64, latest, constant((address + size - 1) >> LINE_BITS));
    CALL(block, simulate, mkIRExprVec_3(constant(address), constant(size), constant(FETCH_MISSES)), other);
}

void caches_add_access(IRSB *block, IRExpr *address, Int size, Column column, IRExpr *guard) {
    _Static_assert(sizeof data_cache[0] == 1 << LINE_BITS, "an address's bits give its set's offset");
    if (!guard) {
        IRExpr *offset = binary(block, Iop_And64, address, constant((FIRST_SETS - 1) << LINE_BITS));
        IRExpr *latest = load(block, binary(block, Iop_Add64, offset, pointer(data_cache)));
        IRExpr *end = binary(block, Iop_Add64, address, constant(size - 1));
        IRExpr *line = binary(block, Iop_Shr64, end, IRExpr_Const(IRConst_U8(LINE_BITS)));
        guard = binary(block, Iop_CmpNE64, latest, line);
    }
    CALL(block, simulate, mkIRExprVec_3(address, constant(size), constant(column)), guard);
}
