import re

COMPOUND = "Check the weather in Oslo, then write a poem about it"


def test_it_shows_the_plan_and_the_losers(cli):
    shown = cli("explain", COMPOUND).stdout
    assert re.search(r"tier +high", shown)
    assert re.search(r"^2 +poet +poet +1 ", shown, re.MULTILINE)
    assert re.search(r"^gardener +-?\d\.\d+ +\w", shown, re.MULTILINE)


def test_it_says_what_a_limit_would_leave_undone(cli):
    assert re.search(r"undone .*poem.*cost cap", cli("explain", COMPOUND, "--max-cost=0.001").stdout)


def test_json_and_mermaid(cli):
    explanation = cli.json("explain", COMPOUND)
    assert [step["capability"] for step in explanation["steps"]] == ["weather", "poet"]
    assert explanation["tier"] == "high"
    assert cli("explain", "--mermaid", COMPOUND).stdout.strip() == explanation["mermaid"].strip()
    assert explanation["mermaid"].startswith("flowchart")
