"""The op that each operator stands for, and how tightly it binds."""

from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.linear.products import MATMUL

UNARY = {"-": ops.NEGATIVE, "~": ops.BITWISE_NOT, "not": ops.LOGICAL_NOT}
ARITHMETIC = {
    "+": ops.ADD,
    "-": ops.SUBTRACT,
    "*": ops.MULTIPLY,
    "/": ops.DIVIDE,
    "//": ops.FLOOR_DIVIDE,
    "%": ops.REMAINDER,
    "**": ops.POW,
    "@": MATMUL,
    "&": ops.BITWISE_AND,
    "|": ops.BITWISE_OR,
    "^": ops.BITWISE_XOR,
    "<<": ops.LEFT_SHIFT,
    ">>": ops.RIGHT_SHIFT,
}
BINARY = ARITHMETIC | {
    "==": ops.EQUAL,
    "!=": ops.NOT_EQUAL,
    "<": ops.LESS,
    "<=": ops.LESS_EQUAL,
    ">": ops.GREATER,
    ">=": ops.GREATER_EQUAL,
    "and": ops.LOGICAL_AND,
    "or": ops.LOGICAL_OR,
}

OR, NOT, COMPARISON, SIGN, POWER = 1, 3, 4, 11, 12
PRECEDENCE = {
    "or": OR,
    "and": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), COMPARISON),
    "|": 5,
    "^": 6,
    "&": 7,
    **dict.fromkeys(("<<", ">>"), 8),
    **dict.fromkeys(("+", "-"), 9),
    **dict.fromkeys(("*", "/", "//", "%", "@"), 10),
    "**": POWER,
}
