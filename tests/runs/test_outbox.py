import asyncio

from hypothesis import given
from hypothesis import strategies as st

from expert_sdk.v1.run_pb2 import Event, Retry
from router_service.runs.outbox import Outbox

HAPPENINGS = st.tuples(
    st.sampled_from(["text", "text", "retry", "read"]), st.sampled_from("12"), st.text("ab", min_size=1)
)


@given(st.lists(HAPPENINGS, max_size=30))
def test_however_slowly_it_is_read_each_steps_text_and_retries_keep_their_order(happenings):
    sent, received = dict.fromkeys("12", ""), dict.fromkeys("12", "")

    async def deliver(event):
        await asyncio.sleep(0)
        received[event.text.step or event.retry.step] += event.text.text or "|"

    async def play():
        outbox = Outbox(deliver)
        for kind, step, piece in happenings:
            if kind == "text":
                outbox.put_text(step, piece)
                sent[step] += piece
            elif kind == "retry":
                outbox.put(Event(retry=Retry(step=step)))
                sent[step] += "|"
            else:
                await asyncio.sleep(0)
        await outbox.flush()

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(play())
    assert received == sent
