"""A tool-calling expert: the model calls offline tools, round after round, until it has the answer."""

import ast
import operator
from datetime import date, timedelta

from langchain_core.messages import SystemMessage, ToolMessage
from langchain_core.tools import tool
from model import chat_model

from expert_sdk import Task, expert, serve
from expert_sdk.runnables import messages_of

MOST_ROUNDS = 8
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}


@tool
def calculate(expression: str) -> str:
    """Works out arithmetic with + - * / % ** and brackets, such as (12.5 + 3) * 4."""
    return f"{evaluate(ast.parse(expression.strip(), mode='eval').body):.15g}"


def evaluate(node: ast.expr) -> float:
    """Never eval(): a model's words are untrusted. Floats overflow at once, where integers would grind on."""
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -evaluate(operand)
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)](evaluate(left), evaluate(right))
    raise ValueError("only numbers, + - * / % ** and brackets are allowed")


@tool
def add_days(start: date, days: int) -> str:
    """The date and weekday that is some days after a date (YYYY-MM-DD). Use 0 days for its own weekday."""
    return f"{start + timedelta(days):%Y-%m-%d, a %A}"


@tool
def days_between(start: date, end: date) -> str:
    """The number of days from one date to another (YYYY-MM-DD)."""
    return str((end - start).days)


TOOLS = {each.name: each for each in (calculate, add_days, days_between)}
model = chat_model().bind_tools(list(TOOLS.values()))


@expert(
    examples=[
        "What is 17% of 2,340?",
        "Work out the monthly cost of 14 seats at 12.50 each",
        "Calculate 1.05 to the power of 10",
        "How many days are there until 1 March?",
        "What date is 90 days from today?",
        "Which weekday was 4 July 2020?",
        "算一下 365 乘以 24",
        "距离年底还有多少天？",
    ],
    cost_level=3,
    latency_ms=4_000,
    idempotent=True,
)
async def solver(task: Task) -> str:
    """Works out arithmetic, percentages and dates exactly, with a calculator and a calendar."""
    brief = f"Today is {date.today()}. Use the tools for every calculation, then answer briefly."
    messages = [SystemMessage(brief), *messages_of(task)]
    for _ in range(MOST_ROUNDS):
        reply = await model.ainvoke(messages)
        if not reply.tool_calls:
            return reply.text
        messages += [reply, *(ToolMessage(use(call), tool_call_id=call["id"]) for call in reply.tool_calls)]
    raise RuntimeError(f"The model had no answer after {MOST_ROUNDS} rounds of tools.")


def use(call: dict) -> str:
    """A mistake goes back to the model, which can then correct it."""
    if call["name"] not in TOOLS:
        return f"Error: the tools are {', '.join(TOOLS)}."
    try:
        return TOOLS[call["name"]].invoke(call["args"])
    except (ArithmeticError, SyntaxError, ValueError) as mistake:
        return f"Error: {mistake}"


if __name__ == "__main__":
    serve(solver)
