"""A site's groups by name, and a site that is given more outputs."""

import graphc
from graphc.ir import Ir, TensorInfo, verify
from graphc_schema.ir.sites import start_body

NUMBER = TensorInfo("f32", ())


def summing_body(ir, id, stacks_totals):
    body = ir.create_graph(id)
    _, running = start_body(body)
    total, row, weight = (body.add_input(name, NUMBER) for name in ("total", "row", "weight"))
    following = body.add_op("add", [total, body.add_op("multiply", [row, weight]).output]).output
    body.outputs += [running, following, *[total] * stacks_totals]
    return body


def weighted_sum():
    ir = Ir()
    rows, weight = ir.main.add_input("x", TensorInfo("f32", (3,))), ir.main.add_input("w", NUMBER)
    body = summing_body(ir, "body", stacks_totals=False)
    return ir, ir.main.loop(body, carried=[weight], scanned=[rows], fixed=[weight])


def test_a_loop_groups_whatever_stands_for_its_tensors():
    _, site = weighted_sum()
    given = site.group_inputs("abcde")
    assert given == ("a", "b", ("c",), ("d",), ("e",))
    assert given.flat() == list("abcde")
    assert site.group_results("xy") == ("x", ("y",), ())


def test_an_extended_site_serves_its_old_readers_and_new_ones():
    ir, site = weighted_sum()
    old = site.op
    ir.main.add_output(ir.main.add_op("negative", [old.output]).output, "negated")
    extended = ir.main.extend_site(site, [summing_body(ir, "stacking", stacks_totals=True)])
    ir.main.add_output(extended.stacks[0], "totals")
    verify(ir)
    results = graphc.Program(ir).run({"x": [1, 2, 3], "w": 10})
    assert (results["negated"], results["totals"].tolist()) == (-70, [10, 20, 40])
    assert (old.site, len(old.outputs)) == (site, 1)
