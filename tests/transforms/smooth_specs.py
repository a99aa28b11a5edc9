"""Random programs with control flow, whose results are smooth functions of their inputs."""

import itertools

import numpy as np

FORMS = [
    "sin({} * {})",
    "tanh({} + {})",
    "{} * 0.5 - cos({})",
    "tanh({} @ m) * {}",
    "sigmoid({})[::-1] + sum({}) / 3",
    "{}.at[k].set(sin({}[1]))",
    "softmax({}) * {}[k - 1]",
    "{}",
]


class _Writer:
    def __init__(self, random):
        self.random, self.graphs, self.numbers = random, {}, itertools.count()

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def expression(self, names):
        # Recent names are likelier, so that most of a program matters.
        picked = self.random.choices(names, [2**at for at in range(len(names))], k=2)
        return self.random.choice(FORMS).format(*picked)

    def body(self, names, depth):
        nodes, names = {}, list(names)
        for _ in range(self.random.randint(1, 3)):
            kinds = [
                self.plain,
                *[self.call, self.branch, self.switch, self.loop, self.loop] * bool(depth),
            ]
            name = self.name("n")
            nodes[name], results = self.random.choice(kinds)(name, names, depth - 1)
            names += results
        return nodes, names

    def plain(self, name, names, depth):
        return self.expression(names), [name]

    def inline(self, names, depth):
        nodes, inner = self.body(names, depth)
        return {
            "nodes": nodes,
            "outputs": [{"u": self.expression(inner)}, {"v": self.random.choice(inner)}],
        }

    def call(self, name, names, depth):
        if not self.graphs or self.random.random() < 0.6:
            graph = {"inputs": ["p", "q"], **self.inline(["b", "p", "q"], depth)}
            graph["recompute"] = self.random.random() < 0.2
            self.graphs[self.name("g")] = graph
        node = {"inputs": self.random.choices(names, k=2)}
        callee = self.random.choice(list(self.graphs))
        node |= {"call": callee} if self.random.random() < 0.7 else {"repeat": callee, "times": 2}
        return node, [f"{name}.u", f"{name}.v"]

    def branch(self, name, names, depth):
        node = {"if": f"sum({self.random.choice(names)}) > 0.123"}
        node |= {"then": self.inline(names, depth), "else": self.inline(names, 0)}
        return node, [f"{name}.u", f"{name}.v"]

    def switch(self, name, names, depth):
        cases = [self.expression(names) for _ in range(3)]
        return {"switch": "k", "cases": cases, "default": self.expression(names)}, [name]

    def loop(self, name, names, depth):
        random = self.random
        index, row, one, other = (self.name(stem) for stem in ("trip", "r", "c", "c"))
        loop = {
            "index": index,
            "carry": {one: random.choice(names), other: random.choice([*names, "ones([3], f64)"])},
        }
        inner = [*names, other, one]
        if random.random() < 0.5:
            loop |= {
                "scan": {row: random.choice(["m", f"m * {names[-1]}"])},
                "reverse": random.random() < 0.5,
            }
            inner.append(row)
        else:
            loop["times"] = random.choice([0, 1, 3, 3])
            inner.append(f"m[{index}]")
        loop["nodes"], inner = self.body(inner, depth)
        loop["next"] = {one: self.expression(inner), other: random.choice(inner)}
        loop |= random.choice([{}, {}, {"while": f"{index} < k"}, {"until": f"{one}[0] > 0.321"}])
        loop["recompute"] = random.random() < 0.2
        finals = [f"{name}.{other}", f"{name}.{one}"]
        if "times" in loop and random.random() < 0.4:
            # Only the run knows a bound.
            del loop["times"]
            loop |= random.choice([{"times": "k + 1"}, {"while": f"{index} <= k"}])
            return {"loop": loop}, finals
        loop["stack"] = {"all": random.choice(inner)}
        return {"loop": loop}, [f"sum({name}.all, 0)", *finals]


def smooth_case(random):
    """The sections, the inputs and the loss."""
    writer = _Writer(random)
    nodes, names = writer.body(["a", "b"], depth=2)
    values = np.random.default_rng(random.randrange(1 << 30))
    inputs = {
        "a": values.normal(size=3),
        "b": values.normal(size=3),
        "m": values.normal(size=(3, 3)),
    }
    loss = " + ".join(f"sum(sin({name}))" for name in ["a * b @ m", *names[2:]])
    return (
        {"graphs": writer.graphs, "nodes": nodes},
        inputs | {"k": np.array(random.randrange(3))},
        loss,
    )
