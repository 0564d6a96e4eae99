/* Copying the names and lines of code objects. Any pointer and any size in them may be garbage. */
#include "python.h"

#include "pub_tool_aspacemgr.h"
#include "pub_tool_hashtable.h"
#include "pub_tool_vki.h"

#include "memory.h"

enum { LONGEST_NAME = 4096, MOST_UNITS = 1 << 22, LONGEST_TABLE = 1 << 26 };

static VgHashTable *codes;

static const HChar *copy_of_str(Addr str) {
    enum { WIDTH = 7, COMPACT = 8, ASCII = 16 };
    UWord length = peek(str + layout.object_size);
    UWord kind = peek(str + layout.str_state) >> layout.str_kind_shift;
    UInt width = kind & WIDTH;
    Addr data = str + (kind & ASCII ? layout.ascii_data : layout.unicode_data);
    if (peek(str + layout.object_type) != layout.str_type || !(kind & COMPACT) || width > sizeof(UInt) ||
        !length || length > LONGEST_NAME || !memory_is_readable(data, length * width))
        return "?";
    XArray *text = text_new();
    for (UWord i = 0; i < length; i++) {
        UInt code_point = 0;
        VG_(memcpy)(&code_point, (const void *)(data + i * width), width);
        text_add_character(text, code_point);
    }
    HChar *copy = VG_(memcpy)(tree_allocate(VG_(sizeXA)(text) + 1), VG_(indexXA)(text, 0), VG_(sizeXA)(text));
    VG_(deleteXA)(text);
    return copy;
}

/* Six bits a byte, the lowest first, while bit 6 is set. The lowest bit of the result is the sign. */
static Long signed_number(const UChar *byte, const UChar *end) {
    ULong bits = 0;
    for (UInt shift = 0; byte < end && shift < 36; shift += 6) {
        bits |= (ULong)(*byte & 63) << shift;
        if (!(*byte++ & 64))
            break;
    }
    return bits & 1 ? -(Long)(bits >> 1) : (Long)(bits >> 1);
}

/* Each entry of co_linetable starts with a byte 1KKKKUUU: its kind, and how many code units it covers, less
 * one. Kinds 10 to 12 move the line by 0 to 2, 13 and 14 by the number that follows, and 15 has no line. */
static void read_lines(Code *code, UWord units) {
    UWord size = peek(code->line_table + layout.object_size);
    const UChar *byte = (const UChar *)(code->line_table + layout.bytes_data);
    if (units > MOST_UNITS || size > LONGEST_TABLE || !memory_is_readable((Addr)byte, size))
        return;
    code->units = units;
    code->slot_of_unit = tree_allocate(units * sizeof(UInt));
    code->line_of_slot = tree_allocate((units + 1) * sizeof(UInt));
    UInt line = code->first_line, unit = 0;
    for (const UChar *end = byte + size; byte < end && unit < units; byte++) {
        if (!(*byte & 128))
            continue;
        UInt kind = *byte >> 3 & 15;
        if (kind >= 10 && kind <= 12)
            line += kind - 10;
        else if (kind == 13 || kind == 14)
            line += signed_number(byte + 1, end);
        if (kind != 15 && code->line_of_slot[code->slots - 1] != line)
            code->line_of_slot[code->slots++] = line;
        for (UInt covered = (*byte & 7) + 1; covered && unit < units; covered--)
            code->slot_of_unit[unit++] = kind == 15 ? 0 : code->slots - 1;
    }
}

static Code *copy_of_code(Addr address) {
    static UInt no_lines[1];
    Code *code = tree_allocate(sizeof *code);
    Addr first_line = address + layout.code_first_line;
    code->address = address;
    code->line_table = peek(address + layout.code_line_table);
    code->first_line = peek(first_line) >> (first_line & 4) * 8;
    code->name = copy_of_str(peek(address + layout.code_name));
    code->file = copy_of_str(peek(address + layout.code_file));
    code->is_shim = !VG_(strcmp)(code->file, "<shim>") || !VG_(strcmp)(code->file, "__init__");
    code->in_library = code->file[0] == '<' || VG_(strstr)(code->file, "/lib/python3") ||
                       VG_(strstr)(code->file, "-packages/");
    code->slots = 1;
    code->line_of_slot = no_lines;
    if (layout.lines && !code->in_library)
        read_lines(code, peek(address + layout.object_size));
    return code;
}

/* A frame that is being cleared can still point to a code object that has been destroyed. If that was copied
 * anew, only its line table tells it from the next one at its address. */
Bool code_is_at(const Code *code, Addr address) {
    return code->address == address && code->line_table == peek(address + layout.code_line_table);
}

/* NULL unless a code object is there. */
Code *code_at(Addr address) {
    if (peek(address + layout.object_type) != layout.code_type)
        return NULL;
    Code *code = VG_(HT_lookup)(codes, address);
    if (code && code_is_at(code, address))
        return code;
    code_forget(address);
    if (!tree_has_room())
        return NULL;
    code = copy_of_code(address);
    VG_(HT_add_node)(codes, code);
    return code;
}

void code_forget(Addr address) {
    Code *code = codes ? VG_(HT_remove)(codes, address) : NULL;
    if (code)
        code->address = 0;
}

/* Python 3.11 counts a code object's calls from -8, and specialises it at 0. This sets each count that is still
 * running to -1, in the code of the latest region. It is the tool's only write to the interpreter's memory. */
Bool code_end_warmup(UWord offset) {
    if (!codes || !tree_has_room())
        return False;
    VG_(HT_ResetIter)(codes);
    for (const Code *code; (code = VG_(HT_Next)(codes));) {
        Short *calls = (Short *)(code->address + offset);
        if (peek(code->address + layout.object_type) == layout.code_type && code_is_at(code, code->address) &&
            VG_(am_is_valid_for_client)((Addr)calls, sizeof *calls, VKI_PROT_READ | VKI_PROT_WRITE) &&
            *calls >= -8 && *calls < 0)
            *calls = -1;
    }
    return True;
}

static void leave_to_tree(void *code UNUSED) {}

void code_forget_all(void) {
    if (codes)
        VG_(HT_destruct)(codes, leave_to_tree);
    codes = VG_(HT_construct)("codes");
}
