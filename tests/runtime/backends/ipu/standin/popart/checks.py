"""What PopART does to a graph once it is loaded: placement rules, pruning, device types."""

import collections
import itertools

from .devices import DeviceType
from .errors import popart_exception
from .graph import UPDATE
from .options import VirtualGraphMode, replicas


def check_placement(main, options):
    ipus = {step.ipu for graph in main.walk() for step in graph.steps}
    mode = options.virtualGraphMode
    if mode is VirtualGraphMode.Off and ipus - {None}:
        raise popart_exception("virtualGraphMode is Off, but an op has virtualGraphId set")
    if None in ipus and len(ipus) > 1:
        raise popart_exception("Either all Ops must have their virtual graph ids set, or none must")
    if mode is VirtualGraphMode.Manual and ipus == {None}:
        raise popart_exception("virtualGraphMode is Manual, but no Ops have been annotated")
    if options.enablePipelining and (mode is VirtualGraphMode.Off or len(ipus) < 2):
        raise popart_exception("Pipelining requires more than 1 IPU, and virtual graphs")


def check_pipeline(main):
    if len({step.stage is None for step in main.steps}) > 1:
        raise popart_exception("Only some ops have had their pipeline stage set")
    for graph in main.walk():
        for call in (step for step in graph.steps if step.op == "ai.graphcore.Call"):
            if any(step.ipu != call.ipu for step in call.graphs[0].steps):
                raise popart_exception("When pipelining, a callee must be on the IPU of its Call")
    homes, readers, made_in = {}, collections.defaultdict(set), {}
    for step in main.steps:
        stage = _stage_of(step)
        if homes.setdefault(stage, step.ipu) != step.ipu:
            raise popart_exception(f"Ops of pipeline stage {stage} are on different IPUs")
        for name in step.reads:
            readers[name].add(step.ipu)
            if made_in.get(name, stage) > stage:
                raise popart_exception(f"Stage {stage} reads {name} from a later stage")
        made_in.update(dict.fromkeys(step.outputs, stage))
    for name in variables(main):
        if len(readers[name]) > 1:
            raise popart_exception(f"Can not copy variable tensor {name} when pipelining")


def _stage_of(step):
    return step.ipu if step.stage is None else step.stage


def stages(main, options, batches):
    """The steps of each stage, of a pruned graph. Neighbours on one IPU become one stage."""
    if not options.enablePipelining:
        return [main.steps]
    inner = {step.stage for graph in main.walk() for step in graph.steps} - {None}
    numbers = sorted(inner.union(map(_stage_of, main.steps)))
    if numbers != list(range(len(numbers))):
        raise popart_exception(f"A stage is missing from the pipeline stages {numbers}")
    ordered = sorted(main.steps, key=_stage_of)
    merged = [list(steps) for _, steps in itertools.groupby(ordered, lambda step: step.ipu)]
    if batches < len(merged):
        raise popart_exception(
            f"For pipelining, batchesPerStep must be at least the {len(merged)} stages"
        )
    if not main.inputs:
        raise popart_exception("There are no ToDeviceStream pipeline program fragments")
    return merged


def check_updates(main, stages):
    """Stricter than PopART, which runs these with no complaint. In inference only data orders an
    update and a read, and a variable lies on the least IPU that uses it: others get a copy."""
    for steps in stages:
        before = {}
        for step in steps:
            earlier = {id(step)}.union(*(before.get(name, ()) for name in step.reads))
            before.update(dict.fromkeys(step.outputs, earlier))
            if step.op != UPDATE:
                continue
            name = step.inputs[0]
            if any(name in other.reads and id(other) not in earlier for other in steps):
                raise popart_exception(f"{name} may be updated before it is read")
            if step.ipu and any(name in o.reads and o.ipu < step.ipu for o in main.steps):
                raise popart_exception(f"The update of {name} would change only a copy")


def variables(main):
    return {
        name: tensor.data
        for name, tensor in main.tensors.items()
        if tensor.data is not None and not tensor.constant
    }


def prune(main):
    """Keeps what the anchors and side effects need. Any other input is no longer a stream."""
    needed, kept = set(main.outputs), []
    for step in reversed(main.steps):
        if step.has_side_effect or needed.intersection(step.outputs):
            needed.update(step.reads, step.outputs)
            kept.append(step)
    if not kept:
        raise popart_exception("All operations in the main graph were pruned, nothing to compute")
    main.steps = kept[::-1]
    main.inputs = [name for name in main.inputs if name in needed]
    main.tensors = {name: tensor for name, tensor in main.tensors.items() if name in needed}


def check_replicas(options, device):
    # Its manual says so. What Poplar raises is not known.
    if replicas(options) > 1 and device.type in (DeviceType.IpuModel, DeviceType.Cpu):
        raise popart_exception("Replication is not supported on IPU Model or CPU targets")
    if device.numIpus % replicas(options):
        raise popart_exception("The number of IPUs must be divisible by the replication factor")


def check_lowering(main, options, device):
    wide = [main.tensors[name] for name in (*main.inputs, *main.outputs)]
    for graph in main.walk():
        for step in graph.steps:
            touched = [graph.tensors[name] for name in (*step.reads, *step.outputs) if name]
            wide += [tensor for tensor in touched if tensor.dtype.kind == "f"]
            if step.op == "Cast":
                wide.append(touched[-1])
            if step.ipu is not None and not 0 <= step.ipu < device.numIpus // replicas(options):
                raise popart_exception(f"{step.op} is on an invalid virtual graph {step.ipu}")
    for tensor in wide:
        if tensor.dtype.itemsize == 8:
            raise popart_exception(f"The data type {tensor.dtype} is not supported in Poplar")
