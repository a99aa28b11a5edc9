"""Makes well-typed specs at random, with inputs for several runs.

A program has few types, so that its tensors meet often, and most of its array ops are views or
updates. Every op is exact or correctly rounded, and products are of signs or integers, so results
must be equal, not merely close. Only an `assert` can fail: each division and index is in range, or
behind a branch that tests it.
"""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

RUNS = 3
_DEEPEST = 3
_LARGE_BYTES = 32 << 10
_DTYPES = {
    "bool": np.bool_,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u32": np.uint32,
    "u64": np.uint64,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}


class Type(NamedTuple):
    dtype: str
    shape: tuple[int, ...] = ()

    def __str__(self):
        return f"{self.dtype}{list(self.shape)}"

    @property
    def is_float(self):
        return self.dtype[0] == "f"


INDEX, BOOL = Type("i64"), Type("bool")

# In a template, {M}, {V} and {S} are a matrix, a vector and a scalar of the program's element
# dtype, {I} is an i64 and {B} a bool, and {X} has the type of the result. Each stands for a new
# pick; the lower-case letter repeats one pick. {R} is an index in range, and {n} the arrays' side.
# {T} is the result's dtype, and {D} any dtype.
_ANY_NUMBERS = {
    "cast chain": [
        "cast(cast({X}, {D}), {T})",
        "cast(cast(cast({X}, {D}), {D}), {T})",
        "cast(cast({X}, f64), {T})",
        "cast(cast(cast({X}, f64), bf16), {T})",
    ],
    "no-op arithmetic": ["{X} * 1", "{X} + 0", "1 * ({X} - 0)", "0 + {X} * 1"],
    "outer value in a branch": ["{X} + 0 if {B} else cast(cast({X}, f32), {T})"],
}
_ANY_ARRAY = _ANY_NUMBERS | {
    "arithmetic": ["{X} + {X}", "{x} - {x}[::-1]", "{X} * {S}", "{X} - {V}", "maximum({X}, {X})"],
    "where": ["where({X} > {X}, {X}, {X})", "where({B}, {X}, {X})"],
    "view": ["{X}[::-1]", "flip({X}, 0)", "stop_gradient({X})", "cast({X}, {T})"],
    "at.set": ["{X}.at[{R}].set({S})", "{x}.at[{R}].set({x}[{R}])", "{x}.at[1:].set({x}[:-1])"],
    "at.add": ["{X}.at[{R}].add({S})", "{x}.at[1:].add({x}[:-1])", "{x}.at[::-1].add({x})"],
    "strided update": ["{x}.at[::2].set({x}[:{n} // 2])", "{x}.at[2:{n} // 2 + 2].set({x}[::2])"],
    "scatter": [
        "{x}.at[cast({V}, i64) % {n}].set({x})",
        "{x}.at[cast({V}, i64) % {n}].add({x})",
        "{X}[cast({V}, i64) % {n}]",
    ],
    "dynamic_update": [
        "dynamic_update({X}, {X}[:2], {I} % ({n} - 1))",
        "dynamic_update({x}, dynamic_slice({x}, {I} % ({n} - 1), 2), {I} % ({n} - 1))",
        "dynamic_update({x}, {x}[::2], {I} % ({n} // 2))",
    ],
    "guarded index": ["{x}.at[{i}].add({S}) if {i} >= -{n} and {i} < {n} else {x}"],
    "branch gives its input": ["{X} if {B} else {X}", "{x} + {X} if {B} else {x}"],
    "branch gives a constant": ["zeros_like({x}) if {B} else {x} + {X}"],
}
_MATRIX = {
    "transpose": ["{M}.T", "reshape(reshape({M}, [-1])[::-1], [{n}, {n}])", "{m} + {m}.T"],
    "matrix product": [
        "sign({M}).T @ sign({M})",
        "(sign({M}) * 2) @ sign({M}).T + {V}",
        "(sign({M}).T @ sign({M}).T).T * 2",
        "(sign({V}) @ transpose(sign(stack([{m}, {m}.T])), [0, 2, 1]))[arange({n}) % 2]",
    ],
    "broadcast": ["broadcast_to({V}, [{n}, {n}])", "{m} - {m}[{R}]"],
    "row update": [
        "{M}.at[{R}].set({V})",
        "{M}.at[:, {R}].add({V})",
        "{m}.at[{R}].set({m}[:, {R}])",
    ],
}
_VECTOR = {
    "row": ["{M}[{R}]", "{M}[:, {R}]", "{M}[0]", "reshape({M}, [-1])[1:{n} + 1]"],
    "vector product": [
        "sign({M}).T @ sign({V})",
        "sign({V}) @ sign({M}).T",
        "sign({M}) @ (sign({V}) * 2) + {V}",
        "(transpose(sign(stack([{M}, {M}])), [0, 2, 1]) @ sign({V}))[1]",
    ],
    "reduction": ["max({M}, axis=0)", "concat([{V}[1:], {V}[:1]])"],
}
_ELEMENT = {"element": ["{V}[{R}]", "{M}[{R}, {R}]", "min({V})", "sign({V}) @ sign({V})"]}
_NUMBER = _ANY_NUMBERS | {
    "scalar arithmetic": ["{X} + {X}", "{X} - {X}", "{X} * {X}", "{X} * {X} + {K}", "abs({X})"],
    "scalar choice": ["maximum({X}, {X})", "minimum({X}, {K})", "where({B}, {X}, {X})"],
    "cast": ["cast({A}, {T})", "cast({A}, {T}) + {X}"],
}
_FLOAT = {"float scalars": ["{X} / abs({X})", "sqrt(abs({X}))", "-{X}", "floor({X})", "{X} / 3"]}
_INTEGER = {
    "integer scalars": ["({X} + {K}) // 3", "({X} - {X}) % 8", "({X} * {K}) % 7", "{X} + 1"],
    "bits": ["({X} << 5) >> 2", "~{X} ^ {X}", "({X} + {X}) & {K}", "{X} >> ({X} & 7)"],
    "guarded division": ["{X} // {x} if {x} != 0 else {X}", "{X} % {x} if {x} != 0 else {K}"],
}
_TRUTH = {
    "comparison": ["{A} > 1", "{I} % 2 == 0", "{I} < {I}", "{S} <= {S}", "any({V} > {V})"],
    "logic": ["not {B}", "{B} and {B}", "{B} or {B}", "{B} != {B}"],
}


