"""How soon `graphc lsp` answers an edit to a large spec: `python -m benchmarks.editing`.

A real client sends the text to a server in another process. The time is from `didChange` to
`publishDiagnostics`, or to the answer of a request that follows the edit.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.processes import cache_bytecode_in
from tests.tools.lsp.editor import CURSOR, Editor, completing

NODES = 1_000
ROUNDS = 15
TARGET_SECONDS = 0.2

SPECS = {
    "one op a node": ("{} + x",),
    "layers, with calls and keywords": (
        "{} @ w + b",
        "relu({})",
        "dense({}) * 0.5",
        "softmax({}, axis=-1)",
        "{} - mean(x)",
    ),
}
_HEAD = """\
graphc: 1
inputs:
  x: f32[8, 16]
  w: f32[16, 16]
  b: f32[16]
graphs:
  dense:
    inputs: [v]
    outputs:
      y: tanh(v @ w + b)
nodes:
  n0: dense(x)
"""


def spec_with(forms: Sequence[str], ending: str) -> str:
    """Each node reads the one before. `ending` is added to the last, where a mistake saves the
    compiler no work."""
    lines = [f"  n{i}: {forms[i % len(forms)].format(f'n{i - 1}')}" for i in range(1, NODES)]
    lines[-1] += ending
    return _HEAD + "\n".join(lines) + f"\noutputs: [n{NODES - 1}]\n"


def report(
    forms: Sequence[str], title: str, edit: str, answer: Callable[[str], object], expected: object
) -> None:
    seconds = []
    for number in range(ROUNDS):
        text = spec_with(forms, f" + {number}{edit}")
        started = time.perf_counter()
        found = answer(text)
        seconds.append(time.perf_counter() - started)
        if found != expected:
            raise SystemExit(f"{title}: expected {expected}, and got {found}")
        # A typist's pause, in which the server finishes whatever follows its answer.
        time.sleep(0.6)
    print(f"  {title:<34}{statistics.median(seconds) * 1e3:>7.0f} ms{max(seconds) * 1e3:>7.0f} ms")


def report_all(code: Editor, neovim: Editor, path: Path, forms: Sequence[str]) -> None:
    def count(text: str) -> int:
        return len(code.check(path, text))

    def hint(text: str) -> str:
        return code.hints(path, text, text.count("\n") - 60)[0][1]

    def offers(editor: Editor, text: str) -> bool:
        return "n7" in editor.complete(path, text)

    for editor in (code, neovim):
        editor.check(path, spec_with(forms, ""))
    row = partial(report, forms)
    row("diagnostics, a valid edit", "", count, 0)
    row("diagnostics, a new node", "\n  spare: x", count, 1)
    row("diagnostics, a misspelt name", " + n49x", count, 1)
    row("diagnostics, invalid YAML", " + x[1: ", count, 1)
    row("hover", f" + {CURSOR}b", lambda text: code.hover(path, text)[0], "b: f32[16]")
    row("inlay hints for 60 lines", "", hint, "f32[8, 16]")
    row("completion, as VS Code asks", f" + {CURSOR}", partial(offers, code), True)
    row("completion, as Neovim asks", f" + {CURSOR}", partial(offers, neovim), True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        cache_bytecode_in(name)
        # Neovim wants the type of every name with the list, and VS Code one at a time.
        code = Editor(completing("documentation", "detail"))
        neovim = Editor(completing("documentation"))
        print(f"{NODES:,} nodes; the target is {TARGET_SECONDS * 1e3:.0f} ms")
        for title, forms in SPECS.items():
            print(f"{title:<36}{'median':>10}{'slowest':>10}")
            report_all(code, neovim, Path(name, "large.yaml"), forms)
        code.quit()
        neovim.quit()


if __name__ == "__main__":
    main()
