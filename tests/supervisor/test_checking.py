import socket

import grpc
import pytest

from expert_sdk import AnswerRules, Need, Result
from expert_sdk.v1.card_pb2 import Card
from expert_sdk.v1.registry_pb2 import HeartbeatRequest
from tests.supervisor.scenes import REFUND, Script, events_of, says, start, tried
from tests.support.openai_server import Reply

INVOICE = {
    "type": "object",
    "properties": {"invoice_id": {"type": "integer"}, "currency": {"type": "string", "default": "EUR"}},
    "required": ["invoice_id"],
}
POLITE = AnswerRules(judge="The answer is polite.")


async def test_an_answer_is_normalised_before_it_is_validated(cluster):
    router = await start(cluster, says('```json\n{"InvoiceId": 7}\n```', "billing", output_schema=INVOICE))

    answer = await router.client.ask(REFUND, tier="low")

    assert (answer.data, tried(answer)) == ({"invoice_id": 7, "currency": "EUR"}, [("billing", "ok")])


async def test_what_an_expert_says_around_its_data_is_kept(cluster):
    form = "It is unaudited.\n```json\n%s\n```\nDo not publish."
    router = await start(cluster, says(form % '{"InvoiceId": 7}', "billing", output_schema=INVOICE))

    answer = await router.client.ask(REFUND)

    assert answer.text == form % '{"invoice_id":7,"currency":"EUR"}'
    assert answer.data == {"invoice_id": 7, "currency": "EUR"}


async def test_a_retry_says_what_was_wrong_and_the_bad_answer_is_never_streamed(cluster):
    billing = Script('{"invoice_id": "seven"}', '{"invoice_id": 7, "currency": "NOK"}')
    router = await start(cluster, billing.card("billing", output_schema=INVOICE, idempotent=True))

    events = await events_of(router, REFUND)

    assert tried(events[-1].answer) == [("billing", "invalid_answer"), ("billing", "ok")]
    assert billing.tasks[0].correction == "" and "/invoice_id" in billing.tasks[1].correction
    assert [event.text for event in events if event.kind == "text"] == [events[-1].answer.text]


async def test_a_bad_answer_is_withheld_even_when_it_cannot_be_retried(cluster):
    router = await start(cluster, says({"invoice_id": "secret"}, "billing", output_schema=INVOICE))

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.data, len(tried(answer))) == ("failed", None, 1)
    assert "output_schema" in answer.text and "secret" not in answer.text


async def test_a_question_need_not_match_the_schema_or_the_rules(cluster):
    checks = {"output_schema": INVOICE, "answer_rules": AnswerRules(min_chars=50)}
    router = await start(cluster, says(Result(needs_input="Which one?"), "billing", **checks))

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.text) == ("needs_input", "Which one?")


async def test_data_is_checked_against_the_input_schema_before_any_call(cluster):
    billing = Script("done")
    router = await start(cluster, billing.card("billing", input_schema=INVOICE))

    missing = await router.client.ask(REFUND)
    given = await router.client.ask(REFUND, data={"invoice_id": 7})

    assert (missing.status, missing.cost, given.status) == ("needs_input", 0, "completed")
    assert "invoice_id" in missing.text
    assert [task.data for task in billing.tasks] == [{"invoice_id": 7, "currency": "EUR"}]


async def test_data_that_one_expert_cannot_take_goes_unchanged_to_a_peer(cluster):
    lenient = Script("done")
    router = await start(
        cluster,
        says("done", "strict", "billing", input_schema=INVOICE),
        lenient.card("any", "billing", cost_level=2),
    )

    answer = await router.client.ask(REFUND, data={"other": 1})

    assert (tried(answer), lenient.tasks[0].data) == ([("any", "ok")], {"other": 1})


async def test_a_schema_that_could_fetch_or_stall_is_refused_at_registration(cluster, tmp_path):
    router = await start(cluster, says("done", "billing"))
    (tmp_path / "private.json").write_text('{"const": "private words"}')
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        schemas = [
            f'{{"$ref": "http://{address}/schema.json"}}',
            f'{{"$ref": "{(tmp_path / "private.json").as_uri()}"}}',
            '{"$ref": "#"}',
            '{"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}, "$ref": "#/$defs/a"}',
            '{"pattern": "^(a+)+\\\\1$"}',
            '{"pattern": "((a{1000}){1000}){1000}"}',
        ]
        for field in ("input_schema", "output_schema"):
            for schema in schemas:
                cards = [Card(name="odd", description="Odd.", **{field: schema})]
                with pytest.raises(grpc.aio.AioRpcError) as refusal:
                    await router.registry.Heartbeat(
                        HeartbeatRequest(instance_id="odd", address=address, cards=cards, secret="s" * 16)
                    )
                assert refusal.value.code() is grpc.StatusCode.INVALID_ARGUMENT, schema
                assert field in refusal.value.details() and "private words" not in refusal.value.details()
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert list(router.parts.registry.snapshot.experts) == ["billing"]


