"""What the wording of a clause shows, whatever its subject: that it asks for something, or points back."""

import re

from router_service.routing.words import FILLER, fold, words_of

_VERBS = """
activate add adjust alert analyse analyze answer apply approve archive arrange ask assign block book break bring
build buy calculate call cancel change charge check clean clear close compare compile compose compute confirm
connect convert copy count create deactivate debug define delete deploy describe disable display download draft draw
edit email enable erase escalate estimate explain export extract fetch figure file fill filter find fix flip forward
freeze generate get give grab grant group help identify inform install investigate invite issue let list locate lock
log look lower mail make mark merge message migrate move mute notify open order pause pay phone pick place plan play
plot post prepare print proofread provide publish pull push put query raise rate read rebook reboot recommend
redeploy refund reimburse reject release remind remove rename renew rent reorder repeat replace reply report request
reschedule research reserve reset restart restore resume retrieve revert review revoke rewrite roll rollback rotate
run save scan schedule search see send set share ship shorten show skip sort speak spell split start stop submit
suggest summarise summarize suspend switch sync take teach tell terminate text track transfer translate turn tweet
unlock update upgrade upload use verify wake wipe wire write
"""
VERB = "(?:" + "|".join(_VERBS.split()) + "|back up|shut down)"
QUESTION = (
    r"(?:what|whats|when|where|which|who|why|how"
    r"|(?:can|could|would|will|should|shall|may|must|do|does|did|is|are|am|was|were|have|has)"
    r" (?:i|you|u|we|it|there|my|our|the|they|this|that|a|an|any|he|she))"
)
WISH = r"(?:please|(?:i|we)(?:['’]?d| would| will|['’]ll)? (?:also |just |really )?(?:need|want|wanna|like|love|wish))"
_CHINESE_VERBS = (
    "查|找|搜|写|起草|草拟|拟|发|翻译|总结|概括|生成|创建|新建|添加|删除|取消|设置|设|打开|关闭|关掉|播放|放|订|预订|预约|提醒"
    "|告诉|通知|计算|算|统计|分析|列出|显示|推荐|安排|检查|整理|看看|看一下|做|画|退|调|买|叫|回复|导出|重置|撰写"
    "|部署|回滚|备份|重启|运行"
)
CHINESE_REQUEST = (
    rf"(?:请|麻烦|帮|给|替我|把|我想|我要|我需要|我还[想要]|能不能|可不可以|你能|能否|{_CHINESE_VERBS})"
)

