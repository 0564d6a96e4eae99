/* Keeping addresses out of CPython's cache of type attributes.
 *
 * The interpreter keeps a lookup in the slot `(type's version ^ name's address >> 3) & 0xFFF`. Two lookups
 * that share a slot evict each other on every use, and which do so differs from process to process. But it
 * checks what it finds in a slot, so any slot will do. The tool finds that expression in the machine code,
 * which takes no symbols, and gives each lookup a slot of its own while it is among those used last. */
#include "ir.h"

#include "memory.h"

enum { SLOTS = 4096, BUCKET_BITS = 14, RECENT = 4 };
/* Offsets in an object and in a type. Without the GIL, every object's header is longer. */
enum { TYPE = 8, TYPE_FLAGS = 168, TYPE_VERSION = 384, LONGER_HEADER = 16 };
/* The flags from this bit on say which of the built-in types a type derives from. */
enum { KIND_SHIFT = 24, KIND_STR = 0x10, KIND_TYPE = 0x80 };

/* Slot 0 is for types that have no version. It closes the ring of the others, and ends each bucket. */
static struct Slot {
    Addr name;
    UInt version;
    UShort older, newer, next_in_bucket;
} slots[SLOTS];
static UShort buckets[1 << BUCKET_BITS];
static UShort filled_last[RECENT];

Bool type_cache_is_steered(void) { return slots[0].older != 0; }

static UShort *bucket_of(UInt version, Addr name) {
    return &buckets[(name ^ (ULong)version << 32) * 0x9e3779b97f4a7c15ULL >> (64 - BUCKET_BITS)];
}

static Bool is_str(Addr object) {
    for (UInt extra = 0; extra <= LONGER_HEADER; extra += LONGER_HEADER) {
        Addr type = peek(object + TYPE + extra), metatype = peek(type + TYPE + extra);
        if (peek(type + TYPE_FLAGS + extra) >> KIND_SHIFT == KIND_STR &&
            peek(metatype + TYPE_FLAGS + extra) >> KIND_SHIFT == KIND_TYPE)
            return True;
    }
    return False;
}

static inline void make_newest(UShort index) {
    struct Slot *slot = &slots[index];
    slots[slot->older].newer = slot->newer;
    slots[slot->newer].older = slot->older;
    slot->older = slots[0].older;
    slot->newer = 0;
    slots[slot->older].newer = index;
    slots[0].older = index;
}

/* A name that was made for one lookup is freed when it is evicted. If that came thousands of lookups later,
 * other code would pay for it. So a recent slot is taken first if only the cache still refers to its name. */
static UShort slot_to_fill(void) {
    for (UInt chosen = 0; chosen < RECENT; chosen++) {
        Addr name = slots[filled_last[chosen]].name;
        UWord references = 0;
        for (UInt i = 0; i < RECENT; i++)
            references += slots[filled_last[i]].name == name;
        if (name && peek(name) == references)
            return filled_last[chosen];
    }
    VG_(memmove)(filled_last + 1, filled_last, sizeof filled_last - sizeof *filled_last);
    return filled_last[0] = slots[0].newer;
}

static __attribute__((noinline)) ULong new_slot(UInt version, Addr name) {
    if (!is_str(name)) {
        counts[UNSTEERED]++;
        return version ^ name >> 3;
    }
    if (!version)
        return 0;
    if (!type_cache_is_steered()) {
        for (UInt i = 1; i < SLOTS; i++) {
            slots[i].older = slots[i].newer = i;
            make_newest(i);
        }
    }
    UShort index = slot_to_fill();
    struct Slot *slot = &slots[index];
    if (slot->name) {
        UShort *link = bucket_of(slot->version, slot->name);
        while (*link != index)
            link = &slots[*link].next_in_bucket;
        *link = slot->next_in_bucket;
    }
    slot->name = name;
    slot->version = version;
    slot->next_in_bucket = *bucket_of(version, name);
    *bucket_of(version, name) = index;
    make_newest(index);
    return index;
}

static ULong slot_for(ULong version, ULong shifted_name) {
    Addr name = shifted_name << 3;
    for (UShort index = *bucket_of(version, name); index; index = slots[index].next_in_bucket) {
        if (slots[index].name == name && slots[index].version == (UInt)version) {
            make_newest(index);
            return index;
        }
    }
    return new_slot(version, name);
}

