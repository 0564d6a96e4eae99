/* The tree of a region's Python calls, with recursion folded, and the memory that holds it. */
#include "heap.h"
#include "python.h"

/* Beyond the first, a function is counted without its callers. Beyond the second, as part of its caller. */
enum { MOST_NODES = 50000, MOST_BYTES = 256 << 20 };
enum { CHUNK = 256 << 10 };

typedef struct Edge {
    struct Edge *next;
    UInt line;
    Node *callee;
} Edge;

static XArray *nodes, *chunks;
static HChar *free_start;
static SizeT free_size, allocated;
static Node *root;

/* Zeroed, and valid until the next tree. */
void *tree_allocate(SizeT size) {
    size = VG_ROUNDUP(size, 8);
    if (size > free_size) {
        free_size = size > CHUNK ? size : CHUNK;
        free_start = VG_(malloc)("tree", free_size);
        allocated += free_size;
        VG_(addToXA)(chunks, &free_start);
    }
    free_size -= size;
    free_start += size;
    return VG_(memset)(free_start - size, 0, size);
}

Bool tree_has_room(void) { return allocated < MOST_BYTES; }

static Node *node_numbered(Word number) { return *(Node **)VG_(indexXA)(nodes, number); }

static UInt slots_of(const Node *node) { return node->code ? node->code->slots : 1; }

static Node *new_node(Node *parent, UInt line, Code *code, Bool outside) {
    Node *node = tree_allocate(sizeof *node + (code ? code->slots : 1) * sizeof(ULong));
    *node = (Node){.parent = parent, .code = code, .called_from = line, .outside = outside};
    node->number = VG_(addToXA)(nodes, &node);
    return node;
}

/* Drops the earlier tree, and gives the root of an empty one. */
Node *tree_new(void) {
    code_forget_all();
    if (!nodes) {
        nodes = VG_(newXA)(VG_(malloc), "nodes", VG_(free), sizeof(Node *));
        chunks = VG_(newXA)(VG_(malloc), "chunks", VG_(free), sizeof(void *));
    }
    for (Word i = 0; i < VG_(sizeXA)(chunks); i++)
        VG_(free)(*(void **)VG_(indexXA)(chunks, i));
    VG_(dropTailXA)(chunks, VG_(sizeXA)(chunks));
    VG_(dropTailXA)(nodes, VG_(sizeXA)(nodes));
    free_size = allocated = 0;
    return root = new_node(NULL, 0, NULL, False);
}

/* The node above that stands for this call too, if it is a recursion. A decorator's wrapper is often on a
 * stack twice without being one, and folding it would hide the functions between from what they call. */
static Node *recursion_of(Node *caller, const Code *code) {
    for (Node *above = caller; above->code && !above->outside; above = above->parent) {
        if (code->in_library && !above->code->in_library)
            break;
        if (above->code == code &&
            (code->in_library || above == caller || above->parent->code == caller->code))
            return above;
    }
    return NULL;
}

/* NULL for a frame that runs no code of the program. */
Node *tree_callee(Node *caller, UInt line, Addr code_address, Bool outside) {
    for (Edge **link = &caller->edges, *edge; (edge = *link);) {
        if (edge->line == line && code_is_at(edge->callee->code, code_address)) {
            *link = edge->next; /* to the front, where the next call finds it at once */
            edge->next = caller->edges;
            caller->edges = edge;
            return edge->callee;
        }
        if (edge->callee->code->address)
            link = &edge->next;
        else
            *link = edge->next; /* or a loop that compiles code would make the list ever longer */
    }
    Code *code = code_at(code_address);
    if (!code || code->is_shim || !tree_has_room())
        return NULL;
    Node *callee = recursion_of(caller, code);
    if (!callee && caller != root && VG_(sizeXA)(nodes) >= MOST_NODES)
        callee = tree_callee(root, 0, code_address, False);
    if (!callee)
        callee = new_node(caller, line, code, outside);
    Edge *edge = tree_allocate(sizeof *edge);
    *edge = (Edge){caller->edges, line, callee};
    caller->edges = edge;
    return callee;
}

Extras *tree_extras(Node *node, UInt slot) {
    if (!node->extras)
        node->extras = tree_allocate(slots_of(node) * sizeof(Extras));
    return &node->extras[slot];
}

void tree_zero(void) {
    for (Word i = 0; i < VG_(sizeXA)(nodes); i++) {
        VG_(memset)(node_numbered(i)->costs, 0, slots_of(node_numbered(i)) * sizeof(ULong));
        node_numbered(i)->extras = NULL;
    }
}

/* Those with a cost, and their callers. A caller's number is always the lower. */
static void mark_needed(void) {
    for (Word i = 0; i < VG_(sizeXA)(nodes); i++)
        node_numbered(i)->needed = False;
    for (Word i = VG_(sizeXA)(nodes) - 1; i > 0; i--) {
        Node *node = node_numbered(i);
        for (UInt slot = 0; slot < slots_of(node); slot++)
            node->needed |= node->costs[slot] != 0;
        node->needed |= node->extras != NULL;
        node->parent->needed |= node->needed;
        node->code->number = -1;
    }
}

/* Each is a node's number, a line, and what `Extras` begins with. */
static void add_extras(XArray *text) {
    text_add(text, ",\"extras\":[");
    for (Word i = 1, written = 0; i < VG_(sizeXA)(nodes); i++) {
        const Node *node = node_numbered(i);
        for (UInt slot = 0; node->extras && slot < slots_of(node); slot++) {
            const Extras *each = &node->extras[slot];
            ULong held = heap_held_at_peak(each);
            if (held | each->allocated | each->system_calls | each->io_bytes | each->blocked | each->stalls)
                VG_(xaprintf)(text, "%s[%u,%u,%llu,%llu,%llu,%llu,%llu,%llu]", written++ ? "," : "",
                              node->number, node->code->line_of_slot[slot], held, each->allocated,
                              each->system_calls, each->io_bytes, each->blocked, each->stalls);
        }
    }
    text_add(text, "]");
}

/* A code is [name, file, first line]. A node is [number, its caller's, the caller's line, code, outside],
 * followed by lines and their costs in turn. The root, which is number 0, is left out. */
void tree_add_profile(XArray *text) {
    mark_needed();
    text_add(text, ",\"codes\":[");
    for (Word i = 1, written = 0; i < VG_(sizeXA)(nodes); i++) {
        Code *code = node_numbered(i)->code;
        if (node_numbered(i)->needed && code->number < 0) {
            VG_(xaprintf)(text, "%s[\"%s\",\"%s\",%u]", written ? "," : "", code->name, code->file,
                          code->first_line);
            code->number = written++;
        }
    }
    text_add(text, "],\"nodes\":[");
    for (Word i = 1, written = 0; i < VG_(sizeXA)(nodes); i++) {
        const Node *node = node_numbered(i);
        if (!node->needed)
            continue;
        VG_(xaprintf)(text, "%s[%u,%u,%u,%d,%d", written++ ? "," : "", node->number, node->parent->number,
                      node->called_from, node->code->number, node->outside);
        for (UInt slot = 0; slot < slots_of(node); slot++)
            if (node->costs[slot])
                VG_(xaprintf)(text, ",%u,%llu", node->code->line_of_slot[slot], node->costs[slot]);
        text_add(text, "]");
    }
    text_add(text, "]");
    add_extras(text);
}