_LEAD_IN = (
    r"(?:(?:hi|hello|hey|ok|okay|yes|no|so|now|and|but|also|then|first|next|finally|just|kindly|actually|oh"
    r"|never ?mind|(?:forget|scratch) (?:it|that)|算了"
    r"|thanks|great|fine|sure|go ahead|quickly|首先|先|然后|再|也|还|另外|顺便|你好|那)[ ,!.]*)*"
)
_ASKS = re.compile(
    rf"\W*{_LEAD_IN}(?:(?:{VERB}|{QUESTION}|{WISH}|(?:i['’]?m|i am) (?:looking|wondering|trying))\b|{CHINESE_REQUEST})"
)
_QUESTION = re.compile(
    rf"^\W*{_LEAD_IN}{QUESTION}\b|\?$|吗|什么|怎么|怎样|多少|哪|如何|是否|有没有|谁|几[点号个天]"
)
_ORDER = re.compile(rf"{VERB}\b")
_POLITE_ORDER = re.compile(r"\b(?:can|could|would|will) (?:you|u)\b|你能|可以帮|能帮")
_POINTS_BACK = re.compile(
    r"(?<!\bis )(?<!\bwill )\bit\b|\bit (?:take|be \w+ed)\b|^(?:if|unless)\b|^如果"
    r"|\b(?:them|they|their|its|those|these|both|there$|that|above|accordingly|same)\b"
    r"|\bthis\b(?! (?:morning|afternoon|evening|week|weekend|month|year|quarter))"
    r"|\bthe (?:results?|findings?|answers?|numbers|figures|output|summary|data|totals?|details|first|second|last)\b"
    r"|它|他们|这些|那些|这个|那个|结果|上述|以上|据此|根据|为此|就此|对此|其中"
)
_ELLIPTIC = re.compile(
    r"^\W*(?:(?:and|but|or|how come)\b|why(?: not)?\W*$)"
    r"|\b(?:(?:what|how) about|others?|another|else|instead|again|more|ones?)\b"
    r"|\b(?:there|so)\W*$|呢\W*$|^那|^再|^为什么\W*$|第.个|别的|其他|换|继续"
)
_NAMES_MATERIAL = re.compile(
    r"\b(?:following|below|above|attached|this (?:\w+ )?(?:text|document|article|email|contract|report|log|code))\b"
    r"|\b(?:this|these|it)(?:\W*$| (?:to|into|in|for)\b)|以下|下面|上面|以上|上述|这[段篇份封]"
)
_TRANSFORMS = re.compile(
    r"\b(?:translate|summari[sz]e|summary|proofread|rewrite|rephrase|paraphrase|shorten|edit|classify)\b"
    r"|翻译|总结|概括|摘要|润色|改写|校对"
)
_TROUBLE = re.compile(
    r"\b(?:can't|cannot|won't|(?:not|isn't|stopped) working|doesn't work|crash\w*|fail\w*"
    r"|errors?|broken|stuck|is down)\b|无法|不能|失败|报错|崩溃|坏了|打不开"
)
_LOOKS_UP = re.compile(
    r"\W*(?:please )?(?:look|find|get|show|list|check|pull|fetch|search|tell me)\b|请?(?:帮我)?[查找搜]"
)
_ANCHOR = re.compile(
    r"\d|(?<=[a-z] )[A-Z][a-z]|\b(?:today|tomorrow|yesterday|(?:last|this|next) \w+)\b|[今明昨上下][天年周个]|第.季"
)
_NUMBERED = re.compile(r"(?<!\bin)(?<!\bat)(?<!\bfor)(?<!\bof)[ #票单]\d{3,}\b")
_COMPOSES = re.compile(
    r"\b(?:write|draft|compose|summari[sz]e|translate|e?mail|send|post|notify|tell|reply)\b|[写草译]|发[给送]|告诉|通知"
)
_CONDITION = re.compile(r"\b(?:verify|confirm|make sure|check (?:that|if|whether))\b|确认|核实")
_STATEMENT = re.compile(r"(?:i|we|my|our|the|someone)\b.{0,30}?\b(?:is|was|are|were|has|keeps|got)\b")
_REFINES = re.compile(
    r"\W*(?:(?:please|can you|could you) )*(?:use|keep|make sure|include|provide|explain|describe|show|list|give|sort"
    r"|round|mention|say|tell (?:him|her|them)|let (?:him|her|them))\b|请?(?:用|按|说明|告诉他|告诉她|注意)"
)
_BEFORE_A_NO = (
    rf"\W*{_LEAD_IN}(?:(?:please|pls|for now|make sure(?: that)?|you|但是?|不过|千万|暂时|请)[ ,]*)*"
)
_FORBIDS = re.compile(
    rf"{_BEFORE_A_NO}(?:(?:don'?t|do not|(?:must|should)(?: not|n'?t)|never(?= {VERB}\b))"
    # These are reminders, or statements with the "I" left out.
    r"(?! (?:(?:let \w+ )?forget|know|have|understand|see|get|think|remember|recogni[sz]e|like)\b)\b"
    r"|(?:hold off|under no circumstances)\b|不要(?!忘)|别(?![忘的人])|勿)"
)
_WAIVES = re.compile(
    rf"{_BEFORE_A_NO}(?:(?:(?:there'?s |there is )?no need|(?:i |we )?(?:don'?t|do not) (?:need|have to)"
    r"|instead of|rather than|without)\b|不用|不必|无需|不需要)"
)
_ONLY_IF = r"(?:only (?:do (?:it|that|so) )?(?:if|when)|unless|as long as|provided)\b|除非"
_RESTRICTS = re.compile(_ONLY_IF)
_SUPPOSES = re.compile(rf"(?:if|in case)\b|如果|要是|假如|{_ONLY_IF}")
_COURTESY = re.compile(
    r"\W*(?:(?:hi|hello|hey|dear|good (?:morning|afternoon|evening))(?: \w+)?"
    r"|(?:(?:ok|okay|many|great) )?(?:thanks?|thank you|cheers|regards|best regards)"
    r"(?: (?:so much|very much|a lot|in advance|again|for (?:your|the) \w+))*"
    r"|please|sorry|excuse me|yes|yeah|no|ok|okay|sure|how are you|please advise|any ideas"
    r"|(?:please )?let me know(?: (?:(?:if|when|once|what) (?:you|that|this|it)\b.*|asap|soon|please))?"
    r"|(?:(?:can|could) you |please )+help(?: me)?(?: with (?:this|that))?(?: please)?"
    r"|what (?:should|can|do) i do|你好|您好|谢谢你?|多谢|请问|麻烦了|辛苦了|好的)\W*"
)


