"""The data expert: answers from a SQLite sales database, in the language of the request."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from datetime import date
from pathlib import Path

from language import is_chinese
from periods import Period, find_periods

from expert_sdk import Need, Result, Task, expert, serve

SALES = Path(__file__).with_name("sales.sql").read_text(encoding="utf-8")
REGIONS = {"north": "北区", "south": "南区", "east": "东区", "west": "西区"}
PRODUCTS = {
    "desk lamp": "台灯",
    "office chair": "办公椅",
    "standing desk": "升降桌",
    "monitor arm": "显示器支架",
}
COMPLAINTS = {"flickering": "闪烁", "damaged in transit": "运输损坏", "changed mind": "改变主意"}
CHINESE = REGIONS | PRODUCTS | COMPLAINTS
# What people call each region and product.
MENTIONS = {region: rf"\b{region}|{name[0]}[区部]|华{name[0]}" for region, name in REGIONS.items()} | {
    "desk lamp": r"\blamp|灯",
    "office chair": r"\bchair|椅",
    "standing desk": r"\bdesk(?! lamp)|桌",
    "monitor arm": r"\bmonitor|支架",
}
RETURNS = re.compile(r"\breturn|sent back|退货|退回", re.IGNORECASE)
SALES_WORDS = re.compile(r"\bsales|\bsold|\bsell|revenue|销|收入|营收|卖", re.IGNORECASE)
WHY = re.compile(r"\bwhy\b|\breason|\bcause|\bexplain|为什么|为何|原因", re.IGNORECASE)


@expert(
    examples=[
        "Look up Q3 sales",
        "What was our revenue last month?",
        "How many office chairs did we sell in March?",
        "Which region sold the most this year?",
        "Get the sales figures for the north region",
        "Pull the numbers for last quarter",
        "What is the best-selling product?",
        "How many returns did we have in the second quarter?",
        "Why are returns going up?",
        "Why did revenue fall in January?",
        "查一下第三季度的销售数据",
        "上个月的营收是多少？",
        "今年哪个区域卖得最好？",
        "统计三月份办公椅的销量",
        "上个季度有多少退货？",
        "退货为什么增加了？",
    ],
    latency_ms=20,
    idempotent=True,
)
def data(task: Task) -> Result:
    """Looks up sales, revenue and returns in the sales database, by period, region and product."""
    # "And in Q2?" takes what it leaves out from the turns before it.
    texts = [task.text, *(turn.text for turn in reversed(task.history) if turn.expert == "data")]
    named = (find_periods(text, date.today()) for text in [task.text, task.request, *texts[1:]])
    periods = next(filter(None, named), [Period.containing(date.today()).before()])
    subject = next((text for text in texts if RETURNS.search(text) or SALES_WORDS.search(text)), "")
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        database.executescript(SALES)
        results = [look_up(database, task, period, subject) for period in periods]
    # With several periods, the data and the hint are the latest one's.
    return replace(results[-1], text="\n\n".join(result.text for result in results))


def look_up(database: sqlite3.Connection, task: Task, period: Period, subject: str) -> Result:
    chinese = is_chinese(task.request)
    regions, products = mentioned(REGIONS, task.text), mentioned(PRODUCTS, task.text)
    scope = ", ".join(CHINESE[name] if chinese else name for name in regions + products)
    title = period.name(chinese) + f" ({scope})" * bool(scope)
    rows, earlier = (select(database, one, regions, products) for one in (period, period.before()))
    if not rows:
        return Result(f"没有{title}的数据。" if chinese else f"The sales database has nothing for {title}.")
    # Part of a period cannot be compared with a whole one.
    if period.is_current(date.today()):
        title, earlier = title + ("至今" if chinese else " so far"), []
    elif len({row["month"] for row in rows}) < period.length:
        title, earlier = title + ("（数据不全）" if chinese else " (the months on record)"), []
    elif len(earlier) != len(rows):
        earlier = []
    if RETURNS.search(subject):
        return returns(rows, earlier, title, chinese, explain=bool(WHY.search(task.text)))
    return sales(rows, earlier, title, chinese)


def mentioned(names: dict[str, str], text: str) -> list[str]:
    return [name for name in names if re.search(MENTIONS[name], text, re.IGNORECASE)]


def select(database: sqlite3.Connection, period: Period, regions: list[str], products: list[str]) -> list:
    query = "SELECT * FROM sales WHERE month BETWEEN ? AND ? AND instr(?, region) AND instr(?, product)"
    wanted = [*period.bounds(), ",".join(regions or REGIONS), ",".join(products or PRODUCTS)]
    return database.execute(query, wanted).fetchall()


def sales(rows: list, earlier: list, title: str, chinese: bool) -> Result:
    revenue, units = total(rows, "revenue"), total(rows, "units")
    regions, products = ranked(rows, "region", "revenue"), ranked(rows, "product", "revenue")
    trend = change(revenue, total(earlier, "revenue"), chinese)
    if chinese:
        topic = f"{title}销售情况"
        lines = [f"{title}销售额为{revenue:,}美元，共售出{units:,}件{trend}。"] + [
            f"按{label}："
            + "，".join(f"{CHINESE[name]}{amount:,}美元" for name, amount in amounts.items())
            + "。"
            for label, amounts in (("区域", regions), ("产品", products))
        ]
    else:
        topic = f"Sales in {title}"
        lines = [f"{topic} were ${revenue:,} from {units:,} units{trend}."] + [
            f"By {label}: " + ", ".join(f"{name} ${amount:,}" for name, amount in amounts.items()) + "."
            for label, amounts in (("region", regions), ("product", products))
        ]
    figures = {"topic": topic, "revenue": revenue, "units": units, "regions": regions, "products": products}
    return Result("\n".join(lines), data=figures, summary=lines[0])


def returns(rows: list, earlier: list, title: str, chinese: bool, explain: bool) -> Result:
    returned = total(rows, "returned")
    rate = returned / max(total(rows, "units"), 1)
    product, count = next(iter(ranked(rows, "product", "returned").items()))
    complaint = next(
        iter(ranked([row for row in rows if row["product"] == product], "complaint", "returned"))
    )
    trend = change(returned, total(earlier, "returned"), chinese)
    if chinese:
        topic, question = f"{title}退货情况", f"查找关于{CHINESE[product]}{CHINESE[complaint]}的记录"
        text = f"{title}共退货{returned:,}件，退货率{rate:.1%}{trend}。"
        worst = f"{CHINESE[product]}最多（{count:,}件），主要原因是{CHINESE[complaint]}。"
    else:
        topic, question = f"Returns in {title}", f"Find the notes on {product} {complaint}"
        text = f"{topic} were {returned:,} units, or {rate:.1%} of those sold{trend}."
        worst = f' The {product} came back most ({count:,} units), mainly for "{complaint}".'
    # The figures show what came back, not why. The hint has the router add a step for the rest.
    needs = [Need(question, "documents")] if explain and returned else []
    figures = {"topic": topic, "returned": returned, "rate": rate}
    return Result(text + worst * bool(returned), data=figures, summary=text, needs=needs)


def total(rows: list, column: str) -> int:
    return sum(row[column] for row in rows)


def ranked(rows: list, group: str, column: str) -> dict[str, int]:
    totals = Counter()
    for row in rows:
        totals[row[group]] += row[column]
    return dict(totals.most_common())


def change(now: int, before: int, chinese: bool) -> str:
    if not before:
        return ""
    if chinese:
        return f"，环比{'增长' if now >= before else '下降'}{abs(now / before - 1):.1%}"
    return f", {'up' if now >= before else 'down'} {abs(now / before - 1):.1%} on the period before"


if __name__ == "__main__":
    serve(data)
