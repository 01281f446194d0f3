"""What the attention primitive means."""

from anydml.backends.reference.memory import Memory
from anydml.ir.attention import Attention


def run_attention(attention: Attention, memory: Memory) -> None:
    raise NotImplementedError
