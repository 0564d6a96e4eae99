/* The C library among the workloads. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

uint64_t mix(long turns) {
    uint64_t state = 1;
    while (turns--) state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9u + 7;
    return state;
}

long chain(long length) {
    struct link { struct link *next; char text[40]; } *head = NULL, *link;
    long total = 0;
    while (length--) {
        link = malloc(sizeof *link);
        strcpy(link->text, length % 2 ? "a short text" : "a somewhat longer text than that");
        link->next = head;
        head = link;
    }
    while ((link = head)) {
        total += strlen(link->text);
        head = link->next;
        free(link);
    }
    return total;
}
