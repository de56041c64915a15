# A program that times four loops in turn, and writes the ticks of each to standard output.
# dwell puts the constants and the macros that fill the loops in front of this text.

.intel_syntax noprefix
.set SYS_WRITE, 1
.set SYS_ALARM, 37
.set SYS_PRCTL, 157
.set SYS_EXIT_GROUP, 231
.set PR_SET_DUMPABLE, 4
.set STDOUT, 1
.set SCRATCH_WORDS, 8192

# Reads the time stamp counter into rax, once all earlier instructions are done.
.macro read_ticks
    lfence
    rdtsc
    lfence
    shl rdx, 32
    or rax, rdx
.endm

# The loop counts in memory, which leaves every register to the sequence.
.macro time_loop slot, setup, body, repeats
    mov qword ptr [rip + dwell_left], ITERATIONS
    read_ticks
    mov [rip + dwell_began], rax
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
        lea \register, [rip + dwell_middle]
    .endr
    \setup
    .p2align 6
dwell_loop\slot:
    .rept \repeats
        \body
    .endr
    dec qword ptr [rip + dwell_left]
    jnz dwell_loop\slot
    read_ticks
    sub rax, [rip + dwell_began]
    mov [rip + dwell_ticks + 8 * \slot], rax
    add [rip + dwell_spent], rax
    mov rsp, [rip + dwell_stack]
.endm

.macro chain_link
    add rax, rbx
.endm

.text
.globl _start
_start:
    # A fault is an answer here, and should leave no core file.
    mov eax, SYS_PRCTL
    mov edi, PR_SET_DUMPABLE
    xor esi, esi
    syscall
    mov eax, SYS_ALARM
    mov edi, PATIENCE_SECONDS
    syscall
    mov [rip + dwell_stack], rsp
dwell_round:
    time_loop 0, written_setup, chain_link, 0
    time_loop 1, written_setup, chain_link, UNROLL
    time_loop 2, written_setup, written, WRITTEN_REPEATS
    time_loop 3, copies_setup, copies, COPIES_REPEATS
    mov eax, SYS_WRITE
    mov edi, STDOUT
    lea rsi, [rip + dwell_ticks]
    mov edx, 4 * 8
    syscall
    cmp qword ptr [rip + dwell_spent], TOTAL_TICKS
    jb dwell_round
    mov eax, SYS_EXIT_GROUP
    xor edi, edi
    syscall

.data
dwell_ticks: .quad 0, 0, 0, 0
dwell_began: .quad 0
dwell_left: .quad 0
dwell_spent: .quad 0
dwell_stack: .quad 0

# Every word points to the middle, so that a load can feed the next load's address.
.p2align 12
.rept SCRATCH_WORDS / 2
    .quad dwell_middle
.endr
dwell_middle:
.rept SCRATCH_WORDS / 2
    .quad dwell_middle
.endr
