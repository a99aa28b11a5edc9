"""Each format holds the picture, and keeps a spec's text as text."""

import re
import sys
from xml.etree import ElementTree

import pygraphviz
import pytest

import graphc
from graphc.tools.drawing import picture_of, svg
from graphc.tools.drawing.dot import to_dot
from graphc.tools.drawing.mermaid import to_mermaid
from tests.tools.drawing.specs import HOSTILE, RNN, hostile_spec

SVG = "{http://www.w3.org/2000/svg}"


def picture(text):
    return picture_of(graphc.loads(text, optimize=False).ir, 3000)


def shown(svg_text):
    return [
        text.text.replace("\xa0", " ")
        for text in ElementTree.fromstring(svg_text).iter(f"{SVG}text")
    ]


def test_dot_has_nested_clusters_and_distinct_edges():
    graph = pygraphviz.AGraph(string=to_dot(picture(RNN)))
    [loop] = [group for group in graph.subgraphs() if "cluster" in (group.name or "")]
    [choice] = loop.subgraphs()
    assert len(choice.subgraphs()) == 2
    colours = {edge.attr["class"].split()[0]: edge.attr["color"] for edge in graph.edges()}
    assert len(colours) == len(set(colours.values())) == 5


def test_a_box_with_many_readers_gets_tags():
    nodes = {f"n{number}": f"x + {number}" for number in range(20)}
    spec = {"graphc": 1, "inputs": {"x": "f32"}, "nodes": nodes, "outputs": list(nodes)}
    graph = pygraphviz.AGraph(string=to_dot(picture_of(graphc.compile(spec).ir, 3000)))
    assert sum(node.attr["class"] == "tag" for node in graph.nodes()) == 20
    assert (graph.number_of_edges(), max(graph.out_degree())) == (40, 1)


def test_mermaid_has_nested_subgraphs_and_a_style_for_each_link():
    lines = [line.strip() for line in to_mermaid(picture(RNN)).splitlines()]
    nesting = "".join({"subgraph": "(", "end": ")"}.get(line.split()[0], "") for line in lines)
    assert nesting == "(((())()))()"
    links = [line for line in lines if re.search(r" (-->|-\.->|==>|-\.-o)", line)]
    styled = [int(n) for line in lines if "linkStyle" in line for n in line.split()[1].split(",")]
    assert sorted(styled) == list(range(len(links)))


@pytest.mark.parametrize("text", HOSTILE)
def test_text_stays_text_in_svg(text):
    drawn = svg.to_svg(picture(hostile_spec(text)))
    assert shown(drawn).count(text) == 3
    tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(drawn).iter()}
    assert tags <= {"svg", "g", "title", "text", "path", "polygon"}


@pytest.mark.parametrize("text", HOSTILE)
def test_text_stays_text_in_mermaid(text):
    labels = re.findall(r'"<b>(.*?)</b>', to_mermaid(picture(hostile_spec(text))))
    assert [label for label in labels if not re.fullmatch(r"(#\d+;|[\w ,.=/])*", label)] == []
    decoded = [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels]
    assert decoded == [text, "doubled", text]


def test_control_characters_are_spelled_out():
    program = graphc.compile({"graphc": 1, "name": "a\x01\nb\uffff", "outputs": {"y": 1}})
    assert r"a\x01\nb\uffff" in shown(program._repr_svg_())


def test_a_notebook_shows_the_spec_as_written_with_a_legend():
    words = shown(graphc.loads(RNN.replace("w * 2", "w * sum(ones([2]))"))._repr_svg_())
    assert {"w * sum(ones([2]))", "zeros([4])", "tanh(x @ w + h)", "f32[5, 4]"} <= set(words)
    assert {"capture", "carry", "update"} <= {word.split()[-1] for word in words}


def test_a_notebook_falls_back_without_graphviz(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert graphc.loads(RNN)._repr_svg_() is None


def test_a_failure_of_graphviz_is_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(svg, "to_dot", lambda picture: "digraph {")
    with pytest.raises(graphc.SpecError, match="Graphviz failed"):
        graphc.loads(RNN).draw(tmp_path / "rnn.svg")
