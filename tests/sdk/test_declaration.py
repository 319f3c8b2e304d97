import functools

import pytest

from expert_sdk import Task, expert


def shout(task):
    """Says it louder."""
    return task.text.upper()


def test_a_bare_decorator_takes_the_card_from_the_function():
    made = expert(shout)
    assert (made.card.name, made.card.capability, made.card.description) == (
        "shout",
        "shout",
        "Says it louder.",
    )
    assert (made.__name__, made(Task("hi"))) == ("shout", "HI")


def test_one_function_backs_several_cards():
    first = expert(name="a", cost_level=2)(shout)
    others = [expert(name="b")(shout), expert(name="c")(first), expert(name="d")(functools.partial(shout))]
    assert [(each.card.name, each.card.cost_level) for each in (first, *others)] == [
        *[("a", 2), ("b", 1), ("c", 1), ("d", 1)]
    ]
    assert {each(Task("hi")) for each in (first, *others)} == {"HI"}
    assert not vars(shout)


@pytest.mark.parametrize(
    ("function", "fields", "cause"),
    [
        (lambda task: "", {"name": "quiet"}, r"quiet\(\) has no docstring"),
        (lambda task: "", {"description": "x"}, "pass name="),
        (lambda: "", {"name": "deaf"}, r"deaf\(\) must take one argument"),
        (shout, {"cost_level": 9}, "shout: cost_level"),
        (shout, {"examples": "Say it"}, "shout: examples must be a list"),
        (shout, {"example": ["Say it"]}, "no field 'example'"),
        ("shout", {}, "by keyword"),
    ],
)
def test_a_mistake_fails_at_once_and_names_the_culprit(function, fields, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        expert(function, **fields)
