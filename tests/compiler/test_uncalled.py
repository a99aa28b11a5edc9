"""A graph that nothing calls is typed, if it says what it takes."""

import graphc
from tests.compiler.harness import assert_gives, assert_refused, build, table


@table(
    {
        "at its defaults": """
            graphs:
              spare:
                params: {n: 2}
                inputs: {a: "f32[n]", b: {default: [1.0, 2.0, 3.0]}}
                outputs: {y: «a @ b}
            """,
        "with what it captures": """
            graphs:
              spare: {inputs: {a: "f32[2]"}, outputs: {y: «a @ v}}
            """,
        "through an untyped graph": """
            graphs:
              product: {inputs: [a, b], outputs: {y: «a @ b}}
              spare: {inputs: {a: "f32[2]"}, outputs: {y: "product(a, v)"}}
            """,
        "inside another": """
            graphs:
              outer:
                inputs: {a: "f32[2]"}
                graphs:
                  spare: {outputs: {y: «a @ v}}
                outputs: {y: a}
            """,
    }
)
def test_its_mistakes_are_found(case):
    assert_refused(case + "outputs: [x]", "G0302 2 is not 3")


@table(
    {
        "untyped": "{inputs: [a], outputs: {y: a @ v}}",
        "no default": "{params: {n: null}, inputs: {a: 'f32[n]'}, outputs: {y: a @ v}}",
        "a static argument": "{inputs: {n: i64}, outputs: {y: 'zeros([n])'}}",
        "a static condition": "{inputs: {c: bool}, outputs: {y: x if c else v}}",
        "a placeholder": "{params: {n: 0}, inputs: {a: 'f32[n]'}, assert: [n > 0]}",
        "by reference": "{inputs: {a: f32}, updates: {a: a + 1}}",
    }
)
def test_what_a_caller_could_use_is_accepted(case):
    spec = f"graphs:\n  spare: {case}\noutputs: [k]"
    assert_gives(spec, {"k": 2})
    assert len(build(spec).ir.graphs) == 1


def test_its_branches_must_agree():
    spec = """
    graphs:
      spare: {inputs: {a: "f32[4]"}, outputs: {y: "a if sum(a) > 0 else «cast(a, i32)"}}
    outputs: [x]
    """
    assert_refused(spec, "G0410")


def test_a_call_that_a_param_rules_out_is_not_typed():
    spec = """
    params: {n: 2}
    graphs:
      wide: {inputs: {a: "f32[n]"}, outputs: {y: a @ v}}
    outputs: {y: "wide(v) if n == 3 else 0.5"}
    """
    assert_gives(spec, {"y": 0.5})


def test_a_library_is_checked_by_itself_and_not_by_its_importer(tmp_path):
    (tmp_path / "lib.yaml").write_text(
        "graphc: 1\ngraphs:\n  good: {outputs: {y: 1}}\n"
        "  bad: {inputs: {a: 'f32[2]'}, outputs: {y: a.w}}\n"
    )
    (tmp_path / "main.yaml").write_text(
        "graphc: 1\nimports: {lib: lib.yaml}\noutputs: {y: lib.good()}\n"
    )
    assert graphc.check(tmp_path / "main.yaml") == []
    [error] = graphc.check(tmp_path / "lib.yaml")
    assert (error.line, error.notes) == (4, ())
