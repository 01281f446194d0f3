"""The levels of x86-64 processors, the code that finds which one it runs on, and Windows' stack probe.

Two small functions are given as machine code, since LLVM has no intrinsic for them and llvmlite can assemble only for
the processor that it runs on.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.values import I32, VOID, Type, Value


class Register(NamedTuple):
    """One of the four results of CPUID for a leaf."""

    leaf: int
    number: int  # EAX, EBX, ECX and EDX are 0 to 3


BASIC = Register(1, 2)
EXTENDED = Register(0x8000_0001, 2)
STRUCTURED_EBX = Register(7, 1)
STRUCTURED_ECX = Register(7, 2)

OSXSAVE = 1 << 27  # The system has enabled XGETBV, which tells which registers it saves.


class Level(NamedTuple):
    """A kind of processor that gets code of its own. It must have all that the levels before it need, too."""

    name: str
    processor: str  # as LLVM names it
    features: tuple[str, ...]
    cpuid_bits: Mapping[Register, Sequence[int]] = {}
    saved_state: int = 0  # the bits of XCR0 that it needs
    is_for_integer_products: bool = False  # whether other models leave it out


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")

# The bits are those of the x86-64 psABI's levels, as Intel's manual numbers them.
LEVELS = (
    Level("sse2", "x86-64", ()),
    Level(
        "avx2",
        "x86-64-v3",
        _AVX2,
        cpuid_bits={
            # SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX and F16C
            BASIC: (0, 9, 12, 13, 19, 20, 22, 23, 27, 28, 29),
            STRUCTURED_EBX: (3, 5, 8),  # BMI1, AVX2 and BMI2
            EXTENDED: (0, 5),  # LAHF and LZCNT
        },
        saved_state=0b110,
    ),
    Level(
        "avx512",
        "x86-64-v4",
        _AVX512,
        cpuid_bits={STRUCTURED_EBX: (16, 17, 28, 30, 31)},  # AVX-512's F, DQ, CD, BW and VL
        saved_state=0b1110_0110,
    ),
    Level(
        "vnni", "x86-64-v4", (*_AVX512, "avx512vnni"), cpuid_bits={STRUCTURED_ECX: (11,)}, is_for_integer_products=True
    ),
)

# Takes a leaf in EDI, and stores the four results and then, if EDX is not 0, XCR0 at the address in RSI.
_CPUID = """
    53        push rbx
    4189d0    mov r8d, edx
    89f8      mov eax, edi
    31c9      xor ecx, ecx
    0fa2      cpuid
    8906      mov [rsi], eax
    895e04    mov [rsi + 4], ebx
    894e08    mov [rsi + 8], ecx
    89560c    mov [rsi + 12], edx
    31c0      xor eax, eax
    4585c0    test r8d, r8d
    7405      jz store
    31c9      xor ecx, ecx
    0f01d0    xgetbv
    894610    store: mov [rsi + 16], eax
    5b        pop rbx
    c3        ret
"""
# Touches each page of the RAX bytes below the stack pointer, in order, and changes no register.
_STACK_PROBE = """
    51                push rcx
    50                push rax
    488d4c2418        lea rcx, [rsp + 24]
    483d00100000      again: cmp rax, 4096
    7211              jb last
    4881e900100000    sub rcx, 4096
    8509              test [rcx], ecx
    482d00100000      sub rax, 4096
    ebe7              jmp again
    4829c1            last: sub rcx, rax
    8509              test [rcx], ecx
    58                pop rax
    59                pop rcx
    c3                ret
"""
CPUID_NAME = "anydml.cpuid"
STACK_PROBE_NAME = "anydml.stack_probe"


def cpuid_definition() -> str:
    return _machine_code(f"x86_64_sysvcc void @{CPUID_NAME}(i32 %leaf, ptr %results, i32 %reads_state)", _CPUID)


def stack_probe_definition() -> str:
    """Microsoft's C library and MinGW's have different names for theirs, so an object that suits both has its own."""
    return _machine_code(f"void @{STACK_PROBE_NAME}()", _STACK_PROBE)


def _machine_code(signature: str, listing: str) -> str:
    code = bytes.fromhex("".join(line.split()[0] for line in listing.strip().splitlines()))
    data = ", ".join(f"i8 {byte}" for byte in code)
    return f"define internal {signature} naked noinline nounwind prologue [{len(code)} x i8] [{data}] {{ unreachable }}"


def emit_best_level(f: Function, levels: Sequence[Level]) -> Value:
    """The index of the last of the levels that this processor and its system support."""
    results = f.stack_memory(Type("i32", 8))

    def cpuid(register: Register, reads_state: Value | None = None) -> Value:
        reads_state = f.constant(0, I32) if reads_state is None else reads_state
        f.emit(VOID, f"call x86_64_sysvcc void @{CPUID_NAME}(i32 {register.leaf}, {results}, {reads_state})")
        return f.load(I32, results + 4 * register.number).convert("zext", "i64")

    cpuid(BASIC, reads_state=(cpuid(BASIC) & OSXSAVE).convert("trunc", "i32"))
    saved_state = f.load(I32, results + 16)
    # A leaf beyond the processor's last gives the results of another.
    is_supported = cpuid(Register(0, 0)) >= STRUCTURED_EBX.leaf
    best = f.constant(0)
    for index, level in enumerate(levels[1:], 1):
        is_supported &= (saved_state & level.saved_state).equals(level.saved_state)
        for register, bits in level.cpuid_bits.items():
            mask = sum(1 << bit for bit in bits)
            is_supported &= (cpuid(register) & mask).equals(mask)
        best = is_supported.select(f.constant(index), best)
    return best
