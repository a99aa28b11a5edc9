"""Python for whole graphs: a Call becomes a `def` and a call, a Loop a `for`, and an If an `if`."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from graphc_runtime import thresholds
from graphc_runtime.backends.numpy.buffers import Plan, Planner
from graphc_runtime.backends.numpy.primitives import Block, Function, python_type_name
from graphc_runtime.backends.numpy.scalars import Code, is_python_number
from graphc_runtime.backends.numpy.sizes import Preamble
from graphc_runtime.backends.numpy.writing import Module
from graphc_schema.ir.module import Ir
from graphc_schema.ir.sites import BodyParts, CallSite, IfSite, LoopInputs, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import DType, Size
from graphc_schema.types.sizes import interval_of

ENTRY_POINT = "_main"

_LONGEST_UNPACKED_SCAN = 1 << 20


def generate_module(ir: Ir) -> Module:
    """`_main` takes the inputs, the variables and then any journals. It gives the main graph's
    results, which share memory with nothing else. The program must have been flattened."""
    generator = _Generator(ir)
    generator.write_main(ir)
    return generator.module


class _Definition(NamedTuple):
    name: str
    sizes: list[str]
    """The variables of the preamble that it takes after the graph's inputs."""


class _Generator:
    def __init__(self, ir: Ir) -> None:
        self.module = Module()
        self._preamble = Preamble(self.module, ir)
        self._definitions: dict[Plan, _Definition] = {}

    def write_main(self, ir: Ir) -> None:
        function, plan = Function(self.module, self._preamble), Planner().plan_main(ir)
        given = {tensor: function.variable(tensor) for tensor in (*ir.main.inputs, *ir.variables)}
        for tensor, code in given.items():
            function.writer.assign([code.text], [function.from_numpy(code.text, tensor.info)])
        for variable, steps in plan.in_place.items():
            self.module.journals[variable.id] = self.module.namer.fresh(f"{variable.hint}_journal")
            function.journals |= dict.fromkeys(steps, self.module.journals[variable.id])
        block = self._write_ops(Block(function, plan, given.items()))
        owned = plan.sole_owners(range(len(plan.results)))
        copy = self.module.share(np.array, "copy")
        results = []
        for index, tensor in enumerate(ir.main.results):
            text, dtype = block[tensor].text, self._dtype(tensor)
            results.append(text if index in owned else f"{copy}({text}, {dtype}, order='C')")
        function.writer.line(f"return [{', '.join(results)}]")
        names = {tensor: code.text for tensor, code in given.items()}
        function.writer.define(
            ENTRY_POINT,
            [*names.values(), *self.module.journals.values()],
            self._preamble.lines(names),
        )

    def _dtype(self, tensor: Tensor) -> str:
        return self.module.share(tensor.info.dtype.numpy, f"dtype_{tensor.info.dtype}")

    def _definition(self, plan: Plan) -> _Definition:
        if plan not in self._definitions:
            name = self.module.namer.fresh(plan.graph.id)
            function = Function(self.module, self._preamble)
            parameters = {tensor: function.variable(tensor) for tensor in plan.graph.inputs}
            block = self._write_ops(Block(function, plan, parameters.items()))
            function.writer.line(f"return {_joined(block[t] for t in plan.graph.outputs)}")
            sizes = list(function.sizes.needed)
            function.writer.define(name, [*(code.text for code in parameters.values()), *sizes])
            self._definitions[plan] = _Definition(name, sizes)
        return self._definitions[plan]

    def _write_ops(self, block: Block) -> Block:
        plan, writer = block.plan, block.function.writer
        enclosing = writer.ops
        handed_over = {plan.graph.inputs[index] for index in plan.owned_inputs}
        for op in plan.ops:
            writer.ops = (*enclosing, op)
            match op.site:
                case None:
                    block.write_primitive(op)
                case CallSite() as site:
                    arguments = [block[tensor] for tensor in site.arguments]
                    results = self._write_call(block.function, plan.inner[op][0], arguments)
                    block.codes.update(zip(op.outputs, results, strict=True))
                case IfSite() as site:
                    self._write_if(site, block)
                case LoopSite() as site:
                    self._write_loop(site, block)
            _release(block, (t for t in plan.lifetimes.dying[op] if t.producer or t in handed_over))
        writer.ops = enclosing
        return block

    def _write_call(self, function: Function, plan: Plan, arguments: Sequence[Code]) -> list[Code]:
        results = [function.variable(tensor) for tensor in plan.graph.outputs]
        name, sizes = self._definition(plan)
        texts = [*(code.text for code in arguments), *map(function.sizes.need, sizes)]
        call = f"{name}({', '.join(texts)})"
        function.writer.line(f"{_joined(results)} = {call}" if results else call)
        return results

    def _write_body(self, function: Function, plan: Plan, arguments: Sequence[Code]) -> Block:
        """Writes a branch or a loop's body where it runs, unless that is nested too deeply."""
        if function.writer.depth <= thresholds.DEEPEST_BLOCK:
            return self._write_ops(
                Block(function, plan, zip(plan.graph.inputs, arguments, strict=True))
            )
        results = self._write_call(function, plan, arguments)
        return Block(function, plan, zip(plan.graph.outputs, results, strict=True))

    def _write_if(self, site: IfSite, block: Block) -> None:
        function, writer = block.function, block.function.writer
        codes = {tensor: block.settled(tensor) for tensor in (*site.then_inputs, *site.else_inputs)}
        results = [function.variable(tensor) for tensor in site.outputs]
        for branch, header in enumerate((f"if {block.truth(site.condition)}", "else")):
            plan = block.plan.inner[site.op][branch]
            with writer.block(header):
                inner = self._write_body(
                    function, plan, [codes[t] for t in site.arguments_of(branch)]
                )
                values = [
                    inner[tensor].text
                    + ".copy()" * (tensor.is_constant and index in block.plan.copies[site.op])
                    for index, tensor in enumerate(plan.graph.outputs)
                ]
                writer.assign([code.text for code in results], values)
                _release(inner, (tensor for tensor in plan.graph.outputs if tensor.producer))
        block.codes.update(zip(site.outputs, results, strict=True))

    def _write_loop(self, site: LoopSite, block: Block) -> None:
        function, writer, parts = block.function, block.function.writer, site.parts
        fixed = tuple(map(block.settled, site.fixed))
        trips = block.settled(site.trips)
        carries = tuple(map(function.variable, parts.carried))
        for index, (carry, tensor) in enumerate(zip(carries, site.carried, strict=True)):
            copied = index in block.plan.copies[site.op]
            writer.assign([carry.text], [block[tensor].text + ".copy()" * copied])
        stacks = tuple(map(function.variable, site.stacks))
        share, spell = self.module.share, function.sizes.text
        for stack, tensor in zip(stacks, site.stacks, strict=True):
            zeros = f"{share(np.zeros, 'zeros')}({spell(tensor.info.shape)}, {self._dtype(tensor)})"
            writer.assign([stack.text], ["[]" if site.length else zeros])
        function.find({x.size: spell(x.first) for x in site.resized} | _counting(site, "0"))
        block.codes.update(zip(site.outputs, carries + stacks, strict=True))

        iteration = function.variable(parts.iteration)._replace(low=0, high=max(0, trips.high - 1))
        rows = tuple(map(function.variable, parts.rows))
        sequences = [f"range({trips.text})", *(_rows(site, block, scan) for scan in site.scanned)]
        source = f"zip({', '.join(sequences)})" if rows else sequences[0]
        tests = [block[site.condition].text] + [f"{trips.text} > 0"] * (trips.low <= 0)
        entry = " and ".join(test for test in tests if test != "True")
        with writer.block(f"if {entry}") if entry else nullcontext():
            with writer.block(f"for {_joined([iteration, *rows]).rstrip(',')} in {source}"):
                true = Code.number(True, DType.BOOL)
                arguments = LoopInputs(iteration, true, carries, rows, fixed).flat()
                body = self._write_body(function, block.plan.inner[site.op][0], arguments)
                row = f"~{iteration.text}" if site.reverse else iteration.text
                for stack, tensor in zip(stacks, parts.stacked, strict=True):
                    if site.length:
                        kept = body[tensor].text + ".copy()" * bool(tensor.info.shape)
                        writer.line(f"{stack.text}.append({kept})")
                    else:
                        writer.line(f"{stack.text}[{row}] = {body[tensor].text}")
                following = {x.size: spell(x.following) for x in site.resized}
                function.find(following | _counting(site, f"{iteration.text} + 1"))
                finals = _write_next_trip(parts, body, carries, iteration)
            writer.assign(list(finals), list(finals.values()))
        _release(body, (tensor for tensor in site.body.outputs if tensor.producer))
        function.find({x.final: spell(x.size) for x in site.resized})
        for stack, tensor in zip(stacks, site.stacks, strict=True) if site.length else ():
            joined = f"{share(np.array, 'copy')}({stack.text}, {self._dtype(tensor)})"
            writer.assign([stack.text], [f"{joined}.reshape({spell(tensor.info.shape)})"])


