/* Counts the instructions of memcpy, memmove and memset as an x86-64 PMU does, by single-stepping a child.
 *
 * Usage: single_step SIZE...    Prints a line "FUNCTION SIZE INSTRUCTIONS" for each function and size.
 */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COPY, MOVE, FILL, FUNCTIONS, DISTANCE = 256, CANNOT_TRACE = 77 };
static const char *const names[] = {"memcpy", "memmove", "memset"};

static void call(int function, char *from, char *to, size_t size) {
    if (function == COPY)
        memcpy(to, from, size);
    else if (function == MOVE)
        memmove(from, from + DISTANCE, size); /* as deleting the head of a list does */
    else
        memset(to, 0, size);
}

static void be_traced(int function, size_t size) {
    char *from = aligned_alloc(4096, 2 * size + 8192);
    char *to = from + size + 2048;
    memset(from, 1, 2 * size + 8192);
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
        _exit(CANNOT_TRACE);
    __asm__ volatile("int3" ::: "memory");
    call(function, from, to, size);
    __asm__ volatile("hlt" ::: "memory"); /* its SIGSEGV ends the count */
}

static int resume(pid_t child, int request) {
    int status;
    if (ptrace(request, child, NULL, NULL) || waitpid(child, &status, 0) < 0 || !WIFSTOPPED(status))
        exit(1);
    return WSTOPSIG(status);
}

/* A `rep` instruction stops after each byte, and retires once. This runs the rest of it in one go. */
static void finish_rep(pid_t child, struct user_regs_struct *registers) {
    unsigned long next = registers->rip + 2; /* `rep movsb` and `rep stosb` take two bytes */
    long code = ptrace(PTRACE_PEEKTEXT, child, next, NULL);
    ptrace(PTRACE_POKETEXT, child, next, (code & ~0xffL) | 0xcc);
    if (resume(child, PTRACE_CONT) != SIGTRAP)
        exit(1);
    ptrace(PTRACE_POKETEXT, child, next, code);
    ptrace(PTRACE_GETREGS, child, NULL, registers);
    registers->rip = next;
    ptrace(PTRACE_SETREGS, child, NULL, registers);
}

static long instructions_of(int function, size_t size) {
    int status;
    pid_t child = fork();
    if (child == 0)
        be_traced(function, size);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        exit(1);
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));
    ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL);
    long count = 0;
    unsigned long previous = 0;
    while (resume(child, PTRACE_SINGLESTEP) == SIGTRAP) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGS, child, NULL, &registers);
        if (registers.rip == previous)
            finish_rep(child, &registers);
        previous = registers.rip;
        count++;
    }
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    return count;
}

int main(int argc, char **argv) {
    cpu_set_t here; /* a step is quicker if it wakes no other CPU */
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    for (int function = 0; function < FUNCTIONS; function++) {
        for (int at = 1; at < argc; at++) {
            size_t size = strtoul(argv[at], NULL, 10);
            printf("%s %zu %ld\n", names[function], size, instructions_of(function, size));
        }
    }
    return 0;
}
