"""What a model may ask for. Each limit is far above real models, and a model past one is refused quickly."""

MAX_FILE_BYTES = (2 << 30) - 1  # which is protobuf's own limit. External weights do not count
MAX_READS_OF_A_FILE = 4  # how many times over the tensors may cover a file of external weights
MAX_NODES = 1_000_000  # in a file, and again in one stage, with functions expanded and loops unrolled
MAX_NESTING = 32  # of branches, loops and functions inside one another
MAX_TENSOR_BYTES = 256 << 30  # of any node's output. A smaller one that the device cannot hold is a MemoryError
# All that one stage computes from constants and shapes alone. Weights of 4 bits grow eightfold as they are widened.
MAX_CONSTANT_BYTES = 2 << 30
CONSTANT_BYTES_PER_WEIGHT_BYTE = 32
