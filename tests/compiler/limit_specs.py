"""Short specs that would take unbounded time or memory, each with the code that refuses it."""

HEAD = "graphc: 1\ninputs: {x: 'f32[2]'}\n"
SIZED = "graphc: 1\nsizes: [n]\ninputs: {x: 'f32[n]'}\n"


def chain(count, first, step):
    """Nodes `n0` to `n<count>`. In `step`, `@` stands for the one before."""
    lines = [f'  n{i}: "{step.replace("@", f"n{i - 1}")}"' for i in range(1, count + 1)]
    return "\n".join(["nodes:", f'  n0: "{first}"', *lines, ""])


def graphs(count, leaf, step):
    """Graphs `g0` to `g<count>` of `(v, k)`. In `step`, `@` stands for the one before."""
    bodies = [leaf, *(step.replace("@", f"g{i}") for i in range(count))]
    lines = [
        f'  g{i}: {{inputs: [v, k], outputs: {{y: "{body}"}}}}' for i, body in enumerate(bodies)
    ]
    return "\n".join(["graphs:", *lines, ""])


def unrolled(*times):
    node = "h + 1"
    for count in times:
        node = f"{{loop: {{times: {count}, unroll: true, carry: {{h: x}}, nodes: {{r: {node}}}}}}}"
    return f"{HEAD}nodes:\n  y: {node}"


def output(expression):
    return f'outputs:\n  y: "{expression}"\n'


ALIASES = "".join(f"x-{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12))
MERGES = "".join(
    f"x-{i + 1}: &a{i + 1} {{<<: *a{i}, a{i}: *a{i}, b{i}: *a{i}}}\n" for i in range(40)
)

LIMIT_SPECS = {
    "a large file": ("G0601", lambda: HEAD + "#" * (64 << 20)),
    "deep lists": ("G0602", lambda: HEAD + "x-a: " + "[" * 1_000_000),
    "deep JSON": ("G0602", lambda: '{"graphc": 1, "x-a": ' + "[" * 500_000 + "]" * 500_000 + "}"),
    "deep aliases": (
        "G0602",
        lambda: f"{HEAD}x-a: &a {'[' * 60}{']' * 60}\nx-b: {'[' * 60}*a{']' * 60}",
    ),
    "deep brackets": ("G0602", lambda: HEAD + output("(" * 100_000 + "x" + ")" * 100_000)),
    "deep signs": ("G0602", lambda: HEAD + output("-" * 100_000 + "x")),
    "deep powers": ("G0602", lambda: HEAD + output("x" + " ** x" * 100_000)),
    "deep fields": ("G0602", lambda: HEAD + output("x" + ".T" * 100_000)),
    "deep calls": ("G0602", lambda: HEAD + graphs(5000, "v", "@(v, k)") + output("g5000(x, 0)")),
    "deep records": ("G0602", lambda: HEAD + chain(5000, "x", "record(a=@)") + output("n5000")),
    "aliases": ("G0603", lambda: f"{HEAD}x-0: &a0 [1]\n{ALIASES}"),
    "merges": ("G0603", lambda: f"{HEAD}x-0: &a0 {{k: 1}}\n{MERGES}"),
    "a huge unroll": ("G0604", lambda: unrolled(10**12)),
    "an unroll just past it": ("G0604", lambda: unrolled(600_000).replace("h + 1", "h * h + 1")),
    "nested unrolls": ("G0604", lambda: unrolled(1000, 1000, 1000)),
    "many small unrolls": ("G0604", lambda: unrolled(*[3] * 20)),
    "a formula": ("G0610", lambda: SIZED + chain(40, "n", "@ * @ + n") + output("x[:n40]")),
    "guards": (
        "G0611",
        lambda: (
            SIZED
            + graphs(30, "v", "@(v, k * 2) if n // k % 2 == 0 else @(-v, k * 2)")
            + output("g30(x, 1)")
        ),
    ),
    "specialisation": (
        "G0605",
        lambda: HEAD + graphs(40, "v + k", "@(v, 2 * k) + @(v, 2 * k + 1)") + output("g40(x, 0)"),
    ),
    "rank": ("G0606", lambda: HEAD + output(f"zeros({[1] * 33})")),
    "a tower of powers": ("G0607", lambda: HEAD + output("9**9**9")),
    "a long shift": ("G0607", lambda: HEAD + output("1 << 10**30")),
    "squaring": ("G0607", lambda: HEAD + chain(100, "3", "@ * @") + output("n100")),
    "a long number": ("G0607", lambda: HEAD + "params: {n: " + "9" * 1_000_000 + "}"),
    "a huge static value": ("G0608", lambda: HEAD + output("x[:sum(ones([100000, 100000], i64))]")),
    "a huge constant": (
        "G0608",
        lambda: HEAD + "constants:\n  c: zeros([100000, 100000, 100])\n" + output("c"),
    ),
    "a huge filled constant": (
        "G0608",
        lambda: HEAD + "constants:\n  c: {type: 'f32[100000, 100000]', value: 0}\n" + output("c"),
    ),
    "many static values": (
        "G0608",
        lambda: HEAD + chain(200, "arange(10000000)", "@ + 1") + output("x[:n200[0]]"),
    ),
    "static products": (
        "G0608",
        lambda: (
            HEAD + chain(50, "ones([1500, 1500], i64)", "matmul(@, @)") + output("x[:n50[0, 0]]")
        ),
    ),
    "static calls": (
        "G0608",
        lambda: HEAD + graphs(60, "v + 1", "@(@(v, k), k)") + output("x[:g60(cast(0, i64), 0)]"),
    ),
    "doubling lists": ("G0608", lambda: HEAD + chain(60, "[1]", "@ + @") + output("n60")),
    "doubling records": (
        "G0608",
        lambda: HEAD + chain(60, "x", "record(a=@, b=@)") + output("n60"),
    ),
    "a huge tensor": ("G0609", lambda: HEAD + output("zeros([10**9, 10**9])")),
}
