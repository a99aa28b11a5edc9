"""Each limit has its own diagnostic, and a spec reads nothing that it should not."""

import pickle

import numpy as np
import pytest

import graphc
from tests.compiler.limit_specs import HEAD, LIMIT_SPECS, graphs, output


def codes(path, **options):
    return [found.code for found in graphc.check(path, **options) if found.severity == "error"]


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMIT_SPECS)
def test_a_limit_is_refused(name, tmp_path):
    code, make = LIMIT_SPECS[name]
    (tmp_path / "spec.yaml").write_text(make())
    assert codes(tmp_path / "spec.yaml") == [code]


@pytest.mark.parametrize(
    "text",
    [
        HEAD + output("(" * 99 + "x" + ")" * 99),
        HEAD + output("abs(" * 99 + "x" + ")" * 99),
        HEAD + graphs(98, "v", "abs(" * 20 + "@(v, k)" + ")" * 20) + output("g98(x, 0)"),
        HEAD + output(f"reshape(x, {[1] * 31 + [2]})[{'0, ' * 31}]"),
        HEAD + output("x * (2**127 // 2**127)"),
    ],
    ids=["brackets", "ops", "calls", "rank", "bits"],
)
def test_what_is_within_the_limits_runs(text):
    assert graphc.loads(text).run({"x": [1, 2]})["y"].tolist() == [1, 2]


def test_check_computes_no_value_that_the_types_do_not_need(tmp_path):
    text = HEAD + "constants:\n  c: random_normal(1, [10000, 10000])\n" + output("shape(c @ c)")
    (tmp_path / "spec.yaml").write_text(text)
    assert codes(tmp_path / "spec.yaml") == []


@pytest.fixture
def root(tmp_path):
    inside = tmp_path / "inside"
    inside.mkdir()
    for folder in (tmp_path, inside):
        np.save(folder / "w.npy", np.ones(2))
        (folder / "lib.yaml").write_text("graphc: 1\noutputs: {y: 1}")
    (inside / "link.npy").symlink_to(tmp_path / "w.npy")
    (inside / "link.yaml").symlink_to(tmp_path / "lib.yaml")
    (inside / "up").symlink_to(tmp_path)
    (inside / "relay.yaml").write_text("graphc: 1\nimports: {_l: ../lib.yaml}")
    return inside


@pytest.mark.parametrize(
    ("section", "allowed"),
    [
        ("constants: {w: {file: w.npy}}", True),
        ("constants: {w: {file: ../inside/w.npy}}", True),
        ("imports: {l: lib.yaml}", True),
        ("constants: {w: {file: ../w.npy}}", False),
        ("constants: {w: {file: ../missing.npy}}", False),
        ("constants: {w: {file: link.npy}}", False),
        ("constants: {w: {file: up/w.npy}}", False),
        ("constants: {w: {file: 'OUTSIDE/w.npy'}}", False),
        ("params: {p: '..'}\nconstants: {w: {file: '{p}/w.npy'}}", False),
        ("constants: {w: {file: 'hf://owner/model/w.npy'}}", False),
        ("imports: {l: ../lib.yaml}", False),
        ("imports: {l: link.yaml}", False),
        ("imports: {l: relay.yaml}", False),
    ],
)
def test_root_holds(section, allowed, root):
    (root / "spec.yaml").write_text("graphc: 1\n" + section.replace("OUTSIDE", str(root.parent)))
    assert codes(root / "spec.yaml", root=root) == ([] if allowed else ["G0506"])


def test_root_holds_for_the_spec_itself(root):
    assert codes(root / "link.yaml", root=root) == ["G0506"]


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).mkdir, (self.path,)


@pytest.mark.parametrize("name", ["w.npy", "w.npz", "w.safetensors", "pickle.npy"])
def test_a_weight_file_is_never_unpickled(name, tmp_path):
    payload = np.array([MakesFolder(tmp_path / "ran")])
    np.save(tmp_path / "w.npy", payload)
    np.savez(tmp_path / "w.npz", a=payload)
    for other in ("w.safetensors", "pickle.npy"):
        (tmp_path / other).write_bytes(pickle.dumps(payload))
    (tmp_path / "spec.yaml").write_text(
        f"graphc: 1\nconstants: {{w: {{file: {name}}}}}\noutputs: [w]"
    )
    with pytest.raises(graphc.SpecError):
        graphc.load(tmp_path / "spec.yaml").run()
    assert not (tmp_path / "ran").exists()
