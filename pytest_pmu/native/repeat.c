/* Repeating a call with no Python in between, so that a back end can count what one call costs. */
#include "blocks.h"

typedef long (*function)(long, long, long);

/* Calling this instead shows what the loop costs. A compiler might add to an empty function in C. */
__asm__(".pushsection .text\n"
        ".globl pytest_pmu_nothing\n"
        ".type pytest_pmu_nothing, %function\n"
        ".balign 4\n"
        "pytest_pmu_nothing: ret\n"
        ".popsection");

/* `arguments` has three words for each call. */
EXPORT void pytest_pmu_repeat(function called, const long *arguments, long times) {
    for (; times--; arguments += 3) called(arguments[0], arguments[1], arguments[2]);
}
