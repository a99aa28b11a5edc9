"""A diagnostic carries the edits that its help describes."""

import pickle

import graphc


def mistake_in(expression):
    spec = {"graphc": 1, "inputs": {"width": "f32[2]"}, "outputs": {"y": expression}}
    [found] = graphc.check(spec)
    return found


def test_a_suggestion_is_a_fix_that_survives_being_sent_to_another_rank():
    found = pickle.loads(pickle.dumps(mistake_in("1 + widht")))
    [fix] = found.fixes
    assert (fix.place_in(found.span).text, fix.text) == ("widht", "width")


def test_other_help_has_no_fix():
    found = mistake_in("width.relu()")
    assert (found.help, found.fixes) == ("write `relu(width, ...)`", ())
