"""Whole networks on `native`, beside the faster of their peers:
`python -m benchmarks.networks [minilm] [resnet] [training]`."""

import io
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download

import graphc
from benchmarks.minilm import feeds_for
from benchmarks.peers import networks
from benchmarks.turns import Side, sample, take_turns

ROUNDS = 9
ROOT = Path(__file__).parents[1]
ROW = "{:<28}{:>10}{:>24}{:>8}{:>12}"


def report(name: str, difference: float, ours: Callable, peers: Mapping[str, Callable]) -> None:
    sides = {key: Side(work, sample(work)) for key, work in {"": ours, **peers}.items()}
    seconds = take_turns(sides, ROUNDS)
    own, best = seconds.pop(""), min(seconds, key=seconds.__getitem__)
    times = f"{own * 1e3:.2f}", f"{best} {seconds[best] * 1e3:.2f}"
    print(ROW.format(name, *times, f"{own / seconds[best]:.2f}", f"{difference:.0e}"), flush=True)


def beside_onnx(
    name: str, program: graphc.Program, model: str | bytes, feeds: dict, tolerance: float
) -> None:
    """The program's last output is the model's first. A difference is relative to its largest."""
    theirs = partial(onnxruntime.InferenceSession(model).run, None, feeds)
    with program.session("native") as session:
        expected, ours = theirs()[0], partial(session.run, feeds)
        difference = np.abs([*ours().values()][-1] - expected).max() / np.abs(expected).max()
        assert difference <= tolerance, difference
        report(name, difference, ours, {"ONNX Runtime": theirs})


def minilm() -> None:
    # A quantiser turns a difference in the last bit into a whole step, and later layers spread it.
    for name, file, tolerance in ("MiniLM", "model", 1e-5), ("MiniLM int8", "model_quantized", 0.1):
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
        for batch, tokens in (8, 128), (1, 19):
            program = graphc.load(path, {"batch_size": batch, "sequence_length": tokens})
            feeds = feeds_for(batch, tokens)
            beside_onnx(f"{name}, {batch} x {tokens}", program, path, feeds, tolerance)


def resnet() -> None:
    model, weights = networks.ResNet18().eval(), ("timm/resnet18.a1_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(hf_hub_download(*weights)))
    for batch in 1, 8:
        images = np.random.default_rng(0).random((batch, 3, 224, 224), np.float32)
        file, sizes = io.BytesIO(), {"batch": batch, "height": 224, "width": 224}
        torch.onnx.export(model, torch.tensor(images), file, input_names=["images"], dynamo=False)
        program = graphc.load(ROOT / "examples" / "resnet18.yaml", sizes)
        beside_onnx(f"ResNet-18, {batch}", program, file.getvalue(), {"images": images}, 1e-4)


def training_feeds() -> dict[str, dict[str, np.ndarray]]:
    draw = np.random.default_rng(0)
    images, labels = draw.random((64, 1, 28, 28), np.float32), draw.integers(10, size=64)
    tokens, following = draw.integers(256, size=(2, 16, 64))
    return {
        "cnn": {"x": images, "labels": labels},
        "transformer": {"x": tokens, "labels": following},
    }


def training() -> None:
    for name, feeds in training_feeds().items():
        session = graphc.load(ROOT / "benchmarks" / "workloads" / f"{name}_step.yaml").session(
            "native"
        )
        weights = {key[2:]: x for key, x in session.variables.items() if key.startswith("w.")}
        peers = {
            "PyTorch": networks.torch_step(getattr(networks, f"{name}_in_torch"), weights, feeds),
            "JAX": networks.jax_step(getattr(networks, f"{name}_in_jax"), weights, feeds),
        }
        ours = partial(session.run, feeds)
        losses = np.array(
            [[ours()["loss"], *(step() for step in peers.values())] for _ in range(4)]
        )
        difference = np.ptp(losses, axis=1).max() / losses.max()
        assert difference < 1e-3, losses
        report(f"training, {name}", difference, ours, peers)


if __name__ == "__main__":
    groups = {group.__name__: group for group in (minilm, resnet, training)}
    print(ROW.format("times are in ms", "native", "the faster peer", "ratio", "difference"))
    for chosen in sys.argv[1:] or groups:
        groups[chosen]()
