"""Starts a router and example experts on free loopback ports, sends some requests, and stops them again."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from expert_sdk import Client, Status

EXAMPLES = Path(__file__).parent
# The helpdesk's engineering queue stays out: as a fallback it would leave nothing out of scope.
EXPERTS = ["office", "helpdesk/billing.py", "helpdesk/security.py"]
REQUESTS = [
    ("One expert, directly", "Refund invoice 1042", Status.COMPLETED),
    (
        "A compound request",
        "Look up Q3 sales, then draft an email to the regional manager about it",
        Status.COMPLETED,
    ),
    ("The same in Chinese", "查一下第三季度的销售额，然后给区域经理写一封邮件", Status.COMPLETED),
    ("An expert's hint adds a step", "Why did returns rise last month? Write a short note", Status.COMPLETED),
    ("Nobody's job", "What is the tallest mountain on Mars?", Status.OUT_OF_SCOPE),
]


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    print("Starting a router and five experts, each in its own process.", flush=True)
    print("The first start also downloads the routing model.", flush=True)
    command = [sys.executable, "-m", "router_service", "dev", *(str(EXAMPLES / path) for path in EXPERTS)]
    # Settings that are meant for a real router or helpdesk must not reach this one.
    for name in list(os.environ):
        if name.startswith(("EXPERT_ROUTER_", "HELPDESK_")) and name != "EXPERT_ROUTER_ENCODER":
            del os.environ[name]
    dev = subprocess.Popen(
        [*command, "--listen=127.0.0.1:0", "--http=127.0.0.1:0"],
        stdout=subprocess.PIPE,
        encoding="utf-8",
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": "utf-8"},
        start_new_session=True,
    )
    try:
        with Client(wait_until_ready(dev)) as router:
            surprises = [text for title, text, status in REQUESTS if show(router, title, text) != status]
    finally:
        dev.terminate()
        dev.communicate()
    if surprises:
        sys.exit(f"\nThese did not end as expected: {surprises}")
    print("\nAll stopped. To try your own requests: expert-router dev examples/office")


def wait_until_ready(dev: subprocess.Popen) -> str:
    """The router's address."""
    output = ""
    for line in dev.stdout:
        output += line
        if re.search(r"^router +\| \S+ (warning|error) ", line):
            print(line, end="", flush=True)
        if "did not start" in line:
            break
        if "| Ready." in line:
            return re.search(r"Expert Router is listening on (\S+)", output)[1]
    sys.exit(f"The demo could not start:\n{output}")


def show(router: Client, title: str, text: str) -> Status:
    began = time.perf_counter()
    answer = router.ask(text)
    milliseconds = (time.perf_counter() - began) * 1_000
    print(f"\n== {title} ==\n> {text}\n\n{textwrap.indent(answer.text, '    ')}\n")
    print(f"{answer.status}, {answer.tier} tier, {milliseconds:.0f} ms")
    called = sorted(
        (one for step in answer.steps for one in step.attempts), key=lambda attempt: attempt.start_time
    )
    print(f"route: {' -> '.join(attempt.expert for attempt in called) or 'no expert'}")
    print(f"why:   {answer.route_reason}: {answer.route_detail}", flush=True)
    return answer.status


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
