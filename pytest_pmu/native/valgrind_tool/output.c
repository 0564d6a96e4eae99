/* Building lines of JSON, and appending them to files. */
#include "tool.h"

#include "pub_tool_libcfile.h"

XArray *text_new(void) { return VG_(newXA)(VG_(malloc), "text", VG_(free), sizeof(HChar)); }

void text_add(XArray *text, const HChar *literal) { VG_(addBytesToXA)(text, literal, VG_(strlen)(literal)); }

/* As it stands inside a JSON string. */
void text_add_character(XArray *text, UInt code_point) {
    if (code_point >= ' ' && code_point <= '~' && code_point != '"' && code_point != '\\') {
        HChar plain = code_point;
        VG_(addBytesToXA)(text, &plain, 1);
    } else if (code_point <= 0xFFFF) {
        VG_(xaprintf)(text, "\\u%04x", code_point);
    } else {
        UInt beyond = code_point - 0x10000;
        VG_(xaprintf)(text, "\\u%04x\\u%04x", 0xD800 + (beyond >> 10 & 0x3FF), 0xDC00 + (beyond & 0x3FF));
    }
}

/* Bytes beyond ASCII are written as Python's "surrogateescape" has them. */
void text_add_string(XArray *text, const HChar *bytes) {
    text_add(text, "\"");
    for (const UChar *byte = (const UChar *)bytes; *byte; byte++)
        text_add_character(text, *byte < 0x80 ? *byte : 0xDC00 + *byte);
    text_add(text, "\"");
}

/* In one write, so that the lines of several processes do not mix. No descriptor stays open, since the
 * program may close any. A file that lacks a line is removed, so that nobody takes it for the whole. */
Bool text_append_to(XArray *text, const HChar *stem, const HChar *suffix, Bool create) {
    HChar path[VG_(strlen)(stem) + VG_(strlen)(suffix) + 1];
    VG_(sprintf)(path, "%s%s", stem, suffix);
    SysRes opened = VG_(open)(path, VKI_O_WRONLY | VKI_O_APPEND | (create ? VKI_O_CREAT : 0), 0600);
    if (sr_isError(opened))
        return False;
    Word size = VG_(sizeXA)(text);
    Bool whole = size == 0 || VG_(write)(sr_Res(opened), VG_(indexXA)(text, 0), size) == size;
    VG_(close)(sr_Res(opened));
    if (!whole)
        VG_(unlink)(path);
    return whole;
}
