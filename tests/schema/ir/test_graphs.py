"""Programs, scopes, graphs and their tensor tables."""

import numpy as np
import pytest

import graphc
from graphc.ir import Ir, IrError, Scope, TensorInfo, TensorKind
from tests.schema.ir.programs import NESTED, VECTOR, binary_graph, compiled, main_with, run


def test_the_main_graph_comes_first():
    ir = Ir()
    later, earlier = ir.create_graph("z"), ir.create_graph("a")
    assert ir.graphs == [ir.main, later, earlier]
    assert (later.id, later.ir) == ("z", ir)


@pytest.mark.parametrize("id", ["g", "main"])
def test_a_duplicate_graph_id_is_an_error(id):
    ir = Ir()
    ir.create_graph("g")
    with pytest.raises(IrError, match=f"already a graph {id}"):
        ir.create_graph(id)


def test_fresh_graph_ids_avoid_each_other_and_those_in_use():
    ir = Ir()
    taken = {ir.create_graph(id).id for id in ("g", "g'1")}
    fresh = {ir.fresh_graph_id("g") for _ in range(5)}
    assert len(fresh) == 5
    assert not fresh & taken


def test_fresh_tensor_ids_avoid_each_other_and_those_in_use():
    taken = Ir().fresh_tensor_id("t")
    ir = Ir()
    ir.main.tensors.add_activation(taken, VECTOR)
    fresh = {ir.fresh_tensor_id("t") for _ in range(5)}
    assert len(fresh) == 5
    assert taken not in fresh


def test_a_scope_prints_as_a_path():
    assert [str(Scope()), str(Scope() / "a" / "b")] == ["", "a/b"]
    assert Scope() / "a" / "" == Scope() / "a"


def test_a_scope_adds_and_removes_itself():
    scope = Scope() / "a" / "b"
    assert (scope.add_to("t"), scope.remove_from("a/b/t")) == ("a/b/t", "t")
    assert (Scope().add_to("t"), Scope().remove_from("a/t")) == ("t", "a/t")
    with pytest.raises(IrError, match="cannot remove the scope a/b from a/bc/t"):
        scope.remove_from("a/bc/t")


def test_a_graph_keeps_its_inputs_outputs_and_ops_in_order():
    main, z, a = main_with("z", "a")
    first, second = main.add_op("subtract", [z, a]), main.add_op("negative", [a])
    main.add_output(second.output, "negated")
    main.add_output(first.output, "difference")
    assert (main.inputs, main.ops) == ([z, a], [first, second])
    assert main.outputs == [second.output, first.output]
    assert run(main.ir, z=[5, 7], a=[1, 2]) == {"negated": [-1, -2], "difference": [4, 5]}


def test_a_subgraph_scopes_its_tensors():
    assert [tensor.id for tensor in binary_graph(Ir(), "add").inputs] == ["add/a", "add/b"]


def test_the_main_graph_keeps_the_names_of_the_spec():
    tensors = graphc.loads(NESTED, optimize=False).ir.main.tensors
    kinds = {name: tensors[name].kind for name in ("xs", "total", "w", "picked")}
    assert kinds == {
        "xs": TensorKind.STREAM,
        "total": TensorKind.VARIABLE,
        "w": TensorKind.CONSTANT,
        "picked": TensorKind.ACTIVATION,
    }


@pytest.fixture
def table():
    tensors = Ir().main.tensors
    tensors.add_variable("v", np.float32([1, 2]))
    tensors.add_stream("s", VECTOR)
    tensors.add_constant("c2", np.int8([[1]]))
    tensors.add_constant("c1", np.True_)
    tensors.add_activation("a", VECTOR)
    return tensors


def test_a_table_is_a_collection_of_ids(table):
    assert (len(table), list(table)) == (5, ["v", "s", "c2", "c1", "a"])
    assert "s" in table
    assert "t" not in table
    assert table["c2"].info == TensorInfo("i8", (1, 1))
    with pytest.raises(KeyError, match="has no tensor t"):
        table["t"]
    with pytest.raises(IrError, match="already has a tensor v"):
        table.add_activation("v", VECTOR)


def test_of_kind_goes_kind_by_kind_and_sorts_each(table):
    def ids(*kinds):
        return [tensor.id for tensor in table.of_kind(*kinds)]

    assert ids(TensorKind.VARIABLE, TensorKind.CONSTANT) == ["v", "c1", "c2"]
    assert ids(TensorKind.STREAM, TensorKind.ACTIVATION) == ["s", "a"]
    assert ids() == []


def test_a_stream_can_be_fed():
    main = Ir().main
    main.add_output(main.add_op("negative", [main.tensors.add_stream("s", VECTOR)]).output, "y")
    assert run(main.ir, s=[1, 2]) == {"y": [-1, -2]}


def test_make_constant_turns_an_input_into_a_constant():
    main, x, y = main_with("x", "y")
    total = main.add_op("add", [x, y]).output
    main.add_output(total, "total")
    assert main.tensors.make_constant("y", np.float32([10, 20])).kind is TensorKind.CONSTANT
    assert run(main.ir, x=[1, 2]) == {"total": [11, 22]}
    with pytest.raises(IrError, match="produces it"):
        main.tensors.make_constant(total.id, np.float32([0, 0]))


def test_remove_takes_only_what_is_unused():
    main, x, _ = main_with("x", "spare")
    main.add_op("negative", [x])
    main.tensors.remove("spare")
    main.tensors.remove("never there")
    assert "spare" not in main.tensors
    assert main.inputs == [x]
    with pytest.raises(IrError, match="cannot remove x, which is in use"):
        main.tensors.remove("x")


@pytest.mark.parametrize("keep_io", [False, True])
def test_remove_isolated(keep_io):
    main, x, _ = main_with("x", "idle")
    main.tensors.add_constant("unused", 1)
    main.add_output(main.tensors.add_constant("given", 1))
    result = main.add_op("negative", [x]).output
    main.tensors.remove_isolated(keep_io=keep_io)
    assert set(main.tensors) == {"x", "given", result.id, *["idle"] * keep_io}


def test_find_takes_the_innermost():
    tensors, scope = Ir().main.tensors, Scope() / "a" / "b"
    tensors.add_activation("b/foo", VECTOR)
    assert not tensors.contains("foo", scope)
    with pytest.raises(IrError, match="no tensor foo in the scope 'a/b'"):
        tensors.find("foo", scope)
    for id in ("foo", "a/foo", "a/b/foo"):
        tensors.add_activation(id, VECTOR)
        assert tensors.contains("foo", scope)
        assert tensors.find("foo", scope) == id
    assert tensors.find("foo") == "foo"


def test_a_tensor_of_another_graph_is_refused():
    main, x = main_with("x")
    other = main.ir.create_graph("other")
    for misuse in (lambda: other.add_op("negative", [x]), lambda: other.add_output(x)):
        with pytest.raises(IrError, match="x is a tensor of another graph"):
            misuse()
    assert (other.ops, x.consumers) == ([], [])


def test_one_target_has_one_update():
    main = compiled("variables: {v: 1}\nupdates: {v: v + 1}").main
    variable = main.tensors["v"]
    with pytest.raises(IrError, match="v is updated twice"):
        main.add_update(variable, variable)
