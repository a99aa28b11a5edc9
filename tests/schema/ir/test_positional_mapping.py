from graphc.ir import Ir, TensorInfo


def test_a_mapping_may_stand_among_the_positional_inputs():
    ir, info = Ir(), TensorInfo("f32", (2,))
    callee = ir.create_graph("callee")
    _, second = callee.add_input("first", info), callee.add_input("second", info)
    a, b = ir.main.add_input("a", info), ir.main.add_input("b", info)
    assert ir.main.call(callee, b, {second: a}).inputs == (b, a)
