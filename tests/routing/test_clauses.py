from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from router_service.routing.clauses import MOST_CUTS, from_first_request, marked_cuts, request_starts, tidy

WORDS = [
    "check the weather",
    "write a post",
    "what is it",
    "first",
    "Mr.",
    "1,000",
    "查询销售额",
    "请写一封邮件",
    "İß",
]
JOINTS = [
    " and ",
    " then ",
    " but first ",
    " also ",
    ", ",
    ". ",
    "? ",
    "\n1. ",
    "\n- ",
    " ",
    "然后",
    "另外",
    "，",
    "吗",
]
QUOTES = ['"', "'", "`", "```", "“", "”", "《", "》"]
UNQUOTED = st.lists(st.sampled_from(WORDS + JOINTS), max_size=60).map("".join)
TEXTS = st.lists(st.sampled_from(WORDS + JOINTS + QUOTES) | st.text(max_size=4), max_size=60).map("".join)


@settings(max_examples=300)
@given(TEXTS)
def test_cuts_are_few_and_in_order_and_leave_no_empty_clause(text):
    cuts = marked_cuts(text)
    edges = [0, *(edge for cut in cuts for edge in (cut.start, cut.end)), len(text)]
    assert len(cuts) <= MOST_CUTS
    assert all(earlier <= later for earlier, later in pairwise(edges))
    for start, end in zip([0, *(cut.end for cut in cuts)], [*(cut.start for cut in cuts), None], strict=True):
        assert tidy(text[start:end]) or not cuts


@given(UNQUOTED, UNQUOTED, UNQUOTED, st.sampled_from(['"%s"', "“%s”", "```%s```", "《%s》"]))
def test_a_quotation_is_never_cut(before, inside, after, marks):
    quotation = marks % inside
    text = before + quotation + after
    for cut in marked_cuts(text):
        assert cut.end <= len(before) or cut.start >= len(before + quotation)
    assert not any(len(before) < at < len(before + quotation) for at in request_starts(text))


@given(TEXTS)
def test_passing_over_opening_remarks_keeps_the_rest_as_it_was_typed(text):
    request = from_first_request(text)
    assert text.rstrip().endswith(request.rstrip())
    assert request.strip() or not text.strip()