async def test_a_pattern_that_would_backtrack_for_years_is_matched_at_once(cluster):
    router = await start(cluster, says("done", "billing", input_schema={"pattern": "^(a+)+$"}))

    answer = await router.client.ask(REFUND, data="a" * 200 + "!", timeout=30)

    assert answer.status == "needs_input"


async def test_an_answer_that_breaks_a_rule_is_sent_back(cluster):
    billing = Script("We guarantee it.", "Your refund is on its way.")
    rules = AnswerRules(must_contain=["refund"], must_not_contain=["guarantee"])
    router = await start(cluster, billing.card("billing", answer_rules=rules, idempotent=True))

    answer = await router.client.ask(REFUND)

    assert answer.text == "Your refund is on its way."
    assert '"refund"' in billing.tasks[1].correction and '"guarantee"' in billing.tasks[1].correction


@pytest.mark.parametrize(
    ("reply", "schema"),
    [
        ({"note": "the password is x"}, ""),
        (Result("Fine.", data=["password"]), ""),
        ('{"note": "pass\\u0077ord"}', {"type": "object"}),
        (Result("The password is x.", needs_input="Go on?"), ""),
        (Result(needs_input="Is the password x?"), ""),
        (Result("Fine.", summary="The password is x."), ""),
        (Result("Fine.", needs=[Need("Use the password x", "nobody")]), ""),
    ],
    ids=["data", "data beside text", "escaped", "text beside a question", "question", "summary", "need"],
)
async def test_a_forbidden_phrase_reaches_the_caller_by_no_way(cluster, reply, schema):
    rules = AnswerRules(must_not_contain=["password"])
    router = await start(cluster, says(reply, "billing", answer_rules=rules, output_schema=schema))

    answer = await router.client.ask(REFUND)

    assert tried(answer) == [("billing", "invalid_answer")] and "password" not in repr(answer)


async def test_the_rules_read_the_data_of_an_answer_with_no_text(cluster):
    billing = Script({"note": 'Regards, "Ann"'}, {"note": "Bye"}, Result("Bye", data=['Regards, "Ann"']))
    rules = AnswerRules(must_contain=['Regards, "Ann"'], min_chars=3)
    router = await start(cluster, billing.card("billing", answer_rules=rules))

    answers = [await router.client.ask(REFUND) for _ in range(3)]

    assert [answer.status for answer in answers] == ["completed", "failed", "failed"]


async def test_the_judge_sends_an_answer_back_with_its_reason(cluster, model):
    model.script(
        {"reason": "It is rude.", "passes": False}, {"reason": "Fine.", "passes": True}, purpose="judge"
    )
    billing = Script("Go away.", "Gladly.")
    router = await start(
        cluster, billing.card("billing", answer_rules=POLITE, idempotent=True), **model.settings
    )

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.tier, answer.text) == ("completed", "medium", "Gladly.")
    assert (billing.tasks[1].correction, answer.model_calls, answer.cost) == ("It is rude.", 2, 0.022)


async def test_the_judges_words_which_may_quote_the_answer_go_only_to_the_expert(cluster, model, caplog):
    caplog.set_level("INFO", "router_service")
    model.always("judge", {"reason": "It says 'scram'.", "passes": False})
    router = await start(cluster, says("Scram.", "billing", answer_rules=POLITE), **model.settings)

    answer = await router.client.ask(REFUND)
    summary = await router.client.get_run(answer.run_id)

    assert answer.status == "failed" and "the judge did not accept" in summary.steps[0].problem
    assert "scram" not in f"{answer}{summary}{[vars(record) for record in caplog.records]}".lower()


async def test_an_answer_that_could_not_be_judged_says_so(cluster, model):
    model.always("judge", Reply(status=400))
    router = await start(cluster, says("Gladly.", "billing", answer_rules=POLITE), **model.settings)

    low = await router.client.ask(REFUND, tier="low")
    assert not model.requests
    unjudged = await router.client.ask(REFUND)

    for answer in (low, unjudged):
        assert (answer.status, answer.steps[0].text) == ("partial", "Gladly.")
        assert "was not judged" in answer.undone[0]


async def test_with_no_model_a_judge_is_skipped(cluster):
    router = await start(cluster, says("Gladly.", "billing", answer_rules=POLITE))

    answer = await router.client.ask(REFUND)

    assert (answer.status, answer.tier, answer.text) == ("completed", "low", "Gladly.")


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (Result("Sent.", data={"reply": "Go away"}), 'Sent.\n\nData: {"reply":"Go away"}'),
        ('{"reply":"Go away"}', '{"reply":"Go away"}'),
    ],
)
async def test_the_judge_sees_the_text_and_the_data_once_each(cluster, model, reply, shown):
    model.always("judge", {"reason": "It is rude.", "passes": False})
    billing = says(reply, "billing", answer_rules=POLITE, output_schema={"type": "object"})
    router = await start(cluster, billing, **model.settings)

    await router.client.ask(REFUND)

    assert model.calls("judge")[0].material["answer"] == shown
