"""SmolLM2 beside llama.cpp, and beside the speed of the memory: `python -m benchmarks.language`.

Installing llama-cpp-python builds llama.cpp for this CPU.
"""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gguf
import llama_cpp
import ml_dtypes  # noqa: F401  (gives numpy the bfloat16 of the weights)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import graphc
from benchmarks.processes import GRAPHC, run
from benchmarks.turns import Side, sample, take_turns
from graphc_runtime.cores import allowed_cores

SPEC = Path(__file__).parents[1] / "examples" / "smollm2.yaml"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# "What is the capital of France?", as a turn of a chat, and the start of the answer.
PROMPT = [1, 4093, 198, 1780, 314, 260, 3575, 282, 4649, 47, 2, 198, 1, 520, 9531, 198]
ANSWER = [504, 3575, 282, 4649, 314, 7042, 30]
TOKENS, ROUNDS, WORDS = 32, 7, 49152
FORMATS = {"F16": 1, "BF16": 32, "Q8_0": 7, "Q4_0": 2}

Step = Callable[[list[int], int], int]
"""Takes tokens and the position of the first, and gives the next."""


def write_gguf(path: Path) -> None:
    writer, names = gguf.GGUFWriter(path, "llama"), gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, 30)
    settings = {"block_count": 30, "context_length": 2048, "embedding_length": 576}
    settings |= {"feed_forward_length": 1536, "head_count": 9, "head_count_kv": 3}
    settings |= {"layer_norm_rms_eps": 1e-5, "rope_freq_base": 1e5, "vocab_size": WORDS}
    for key, value in {**settings, "tokenizer_model": "none"}.items():
        getattr(writer, f"add_{key}")(value)
    for name, x in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        # It turns neighbours against each other, where the model turns a head's two halves.
        is_turned = "q_proj" in name or "k_proj" in name
        own = x.reshape(-1, 2, 32, 576).swapaxes(1, 2).reshape(x.shape) if is_turned else x
        writer.add_tensor(names.get_name(name, (".weight",)), own.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def in_llama_cpp(source: Path, kind: int) -> Step:
    path, how = bytes(source.with_stem(str(kind))), llama_cpp.llama_model_quantize_default_params()
    how.ftype, settings = kind, llama_cpp.llama_context_default_params()
    llama_cpp.llama_model_quantize(bytes(source), path, ctypes.byref(how))
    settings.n_threads = settings.n_threads_batch = len(allowed_cores())
    model = llama_cpp.llama_model_load_from_file(path, llama_cpp.llama_model_default_params())
    context = llama_cpp.llama_init_from_model(model, settings)

    def step(tokens: list[int], start: int) -> int:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, start, -1)
        given = (llama_cpp.llama_token * len(tokens))(*tokens)
        assert not llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(given, len(given)))
        logits = llama_cpp.llama_get_logits_ith(context, -1)
        return int(np.ctypeslib.as_array(logits, [WORDS]).argmax())

    return step


def in_graphc(path: Path) -> Step:
    session = graphc.load(path).session("native")
    return lambda tokens, start: int(session.run({"tokens": tokens, "start": start})["token"])


def generator_of(step: Step, name: str) -> Callable[[], list[int]]:
    first = step(PROMPT, 0)

    def generate() -> list[int]:
        tokens = [first]
        for at in range(TOKENS):
            tokens.append(step(tokens[-1:], len(PROMPT) + at))
        return tokens

    assert generate()[: len(ANSWER)] == ANSWER, name
    return generate


def reader_of(nbytes: int) -> Callable[[], object]:
    """Only sums as many bytes, several streams at a time."""
    spec = {"graphc": 1, "inputs": {"x": f"f32[4, {nbytes // 16}]"}}
    program = graphc.compile(spec | {"outputs": {"y": "sum(x[0] + x[1] + x[2] + x[3])"}})
    numbers = np.random.default_rng(0).random((4, nbytes // 16), np.float32)
    return partial(program.session("native").run, {"x": numbers})


def peak_of(command: list[str]) -> int:
    """From a small process, since a child's peak starts at the size of its parent."""
    script = f"from benchmarks.processes import run; print(run({command!r}))"
    return int(subprocess.check_output([sys.executable, "-c", script]))


def main(folder: Path) -> None:
    files = {bits: folder / f"{bits}.gcir" for bits in (16, 8, 4)}
    peaks, bare = {}, peak_of([sys.executable, "-c", "import numpy, ml_dtypes, graphc.cli"])
    for bits, path in files.items():
        run([GRAPHC, "build", str(SPEC), "--set", f"bits={bits}", "-o", str(path)])
        command = [GRAPHC, "run", str(path), "--backend", "native", "-i", f"tokens={PROMPT}"]
        peaks[bits] = peak_of(command), peak_of(command)
    write_gguf(source := folder / "f32.gguf")
    steps = {bits: in_graphc(path) for bits, path in files.items()}
    steps |= {name: in_llama_cpp(source, kind) for name, kind in FORMATS.items()}
    works = {name: generator_of(step, str(name)) for name, step in steps.items()}
    works |= {(bits,): reader_of(path.stat().st_size) for bits, path in files.items()}
    # Each side is timed as if it were quick, since a few rounds would not do on a shared machine.
    seconds = take_turns(
        {name: Side(work, min(sample(work), 0.02)) for name, work in works.items()}, ROUNDS
    )
    for name in FORMATS:
        print(f"llama.cpp {name:<5}{TOKENS / seconds[name]:5.0f} tokens/s")
    for bits, path in files.items():
        weights, each = path.stat().st_size, seconds[bits] / TOKENS
        first, later = ((peak - bare) / weights for peak in peaks[bits])
        print(
            f"graphc, {bits:>2} bits{1 / each:5.0f} tokens/s; reads {weights / each / 1e9:.0f}"
            f" GB/s, {seconds[bits,] / each:.0%} of a plain sum; memory {later:.2f} times"
            f" its {weights >> 20} MiB, and {first:.2f} in the run that compiles"
        )


if __name__ == "__main__":
    quiet = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(quiet, None)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