class Case(NamedTuple):
    spec: dict
    feeds: list[dict]
    features: set[str]


class Signature(NamedTuple):
    name: str
    inputs: list[Type]
    outputs: list[Type]


@dataclass
class Scope:
    """A graph, body or branch while it is written. Every name in a program is different."""

    parent: "Scope | None" = None
    values: dict[str, Type] = field(default_factory=dict)
    callables: list[Signature] = field(default_factory=list)
    sections: dict = field(default_factory=dict)

    def chain(self):
        return [self, *(self.parent.chain() if self.parent else [])]

    def add(self, section, name, entry):
        self.sections.setdefault(section, {})[name] = entry
        return name


def random_case(random, size):
    """`size` is about the number of nodes."""
    return Writer(random, size).case()


class Writer:
    def __init__(self, random, size):
        self.random, self.nodes_left = random, size
        self.features, self.used, self.called = set(), set(), set()
        self.serials = itertools.count()
        self.arrays = np.random.default_rng(random.getrandbits(32))
        dtype = random.choice(["i32", "i64", "i64", "u8", "f16", "f32", "f32", "f64"])
        self.side = random.choice([4, 6, 12])
        if self.chance(0.2):
            self.side = 2 + 2 * int((_LARGE_BYTES / np.dtype(_DTYPES[dtype]).itemsize) ** 0.5 / 2)
            self.features.add("large arrays")
        self.element = Type(dtype)
        self.vector, self.matrix = Type(dtype, (self.side,)), Type(dtype, (self.side, self.side))
        others = [Type(name) for name in random.sample(list(_DTYPES)[1:], 2)]
        self.numbers = [self.element, INDEX, *others]
        weights = random.choice([(6, 2, 1), (2, 6, 1), (3, 3, 1), (1, 1, 3)])
        self.types = [self.matrix] * weights[0] + [self.vector] * weights[1]
        self.types += [*self.numbers, BOOL] * weights[2]

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem):
        return f"{stem}{next(self.serials)}"

    def some_types(self, most):
        return self.random.choices(self.types, k=self.random.randint(1, most))

    def data(self, type):
        dtype = _DTYPES[type.dtype]
        if type == BOOL:
            return np.array(self.chance(0.5))
        if type.is_float:
            if not type.shape and self.chance(0.15):
                return np.array(self.random.choice([0, np.inf, np.nan, np.finfo(dtype).max]), dtype)
            return np.array(self.arrays.normal(0, 3, type.shape), dtype)
        limits = np.iinfo(dtype)
        if not type.shape and self.chance(0.4):
            self.features.add("integer near overflow")
            gap = self.random.randrange(3)
            return np.array(self.random.choice([limits.min + gap, limits.max - gap]), dtype)
        return self.arrays.integers(max(limits.min, -9), 10, type.shape, dtype)

    def constant(self, scope, type):
        return scope.add("constants", self.name("k"), np.array(self.data(type)))

    def pick(self, scope, type):
        """A visible value, most often a near one that nothing has read yet."""
        if self.chance(0.05):
            return self.constant(scope, type)
        found = [
            (name, level)
            for level, owner in enumerate(scope.chain())
            for name in reversed(owner.values)
            if owner.values[name] == type
        ]
        weights = [
            (1 if name in self.used else 6) / (1 + rank) for rank, (name, _) in enumerate(found)
        ]
        [(name, level)] = self.random.choices(found, weights)
        self.used.add(name)
        if level > 1:
            self.features.add("capture across levels")
        return name

    def fill(self, scope, template, type):
        letters = {"M": self.matrix, "V": self.vector, "S": self.element, "I": INDEX, "B": BOOL}
        letters |= {"X": type, "A": self.random.choice(self.numbers)}
        writer, repeated = self, {"n": self.side, "T": type.dtype}

        class Picks:
            def __getitem__(self, letter):
                if letter == "K":
                    return writer.constant(scope, type)
                if letter == "D":
                    return writer.random.choice([*writer.numbers, BOOL, Type("f16")]).dtype
                if letter == "R":
                    index = writer.pick(scope, INDEX)
                    return f"{index} % {writer.side}" + f" - {writer.side}" * writer.chance(0.3)
                if letter in letters:
                    return writer.pick(scope, letters[letter])
                if letter not in repeated:
                    repeated[letter] = writer.pick(scope, letters[letter.upper()])
                return repeated[letter]

        return template.format_map(Picks())

    def expression(self, scope, type):
        if type.shape:
            families = _ANY_ARRAY | (_MATRIX if type == self.matrix else _VECTOR)
        elif type == BOOL:
            families = _TRUTH
        else:
            families = _NUMBER | (_FLOAT if type.is_float else _INTEGER)
            families |= _ELEMENT if type == self.element else {}
        family = self.random.choice(list(families))
        self.features.add(family)
        return self.fill(scope, self.random.choice(families[family]), type)

    def value(self, scope, type):
        return self.pick(scope, type) if self.chance(0.6) else self.expression(scope, type)

    def condition(self, scope):
        return self.value(scope, BOOL)

    def write_nodes(self, scope, count):
        for _ in range(count):
            if self.nodes_left <= 0:
                break
            self.nodes_left -= 1
            nested = [self.loop, self.loop, self.branch, self.call, self.call]
            if len(scope.chain()) <= _DEEPEST and self.chance(0.45):
                self.random.choice(nested)(scope)
            else:
                type = self.random.choice(self.types)
                self.add_node(scope, self.expression(scope, type), [type])
        if self.chance(0.1):
            self.features.add("assert")
            scope.sections["assert"] = [f"lenient or ({self.condition(scope)})"]

    def write_body(self, scope):
        self.write_nodes(scope, self.random.randint(0, 4))

    def add_node(self, scope, node, types):
        names = [self.name("n") for _ in types]
        scope.add("nodes", ", ".join(names), node)
        scope.values.update(zip(names, types, strict=True))
        return names

    def outputs(self, scope, types):
        return [{f"o{k}": self.value(scope, type)} for k, type in enumerate(types)]

    def define(self, scope):
        inputs = self.some_types(4)
        outputs = inputs[: self.random.randint(1, 3)] if self.chance(0.7) else self.some_types(3)
        inner = Scope(scope, {self.name("a"): type for type in inputs})
        declared = [{a: str(t)} if self.chance(0.5) else a for a, t in inner.values.items()]
        self.write_body(inner)
        results = self.outputs(inner, outputs)
        graph = {"inputs": declared, "outputs": results, **inner.sections}
        scope.callables.append(
            Signature(scope.add("graphs", self.name("g"), graph), inputs, outputs)
        )
        return scope.callables[-1]

    def call(self, scope):
        known = [signature for owner in scope.chain() for signature in owner.callables]
        callee = self.random.choice(known) if known and self.chance(0.6) else self.define(scope)
        if callee.name in self.called:
            self.features.add("shared graph")
        self.called.add(callee.name)
        arguments = [self.value(scope, type) for type in callee.inputs]
        for first, second in itertools.combinations(range(len(arguments)), 2):
            if callee.inputs[first] == callee.inputs[second] and self.chance(0.3):
                self.features.add("one tensor passed twice")
                arguments[second] = arguments[first]
        node = {"call": callee.name, "inputs": arguments}
        if callee.inputs[: len(callee.outputs)] == callee.outputs and self.chance(0.4):
            self.features.add("repeat")
            node = {"repeat": callee.name, "times": self.times(scope), "inputs": arguments}
        self.add_node(scope, node, callee.outputs)

    def times(self, scope):
        if self.chance(0.5):
            self.features.add("dynamic times")
            return f"({self.pick(scope, INDEX)} + shift) % 5 - 1"
        count = self.random.choice([0, 1, 2, 2, 3, 3])
        self.features.add("static times" if count else "zero trips")
        return count

    def branch(self, scope):
        types = self.some_types(3)

        def arm():
            inner = Scope(scope)
            self.write_body(inner)
            results = self.outputs(inner, types)
            return {"outputs": results, **inner.sections}

        if self.chance(0.7):
            node = {"if": self.condition(scope), "then": arm(), "else": arm()}
        else:
            key = f"{self.pick(scope, INDEX)} % 4 - 1"
            node = {"switch": key, "cases": [arm(), arm()], "default": arm()}
        self.features.add(next(iter(node)))
        self.add_node(scope, node, types)

    def loop(self, scope):
        carries = {self.name("c"): type for type in self.some_types(4)}
        loop = {"carry": {name: self.value(scope, type) for name, type in carries.items()}}
        if self.chance(0.25):
            self.outer_value_for(scope, self.random.choice(list(carries.values())))
        body, results = Scope(scope, dict(carries)), dict(carries)
        for name, initial in loop["carry"].items():
            if initial.isidentifier() and self.chance(0.15):
                self.features.add("carried and captured")
                body.values[initial] = carries[name]
        scans = self.chance(0.3)
        if not scans:
            loop["times"] = self.times(scope)
        is_static = not isinstance(loop.get("times"), str)
        if is_static and self.chance(0.15):
            loop["unroll"] = True
        if self.chance(0.7):
            index = loop["index"] = self.name("trip")
            # An unrolled loop's index is weak.
            body.values[f"cast({index}, i64)" if "unroll" in loop else index] = INDEX
            results[f"cast({{}}.{index}, i64)"] = INDEX
        if "unroll" not in loop and self.chance(0.25):
            head = Scope(scope, dict(body.values), sections=scope.sections)
            loop["while"] = self.condition(head)
        if scans:
            row, whole = self.random.choice(
                [(self.vector, self.matrix), (self.element, self.vector)]
            )
            rows = "" if self.side == 4 else "[:3]"
            loop["scan"] = {(name := self.name("x")): self.pick(scope, whole) + rows}
            body.values[name] = row
        self.write_body(body)
        loop["next"] = self.next_carries(body, carries)
        if "unroll" not in loop and self.chance(0.25):
            loop["until"] = self.condition(body)
        length = (4 if self.side == 4 else 3) if scans else loop["times"]
        if is_static and (length or "unroll" not in loop) and self.chance(0.5):
            type, name = self.random.choice(self.types), self.name("s")
            loop["stack"] = {name: self.value(body, type)}
            results[name] = Type(type.dtype, (length, *type.shape))
            if length:
                results[f"{{}}.{name}[{self.random.randrange(length)}]"] = type
        if ("scan" in loop or "stack" in loop) and self.chance(0.4):
            loop["reverse"] = True
        self.features.update(loop)
        node = scope.add("nodes", self.name("loop"), {"loop": loop | body.sections})
        for result, type in results.items():
            scope.values[result.format(node) if "{}" in result else f"{node}.{result}"] = type

    def outer_value_for(self, scope, type):
        """A node that an optimiser may drop, and that the body which follows is likely to read."""
        if type != BOOL:
            self.features.add("outer value in a loop")
            family = self.random.choice(["cast chain", "no-op arithmetic"])
            template = self.random.choice(_ANY_NUMBERS[family])
            self.add_node(scope, self.fill(scope, template, type), [type])

    def next_carries(self, body, carries):
        following = {}
        for name, type in carries.items():
            if self.chance(0.1):
                self.features.add("pass-through carry")
            elif type.shape and self.chance(0.3):
                family = self.random.choice(["at.set", "at.add", "dynamic_update"])
                self.features.add(f"{family} on a carry")
                template = self.random.choice(_ANY_ARRAY[family])
                template = template.replace("{x}", name).replace("{X}", name, 1)
                following[name] = self.fill(body, template, type)
            else:
                following[name] = self.value(body, type)
        for first, second in itertools.combinations(carries, 2):
            if carries[first] == carries[second] and self.chance(0.3):
                self.features.add("swapped carries")
                following[first], following[second] = second, following.get(first, first)
        return following

    def update_by_reference(self, scope, target, type, depth=0):
        """Chains nodes that update a variable or a by-reference input. Gives its last value."""
        current = target
        for _ in range(self.random.randint(1, 2)):
            reference, state = self.name("r"), self.name("a")
            other = self.random.choice(self.types)
            inner = Scope(scope, {state: other, reference: type})
            self.write_nodes(inner, self.random.randint(0, 2))
            graph = {"inputs": [state, reference]}
            if not depth and self.chance(0.25):
                self.features.add("reference passed on")
                last = self.update_by_reference(inner, reference, type, depth + 1)
                graph["updates"] = {reference: last}
            else:
                graph["updates"] = {reference: self.expression(inner, type)}
            graph["outputs"] = self.outputs(inner, [other])
            callee = scope.add("graphs", self.name("g"), graph | inner.sections)
            arguments = [self.pick(scope, other), current]
            node = {"call": callee, "inputs": arguments}
            form = self.random.choice(["call", "repeat", "branch"])
            if form == "repeat":
                node = {"repeat": callee, "times": self.times(scope), "inputs": arguments}
            elif form == "branch":
                node = {"if": self.condition(scope), "then": node, "else": self.pick(scope, other)}
            self.features.add(f"by reference in a {form}")
            [name] = self.add_node(scope, node, [other])
            current = f"after({name}, {target})"
            scope.values[current] = type
        return current

    def case(self):
        inputs = {self.name("in"): type for type in dict.fromkeys(self.types)}
        variables = {self.name("v"): type for type in self.some_types(3) if self.chance(0.6)}
        main = Scope(values=inputs | variables)
        # Inputs are never overwritten, so most work starts from arrays that the program owns.
        for type in (self.matrix, self.vector):
            self.add_node(main, self.fill(main, "{X} + {X}", type), [type])
        by_reference = [name for name in variables if self.chance(0.5)]
        for name in by_reference:
            self.write_nodes(main, 2)
            self.update_by_reference(main, name, variables[name])
        self.write_nodes(main, self.nodes_left)
        for name, type in variables.items():
            if name not in by_reference:
                self.features.add("updates")
                main.add("updates", name, self.value(main, type))
        results = [name for name in main.values if name not in self.used or self.chance(0.1)]
        results.append(self.random.choice(list(main.values)))
        spec = {
            "graphc": 1,
            "inputs": {name: str(type) for name, type in inputs.items()}
            | {"lenient": "bool", "shift": "i64"},
            "variables": {name: np.array(self.data(type)) for name, type in variables.items()},
            "outputs": {f"out{k}": name for k, name in enumerate(results)},
            **main.sections,
        }
        feeds = [
            {name: np.array(self.data(type)) for name, type in inputs.items()}
            | {"lenient": np.array(self.chance(0.7)), "shift": np.array(self.random.randrange(5))}
            for _ in range(RUNS)
        ]
        return Case(spec, feeds, self.features)


FEATURES = {
    *_ANY_ARRAY, *_MATRIX, *_VECTOR, *_ELEMENT, *_NUMBER, *_FLOAT, *_INTEGER, *_TRUTH,
    "large arrays", "integer near overflow", "capture across levels", "assert", "shared graph",
    "one tensor passed twice", "repeat", "if", "switch", "static times", "dynamic times",
    "zero trips", "scan", "reverse", "while", "until", "index", "stack", "unroll",
    "carried and captured", "pass-through carry", "swapped carries", "at.set on a carry",
    "at.add on a carry", "dynamic_update on a carry", "updates", "reference passed on",
    "by reference in a call", "by reference in a repeat", "by reference in a branch",
    "outer value in a loop",
}  # fmt: skip
