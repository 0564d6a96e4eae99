# The source of the machine code in trampolines_code.py, which describes the table that it works on.
# Each section here is the constant of that name there. After a change, run
# tests/backends/valgrind/callgrind/test_trampolines_code.py: it fails with the new bytes.

        .intel_syntax noprefix

# Offsets in `State`.
        .set KEY, 0
        .set GETSPECIFIC, 8
        .set SETSPECIFIC, 16
        .set INCREF, 24
        .set EVALUATOR, 32
        .set FIND_CHILD, 40
        .set STUBS, 48
        .set CODE_OFFSET, 56
        .set USED, 64
        .set LIMIT, 72
        .set CALLS, 80
        .set TABLE, 88

# Offsets in a record.
        .set CODE, 0
        .set CALLER, 8
        .set CALLED, 12
        .set FIRST_CHILD, 16
        .set NEXT_SIBLING, 20
        .set PITCH, 32

# Offsets among a record's stubs.
        .set ALLOCATION, 8
        .set LOOKUP, 16
        .set OVERFLOW, 24

        .set PEEKED_WORDS, 8

# Calls rax, so that callgrind reports the cost of that call under this address.
        .section STUB, "ax"
        push rcx                                # aligns the stack
        call rax
        pop rcx
        ret
        .balign 8, 0xcc

# PyObject *hook(PyThreadState *, _PyInterpreterFrame *, int throwing)
        .section HOOK, "ax"
        push rbx
        push rbp
        push rdi
        push rsi
        push rdx
        movabs rbx, offset state
        inc qword ptr [rbx + CALLS]
        mov edi, [rbx + KEY]
        call [rbx + GETSPECIFIC]
        xor ebp, ebp
        cmp eax, [rbx + USED]
        cmovb ebp, eax                          # the thread's node, or the root if the table has been emptied
        mov rdi, [rsp + 8]
        add rdi, [rbx + CODE_OFFSET]
        mov rdi, [rdi]
        and rdi, -8                             # the frame's code object, without tag bits
        lea rcx, [rbp + LOOKUP]
        add rcx, [rbx + STUBS]
        mov rax, [rbx + FIND_CHILD]
        call rcx                                # FIND, through the node's LOOKUP stub
        push rax
        push rax                                # twice, to keep the stack aligned
        mov edi, [rbx + KEY]
        mov esi, edx
        call [rbx + SETSPECIFIC]                # enter the called node
        pop rcx
        pop rcx
        add rcx, [rbx + STUBS]
        pop rdx
        pop rsi
        mov rdi, [rsp]
        mov rax, [rbx + EVALUATOR]
        call rcx                                # the evaluator, through the stub that FIND chose
        mov [rsp], rax
        mov edi, [rbx + KEY]
        mov esi, ebp
        call [rbx + SETSPECIFIC]                # return to the calling node
        pop rax
        pop rbp
        pop rbx
        ret

# Finds or adds the record of a call.
# Takes the state in rbx, a node in rbp and a code object in rdi. Gives a stub's offset in rax and a node in edx.
        .section FIND, "ax"
        mov rcx, [rbx + TABLE]
        mov eax, [rcx + rbp + FIRST_CHILD]
.Lsearch:
        test eax, eax
        jz .Lnew
        cmp [rcx + rax + CODE], rdi
        je .Lfound
        mov eax, [rcx + rax + NEXT_SIBLING]
        jmp .Lsearch
.Lfound:
        mov edx, [rcx + rax + CALLED]
        ret
.Lfull:
        lea eax, [rbp + OVERFLOW]
        mov edx, ebp                            # stay in the calling node
        ret
.Lnew:
        mov eax, [rbx + USED]
        cmp eax, [rbx + LIMIT]
        jae .Lfull
        add dword ptr [rbx + USED], PITCH
        mov [rcx + rax + CODE], rdi
        mov [rcx + rax + CALLER], ebp
        mov edx, [rcx + rbp + FIRST_CHILD]
        mov [rcx + rax + NEXT_SIBLING], edx
        mov [rcx + rbp + FIRST_CHILD], eax
        mov edx, ebp
.Lclimb:                                        # a recursive call folds into the ancestor with its code
        cmp [rcx + rdx + CODE], rdi
        je .Ldone
        mov edx, [rcx + rdx + CALLER]
        test edx, edx
        jnz .Lclimb
        mov edx, eax                            # there is none, so the new record is the called node
.Ldone:
        mov [rcx + rax + CALLED], edx
        push rax
        push rdx
        push rdx
        call [rbx + INCREF]                     # so that the code object's address is never used again
        pop rdx
        pop rdx
        pop rax
        ret

# Any of malloc, calloc, realloc and free in a PyMemAllocatorEx.
        .section ALLOCATOR, "ax"
        push rdi
        push rsi
        push rdx
        movabs rax, offset state
        mov edi, [rax + KEY]
        call [rax + GETSPECIFIC]
        movabs rcx, offset state
        mov rcx, [rcx + STUBS]
        lea rcx, [rcx + rax + ALLOCATION]
        pop rdx
        pop rsi
        mov rdi, [rsp]
        movabs rax, offset real
        call rcx                                # the real function, through the node's ALLOCATION stub
        pop rcx
        ret

# A hook that copies the start of each frame, for finding where its code object lies.
        .section PEEK, "ax"
        push rdi
        push rsi
        movabs rdi, offset copy
        mov ecx, PEEKED_WORDS * 8
        rep movsb
        pop rsi
        pop rdi
        movabs rax, offset evaluator
        jmp rax

        .section JUMP, "ax"
        movabs rax, offset target
        jmp rax
