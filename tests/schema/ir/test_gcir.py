import os
import subprocess
import sys

import numpy as np
import pytest

import graphc
from graphc.ir import DType, Ir, Placement, StreamMode
from tests.schema.ir.gcir_bytes import PREFIX, join, split
from tests.schema.ir.programs import NESTED, NESTED_INPUTS, NESTED_OUTPUTS, as_lists, main_with


@pytest.fixture
def path(tmp_path):
    spec = tmp_path / "nested.yaml"
    spec.write_text(NESTED)
    graphc.load(spec, optimize=False).save(tmp_path / "nested.gcir")
    spec.unlink()
    return tmp_path / "nested.gcir"


def reopened(program, folder):
    program.save(folder / "saved.gcir")
    return graphc.load(folder / "saved.gcir")


def refusal(path, contents):
    path.write_bytes(contents)
    with pytest.raises(graphc.SpecError) as caught:
        graphc.load(path)
    [diagnostic] = caught.value.diagnostics
    assert str(path) in diagnostic.message
    return f"{diagnostic.code} {diagnostic.message.replace(str(path), '')}"


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("optimize", [False, True])
def test_a_round_trip_keeps_the_program(tmp_path, optimize):
    program = graphc.loads(NESTED, optimize=optimize)
    again = reopened(program, tmp_path)
    assert str(again.ir) == str(program.ir)
    assert as_lists(again.run(NESTED_INPUTS)) == NESTED_OUTPUTS


def test_a_round_trip_keeps_what_was_set_by_hand(tmp_path):
    main, x = main_with("x")
    x.stream_mode, x.data, x.ipu = StreamMode.BROADCAST, np.float32([1, 2]), 0
    op = main.add_op("clip", [x, None, x])
    op.name, op.placement = "gr\xf6\xdfe", Placement(1, 0, None, 2)
    main.add_output(op.output, "y")
    loaded = reopened(graphc.Program(main.ir), tmp_path).ir.main
    [x], [op] = loaded.inputs, loaded.ops
    assert (x.stream_mode, x.data.tolist(), x.ipu) == ("broadcast", [1, 2], 0)
    assert (op.name, op.placement, op.inputs) == ("gr\xf6\xdfe", (1, 0, None, 2), (x, None, x))
    assert loaded.add_op("negative", [x]).id == 101


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_a_round_trip_keeps_every_dtype(tmp_path, shape):
    main, numbers = Ir().main, np.arange(np.prod(shape, dtype=int)).reshape(shape) + 1
    arrays = {str(dtype): np.asfortranarray(numbers).astype(dtype.numpy) for dtype in DType}
    for name, array in arrays.items():
        main.add_output(main.tensors.add_constant(name, array))
    outputs = reopened(graphc.Program(main.ir), tmp_path).run()
    for name, array in arrays.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)


def test_saving_a_loaded_file_over_itself_gives_the_same_bytes(path):
    before, program = path.read_bytes(), graphc.load(path)
    program.save(path)
    assert path.read_bytes() == before
    assert as_lists(program.run(NESTED_INPUTS)) == NESTED_OUTPUTS


@pytest.mark.slow
def test_the_bytes_depend_on_neither_folder_nor_hash_seed(tmp_path):
    text = NESTED.replace("constants:", "imports: {lib: lib/twice.yaml}\nconstants:")
    library = "graphc: 1\ngraphs:\n  twice: {inputs: [v], outputs: {y: v + v}}"
    files = []
    for seed, (name, is_relative) in enumerate([("a", True), ("deeper/b", False), ("c", False)]):
        folder = tmp_path / name
        (folder / "lib").mkdir(parents=True)
        (folder / "lib/twice.yaml").write_text(library)
        (folder / "spec.yaml").write_text(text + "  twice: lib.twice(xs)\n")
        python(
            "import graphc, sys; graphc.load(sys.argv[1]).save(sys.argv[2])",
            "spec.yaml" if is_relative else folder / "spec.yaml",
            folder / "out.gcir",
            cwd=folder if is_relative else tmp_path,
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
        )
        files.append((folder / "out.gcir").read_bytes())
    assert files[0] == files[1] == files[2]
    names = {source["name"] for source in split(files[0])[0]["sources"]}
    assert names == {"spec.yaml", "lib/twice.yaml"}


def test_weights_are_aligned(path):
    weights = graphc.load(path).ir.main.tensors["w"].data
    assert weights.ctypes.data % 64 == 0
    assert weights.tolist() == [[1, 2], [0.5, -1]]