def asks(text: str) -> bool:
    """Whether it is worded as an order, a wish or a question, rather than as a statement."""
    folded = fold(text)
    return bool(_ASKS.match(folded) or _QUESTION.search(folded))


def asks_at_once(text: str) -> bool:
    """Whether its first words are already those of a request."""
    return bool(_ASKS.match(fold(text)))


def is_question(text: str) -> bool:
    """A question proper, not an order put politely."""
    folded = fold(text)
    return bool(_QUESTION.search(folded)) and not (_POLITE_ORDER.search(folded) or _ORDER.match(folded))


def complains(text: str) -> bool:
    """A report of trouble asks for help without saying so."""
    return bool(_TROUBLE.search(fold(text)))


def forbids(text: str) -> bool:
    return bool(_FORBIDS.match(fold(text)))


def waives(text: str) -> bool:
    return bool(_WAIVES.match(fold(text)))


def supposes(text: str) -> bool:
    return bool(_SUPPOSES.match(fold(text)))


def restricts(text: str) -> bool:
    """Whether it is a condition that can follow its request, as "only if" can."""
    return bool(_RESTRICTS.match(fold(text)))


def seeks_answer(text: str) -> bool:
    return is_question(text) or bool(_LOOKS_UP.match(fold(text)))


def narrates(text: str) -> bool:
    return fold(text).startswith(("i ", "i'm ", "i've ", "my ", "we ", "our ", "the ", "it ", "there "))


def stands_alone(text: str) -> bool:
    """Whether it plainly needs no finding: a report, a lookup of a named thing, or work on a numbered one."""
    folded = fold(text)
    if not asks(text):
        return complains(text) or bool(_STATEMENT.match(folded))
    if _LOOKS_UP.match(folded):
        return bool(_ANCHOR.search(text))
    return bool(_NUMBERED.search(folded)) and not _COMPOSES.search(folded)


def sets_condition(text: str) -> bool:
    """Whether what follows should wait for it, as for "check that the order arrived"."""
    return bool(_CONDITION.search(fold(text)))


def points_back(text: str) -> bool:
    return bool(_POINTS_BACK.search(fold(text)))


def leans_on_context(text: str) -> bool:
    """Whether it makes sense only after something else, as "and in Paris?" or "any others?" do."""
    return points_back(text) or bool(_ELLIPTIC.search(fold(text)))


def names_material(text: str) -> bool:
    """Whether it speaks of text that comes with it, as "summarise the following" does."""
    return bool(_NAMES_MATERIAL.search(fold(text)))


def transforms(text: str) -> bool:
    """Whether it asks for work on a text, whatever that text is about."""
    return bool(_TRANSFORMS.search(fold(text)))


def refines(text: str) -> bool:
    """Whether it says how a request before it should be answered, rather than asking for more work."""
    return bool(_REFINES.match(fold(text)))


def is_courtesy(text: str) -> bool:
    folded = fold(text)
    return bool(_COURTESY.fullmatch(folded)) or (FILLER.issuperset(words_of(folded)) and not asks(text))