/* What a temporary was set to. A constant stands for itself. */
static IRExpr *definition(const IRSB *block, IRExpr *operand) {
    for (Int i = 0; i < block->stmts_used && operand->tag == Iex_RdTmp; i++) {
        const IRStmt *statement = block->stmts[i];
        if (statement->tag == Ist_WrTmp && statement->Ist.WrTmp.tmp == operand->Iex.RdTmp.tmp)
            return statement->Ist.WrTmp.data;
    }
    return operand;
}

/* The operand before any copies and changes of width. */
static IRExpr *source(const IRSB *block, IRExpr *operand) {
    IRExpr *value = definition(block, operand);
    if (value->tag == Iex_Unop && (value->Iex.Unop.op == Iop_64to32 || value->Iex.Unop.op == Iop_32Uto64))
        return source(block, value->Iex.Unop.arg);
    return value != operand && isIRAtom(value) ? source(block, value) : operand;
}

static Bool applies(const IRExpr *value, IROp operation, IRConst *right) {
    return value->tag == Iex_Binop && value->Iex.Binop.op == operation &&
           eqIRAtom(value->Iex.Binop.arg2, IRExpr_Const(right));
}

static Bool is_masked(const IRSB *block, const IRExpr *hash) {
    for (Int i = 0; i < block->stmts_used; i++) {
        if (block->stmts[i]->tag != Ist_WrTmp)
            continue;
        const IRExpr *value = block->stmts[i]->Ist.WrTmp.data;
        Bool masks = applies(value, Iop_And32, IRConst_U32(SLOTS - 1)) ||
                     applies(value, Iop_And64, IRConst_U64(SLOTS - 1));
        if (masks && definition(block, source(block, value->Iex.Binop.arg1)) == hash)
            return True;
    }
    return False;
}

static Bool is_version(const IRSB *block, const IRExpr *value) {
    if (value->tag != Iex_Load)
        return False;
    const IRExpr *field = definition(block, source(block, value->Iex.Load.addr));
    return applies(field, Iop_Add64, IRConst_U64(TYPE_VERSION)) ||
           applies(field, Iop_Add64, IRConst_U64(TYPE_VERSION + LONGER_HEADER));
}

static Bool is_shifted_name(const IRExpr *value) {
    return value->tag == Iex_Const || applies(value, Iop_Sar64, IRConst_U8(3)) ||
           applies(value, Iop_Shr64, IRConst_U8(3));
}

static IRExpr *as_word(IRSB *block, IRExpr *value) {
    Bool is_word = typeOfIRExpr(block->tyenv, value) == Ity_I64;
    return is_word ? value : computed(block, IRExpr_Unop(Iop_32Uto64, value));
}

/* For a statement of the interpreter's code at `address`: itself, or one that gives the tool's slot. */
IRStmt *type_cache_steered(IRSB *block, const IRSB *original, IRStmt *statement, Addr address) {
    const IRExpr *hash = statement->tag == Ist_WrTmp ? statement->Ist.WrTmp.data : NULL;
    if (!hash || hash->tag != Iex_Binop || hash->Iex.Binop.op != Iop_Xor32 || !is_masked(original, hash))
        return statement;
    IRExpr *operands[] = {source(original, hash->Iex.Binop.arg1), source(original, hash->Iex.Binop.arg2)};
    for (UInt i = 0; i < LENGTH(operands); i++) {
        IRExpr *version = operands[i], *name = operands[!i];
        /* Either may come from an earlier block, so one that is recognised has to do. */
        if (!is_version(original, definition(original, version)) &&
            !is_shifted_name(definition(original, name)))
            continue;
        if (!type_cache_is_steered()) /* many names lie in the interpreter's file */
            memory_trust_file_at(address);
        IRTemp slot = newIRTemp(block->tyenv, Ity_I64);
        IRExpr **arguments = mkIRExprVec_2(as_word(block, version), as_word(block, name));
        IRDirty *call = unsafeIRDirty_1_N(slot, 0, "slot_for", VG_(fnptr_to_fnentry)(slot_for), arguments);
        addStmtToIRSB(block, IRStmt_Dirty(call));
        return IRStmt_WrTmp(statement->Ist.WrTmp.tmp, IRExpr_Unop(Iop_64to32, IRExpr_RdTmp(slot)));
    }
    increase(block, pointer(&counts[UNSTEERED]), 1);
    return statement;
}
