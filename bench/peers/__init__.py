"""The other libraries, each at its best: outputs preallocated where it can take them, and weights constant."""