def _counting(site: LoopSite, trips: str) -> dict[Size, str]:
    return {site.length: trips} if site.length else {}


def _write_next_trip(
    parts: BodyParts, body: Block, carries: Sequence[Code], iteration: Code
) -> dict[str, str]:
    """Moves the carries on and tests the condition. Gives the assignments that can wait until
    the loop has ended: a count of trips that the body itself never reads."""
    writer = body.function.writer
    condition = body[parts.next_condition]
    if any(carry.text in condition.names for carry in carries):
        name = body.function.module.namer.fresh("again")
        writer.assign([name], [condition.text])
        condition = Code.name(name, DType.BOOL)
    now: dict[str, str] = {}
    later: dict[str, str] = {}
    outputs = set(body.plan.graph.outputs)
    for carry, current, new in zip(carries, parts.carried, parts.next_carried, strict=True):
        unread = not current.consumers and current not in outputs
        can_wait = unread and body[new].names <= iteration.names
        (later if can_wait else now)[carry.text] = body[new].text
    writer.assign(list(now), list(now.values()))
    if condition.text != "True":
        with writer.block(f"if not {condition.text}"):
            writer.line("break")
    return later


def _rows(site: LoopSite, block: Block, scan: Tensor) -> str:
    text = block[scan].text + "[::-1]" * site.reverse
    if scan.info.rank > 1 or not is_python_number(scan.info.dtype):
        return text
    [length], runs_to_end = scan.info.shape, site.parts.next_condition is site.parts.condition
    is_short = runs_to_end and length <= _LONGEST_UNPACKED_SCAN
    at_once, one_by_one = f"{text}.tolist()", f"map({python_type_name(scan.info.dtype)}, {text})"
    if isinstance(is_short, bool):
        return at_once if is_short else one_by_one
    test = f"{block.function.sizes.text(length)} <= {_LONGEST_UNPACKED_SCAN}"
    return f"{at_once} if {test} else {one_by_one}"


def _may_be_large(tensor: Tensor) -> bool:
    most = math.prod(interval_of(dim)[1] for dim in tensor.info.shape)
    return most * tensor.info.dtype.itemsize >= thresholds.SMALLEST_RELEASED_BYTES


def _release(block: Block, tensors: Iterable[Tensor]) -> None:
    names = {block[tensor].text: None for tensor in filter(_may_be_large, tensors)}
    if names:
        block.function.writer.line(f"{' = '.join(names)} = None")


def _joined(codes: Iterable[Code]) -> str:
    """A list of targets or values that is a tuple even if there is only one."""
    texts = [code.text for code in codes]
    return ", ".join(texts) + "," * (len(texts) == 1)
