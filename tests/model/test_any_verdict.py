import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import FakeListChatModel
from opentelemetry.trace import NoOpTracer

from expert_sdk.v1.run_pb2 import Step
from router_service.model.advisor import Advisor
from tests.model.conftest import Run

VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 2, 3, "2", "true", "\ud800", "It was 1,204.", "It was 1,205."])
    | st.floats()
    | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=2,
)
OBJECTS = st.fixed_dictionaries(dict.fromkeys(["passes", "reason", "choice", "reply"], VALUES))


@settings(max_examples=150)
@given(OBJECTS, st.sampled_from([None, None, None, -1, 20]))
def test_whatever_the_model_says_only_a_clear_verdict_counts(said, cut_at):
    async def consult():
        model = FakeListChatModel(responses=[json.dumps(said)[:cut_at]])
        advisor, steps = Advisor(model, NoOpTracer()), [Step(task="Count", text="Returns were 1,204.")]
        return (
            await advisor.judge(Run(), "Cites a source", "Explain", "Because."),
            await advisor.arbitrate(Run(), "Count", ["1", "2"]),
            await advisor.merge(Run(), "Count", steps, {}),
        )

    objection, choice, merged = asyncio.run(consult())

    if cut_at:
        assert objection is choice is merged is None
    assert objection is None or (said["passes"] is (not objection) and objection.isprintable())
    assert choice is None or str(said["choice"]) == ["1", "2"][choice]
    assert merged in (None, "It was 1,204.")
