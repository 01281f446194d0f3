"""What the matmul and convolution primitives mean."""

from anydml.backends.reference.memory import Memory
from anydml.ir.convolution import Convolution
from anydml.ir.matmul import Matmul


def run_matmul(matmul: Matmul, memory: Memory) -> None:
    product = memory.read_whole(matmul.rows) @ memory.read_whole(matmul.weights).T
    memory.write(matmul.target, product + memory.read(matmul.bias) if matmul.bias else product)


def run_convolution(convolution: Convolution, memory: Memory) -> None:
    raise NotImplementedError
