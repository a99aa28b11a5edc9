"""What goes wrong inside the library is shown at the user's line."""

import pytest

import graphc

STAGED = """\
graphc: 1
imports: {nn: "std:nn", optim: "std:optim"}
target: {ipus: 2}
inputs: {x: "f32[1]"}
constants: {layer.weight: [[2.0]], layer.bias: [0.0]}
nodes:
  h: {expr: "nn.dense(x, layer)", place: {ipu: 0, pipeline_stage: FIRST}}
  y: {expr: "nn.dense(h, layer)", place: {ipu: 1, pipeline_stage: 1}}
  new: {expr: "layer - grad(loss, layer)", place: {ipu: 0, pipeline_stage: FIRST}}
  loss: sum(y)
outputs: [new]
"""


def test_a_stage_updates_its_own_weights():
    found = graphc.loads(STAGED.replace("FIRST", "0")).run({"x": [3]})
    assert (found["new.weight"], found["new.bias"]) == (2 - 2 * 2 * 3, -3)


def test_stages_out_of_order_are_shown_at_the_users_lines():
    with pytest.raises(graphc.SpecError) as caught:
        graphc.loads(STAGED.replace("FIRST", "2"))
    [error] = caught.value.diagnostics
    assert (error.code, error.file, error.line) == ("G0431", "<text>", 8)
    assert "the value is computed at <text>:7:14" in error.notes


def test_a_run_that_stops_in_the_library_names_the_users_line():
    program = graphc.loads(
        "graphc: 1\nimports: {optim: 'std:optim'}\ninputs: {w: f32}\n"
        "outputs: {y: 'optim.clip_by_global_norm(w, 1)'}"
    )
    with pytest.raises(graphc.RunError) as caught:
        program.debug(check_nan=True).run({"w": 1e30})
    assert (caught.value.diagnostics[0].file, caught.value.diagnostics[0].line) == ("<text>", 4)


@pytest.mark.parametrize(
    ("code", "node"),
    [
        ("G1207", "{expr: 'nn.dense(h, layer)', place: {ipu: 1, pipeline_stage: 0}}"),
        (
            "G1301",
            "'nn.attention(h * ones([20000, 1]), h * ones([20000, 1]), h * ones([20000, 1]))'",
        ),
        ("G1201", "\"nn.dense_init(cast(h[0], i32), 1, 1, dtype='f64')\""),
    ],
)
def test_what_the_ipu_refuses_in_the_library_is_shown_at_the_users_line(code, node, tmp_path):
    head = STAGED.replace("FIRST", "0").partition("  y: ")[0]
    (path := tmp_path / "spec.yaml").write_text(f"{head}  y: {node}\noutputs: [y]")
    errors = [found for found in graphc.check(path, target="ipu") if found.severity == "error"]
    assert {(error.code, error.file, error.line) for error in errors} == {(code, str(path), 8)}