def test_it_runs_without_the_compiler_or_pydantic(path):
    code = """
import sys, graphc
print(graphc.load(sys.argv[1]).run({"xs": [[1, 2], [0, 0], [3, 4]], "at": 0})["total"].tolist())
print([name for name in ("graphc.compiler", "pydantic", "yaml") if name in sys.modules])
"""
    assert python(code, path).splitlines() == ["[7.0, 6.0]", "[]"]


@pytest.mark.parametrize("backend", ["numpy", "interpreter"])
def test_a_run_error_keeps_its_position(path, backend):
    with pytest.raises(graphc.RunError) as caught:
        graphc.load(path).run(NESTED_INPUTS | {"at": 3}, backend)
    line = NESTED.splitlines().index("    expr: run.states[at]") + 1
    assert "index 3 is out of range" in str(caught.value)
    assert f"nested.yaml:{line}:11" in str(caught.value)


def test_params_cannot_be_set(path):
    with pytest.raises(graphc.SpecError, match=r"G0521.*`n`"):
        graphc.load(path, params={"n": 1})


def test_a_truncated_file(path):
    whole = path.read_bytes()
    header_end = PREFIX.size + PREFIX.unpack_from(whole)[2]
    around_the_header = [header_end // 2, header_end - 1, header_end, header_end + 1]
    for length in [*range(PREFIX.size + 6), *around_the_header, *range(-70, 0)]:
        assert "is truncated" in refusal(path, whole[:length]), length


def test_a_changed_byte_anywhere(path):
    whole = path.read_bytes()
    for at in [*range(PREFIX.size), *range(PREFIX.size, len(whole), 53), *range(-70, 0)]:
        changed = bytearray(whole)
        changed[at] ^= 1
        assert "damaged" in refusal(path, changed), at


def test_bytes_after_the_end(path):
    assert "it is damaged" in refusal(path, path.read_bytes() + b"\n")


def test_line_ends_converted_in_transit(path):
    assert "it is damaged" in refusal(path, path.read_bytes().replace(b"\r\n", b"\n"))


def test_a_file_of_another_kind(path):
    assert "of another kind" in refusal(path, NESTED.encode())


def test_a_newer_file(path):
    message = refusal(path, join(*split(path.read_bytes()), version=4))
    assert message.startswith("G0520")
    assert "format version 4" in message


def test_a_missing_file_and_a_folder(path):
    with pytest.raises(graphc.SpecError, match=r"did you mean `nested\.gcir`"):
        graphc.load(path.with_name("nestde.gcir"))
    path.with_name("folder.gcir").mkdir()
    with pytest.raises(graphc.SpecError, match="G0501"):
        graphc.load(path.with_name("folder.gcir"))


def main_of(document):
    return document["graphs"][0]


EDITS = {
    "used before it is defined": lambda document: main_of(document)["ops"].reverse(),
    "needs a label": lambda document: document["output_labels"].append("total"),
    "arrays do not fill it": lambda document: document["arrays"][-1].update(shape=[999]),
    "uses an op `warp`": lambda document: main_of(document)["ops"][0].update(op="warp"),
    "malformed": lambda document: document.pop("graphs"),
    "expected text": lambda document: document.update(name=1),
}


@pytest.mark.parametrize("words", EDITS)
def test_a_wrong_program_under_a_right_checksum(path, words):
    document, arrays = split(path.read_bytes())
    path.write_bytes(join(document, arrays))
    assert as_lists(graphc.load(path).run(NESTED_INPUTS)) == NESTED_OUTPUTS
    EDITS[words](document)
    assert words in refusal(path, join(document, arrays))


@pytest.mark.parametrize("header", [b"", b"\xff", b"null", b"[" * 100_000], ids=len)
def test_a_header_that_is_no_program(path, header):
    assert "malformed" in refusal(path, join(header, b""))


def test_zeros_take_no_room(tmp_path):
    variables = {"a": "zeros([100000])", "b": "-zeros([20000])", "c": "arange(3)"}
    spec = {"graphc": 1, "variables": variables, "outputs": {"y": "a", "z": "1 / b", "w": "c"}}
    graphc.compile(spec).save(path := tmp_path / "it.gcir")
    assert 80_000 < path.stat().st_size < 90_000
    w, y, z = graphc.load(path).run().values()
    assert (y.shape, y.any(), set(z), w.tolist()) == ((100000,), False, {-np.inf}, [0, 1, 2])
