"""The sizes at which a program takes another path to the same results.

Each is read from here when it is used, so that a test can lower it and have a small program take
the path of a large one.
"""

# Inlining

ALWAYS_INLINED_OPS = 24
MOST_INLINED_OPS = 20_000

# The simulator

# Python refuses more than 20 nested loops, so deeper bodies move into functions.
DEEPEST_BLOCK = 16
SMALLEST_RELEASED_BYTES = 32 << 10

# Native

# In simple instructions, as every cost here is. Below this, waking a thread gains nothing.
LEAST_SHARED_COST = 30_000
LEAST_BLOCKED_COST = 4_000
LEAST_WORK_TO_SHARE_TRIPS = 200_000
LEAST_WORK_TO_SPLIT = 400_000
SHORTEST_DENSE_PART = 64
LARGEST_LOCAL_BYTES = 128
LONGEST_REDUCED_RUN = 1 << 14
REDUCED_BLOCK = 1 << 12
LEAST_BANDED_BYTES = 256 << 10
LEAST_IN_PIECES = 512
LEAST_TRANSPOSED_IN_SQUARES = 512
LEAST_PERIODIC = 4096
LONGEST_UNMERGED = 16
FUSED_BLOCK_BYTES = 32 << 10
MOST_INLINED_FORMULAS = 200
MANY_DEFINITIONS = 300
LARGEST_SMALL_SYSTEM = 8
MOST_STRAIGHT_COST = 8_000

# The IPU

LEAST_STREAMED_BYTES = 16 << 20
# What the host keeps to compute the variables again, before it takes a copy of them instead.
MOST_REPLAYED_RUNS = 1000
MOST_REPLAYED_BYTES = 64 << 20
MOST_REPLAYED_SECONDS = 10

# JAX

# For each size that data decides.
FIRST_ROOM = 256
MOST_GATHERED_BYTES = 256 << 10

# Messages

LARGEST_PROTOBUF_BYTES = (1 << 31) - 1
# MPI counts in 32 bits.
LARGEST_MPI_BYTES = 1 << 30

_USUAL = {name: value for name, value in globals().items() if name.isupper()}


def are_usual() -> bool:
    return _USUAL.items() <= globals().items()
