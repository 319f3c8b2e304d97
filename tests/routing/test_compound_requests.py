import pytest


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("Look up Q3 sales, then draft an email to the regional manager about it", "data > writer"),
        ("查一下第三季度的销售额，然后给区域经理写一封邮件", "data > writer"),
        ("查一下第三季度销售额给区域经理写封邮件", "data > writer"),
        ("查完销售数据之后给经理写封邮件", "data > writer"),
        ("pull last quarter's revenue and write a summary for the board", "data > writer"),
        ("Draft an email to the board after you look up Q3 sales", "data > writer"),
        ("1. look up Q3 sales\n2. draft an email about it", "data > writer"),
        ("What were Q3 sales? Also, when does the Acme contract end?", "data | documents"),
        ("what were q3 sales what is the notice period in the acme contract", "data | documents"),
        ("I need Q3 revenue and the termination clause from the Acme contract", "data > documents"),
        ("What are the terms and conditions of the Acme contract?", "documents"),
        ("Show sales and revenue for north and south", "data"),
        ("get me last month's revenue write an announcement about it", "data > writer"),
        ("查询上个月的销售额起草一份通知", "data > writer"),
        ("Before you write the email, look up Q3 sales", "data > writer"),
        ("Look up Q3 sales -> draft an email about it", "data > writer"),
        ("Could you get the revenue for May and write a short announcement?", "data > writer"),
        ("Write an email to Sam asking when the lease expires", "writer"),
        ("Write an email to the team saying that sales were great and the contract is signed", "writer"),
        ("给供应商写一封邮件问一下付款条件是什么", "writer"),
    ],
)
def test_office_requests(office, route, text, plan):
    assert route(office, text) == plan


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("Check the weather, then write a post about it", "weather > writer"),
        ("translate hello, and also check the weather", "translate | weather"),
        ("check the weather, and also write a post about it", "weather > writer"),
        ("把你好翻译成法语，另外明天会不会下雪", "translate | weather"),
        ("check the weather in Oslo and then in Rome", "weather"),
        ("Can you also check the weather?", "weather"),
        ("Book a meeting with Sam before you refund invoice 1042", "calendar > billing"),
        ("1. Book a meeting with Sam\n2. Refund invoice 1042", "calendar > billing"),
        ("Book a meeting with Sam, and refund invoice 1042 afterwards", "calendar > billing"),
        ("Refund invoice 1042, but book a meeting with Sam first", "calendar > billing"),
        ("Refund invoice 1042 but before that book a meeting with Sam", "calendar > billing"),
        (
            "Write a post, but first check the weather and book a meeting with Sam",
            "weather > calendar > writer",
        ),
        ("写一篇文章之前先看看明天天气怎么样", "weather > writer"),
        ("Refund invoice 1042 and tell me the weather in Rome", "billing | weather"),
        ("What's the weather in Paris and refund invoice 1043", "weather | billing"),
        ("Confirm that it rained in Paris on Sunday and refund invoice 1043", "weather > billing"),
        ("Check the weather in Rome and write a post for 2027", "weather > writer"),
        ("refund invoice 1042 what's the weather in lyon", "billing | weather"),
        ("Refund invoice 1042, then let me know what the weather is in Rome", "billing > weather"),
        ('Translate "check the weather and refund my invoice" into Spanish', "translate"),
        ("Translate into German: what's the weather like, and why was I charged twice?", "translate"),
    ],
)
def test_assistant_requests(assistant, route, text, plan):
    assert route(assistant, text) == plan


def test_each_part_gets_its_own_words_and_waits_only_if_it_may_need_a_finding(office):
    text = "Find the liability clause in the Acme contract, get Q3 sales, and write a memo covering both"
    assert [(part.text, part.after) for part in office.decide_now(text).parts] == [
        ("Find the liability clause in the Acme contract", ()),
        ("get Q3 sales", ()),
        ("write a memo covering both", (0, 1)),
    ]


@pytest.mark.parametrize(
    ("text", "stray"),
    [
        ("Look up Q3 sales, then book me a flight to Lima", "book me a flight to Lima"),
        ("Look up Q3 sales. Also, my laptop keeps crashing", "my laptop keeps crashing"),
        ("查一下第三季度销售额，然后帮我订一张去北京的机票", "帮我订一张去北京的机票"),
    ],
)
def test_a_clause_that_nobody_offers_is_named(office, text, stray):
    decision = office.decide_now(text)
    assert [part.capability for part in decision.parts] == ["data"]
    assert decision.unmatched == (stray,)


@pytest.mark.parametrize(
    "text",
    [
        "Hi there! Hope you had a good weekend. Could you look up Q3 sales? Thanks a lot.",
        "I have a board meeting tomorrow. What were our sales in Q3?",
        "Look up Q3 sales. Keep it short and round to the nearest thousand.",
        "Write an email to Bob. Use a friendly tone and mention the picnic.",
    ],
)
def test_greetings_background_and_refinements_are_not_work_left_undone(office, text):
    decision = office.decide_now(text)
    assert (len(decision.parts), decision.unmatched) == (1, ())


DOCUMENT = (
    "The invoices were late and we were charged twice. The meeting was moved to Friday. Nobody knew why. "
    * 200
)
LOG = "worker 17 heartbeat ok queue depth nominal " * 500


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        (f"What's the weather in Quito? {DOCUMENT}", "weather"),
        (f"{DOCUMENT}What's the weather in Quito?", "weather"),
        (f"{DOCUMENT}\n里昂后天的天气如何", "weather"),
        (f"{LOG}what's the weather in Quito", "weather"),
        (f"what's the weather in Quito {LOG}", "weather"),
        (f"Translate the following into French.\n\n{DOCUMENT}", "translate"),
        (f"{DOCUMENT * 12}Please translate the above into French.", "translate"),
        (f"{DOCUMENT}What's the airspeed of a swallow?", ""),
        (
            "I was charged twice for the same invoice. "
            + "It has been a long week here. " * 15
            + "Can you fix this?",
            "billing",
        ),
    ],
    ids=lambda text: text[:20] + text[-20:],
)
def test_long_input_routes_by_its_question(assistant, route, text, plan):
    assert route(assistant, text) == plan


def test_the_first_part_of_a_split_request_keeps_the_pasted_document(assistant):
    first, second = assistant.decide_now(
        f"Translate this to French and then write a tweet about it: {DOCUMENT}"
    ).parts
    assert first.text == f"Translate this to French\n\n{DOCUMENT.strip()}"
    assert (second.text, second.after) == ("write a tweet about it", (0,))
