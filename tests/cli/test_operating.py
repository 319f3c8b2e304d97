"""The experts, teach and rollout commands."""

import re

from expert_sdk import ExpertServer, expert
from tests.support.waiting import wait_until


def named(cli, name):
    return next((row for row in cli.json("experts") if row["name"] == name), None)


def spare(name, **card):
    return expert(lambda task: "Done.", name=name, description="Tunes pianos.", **card)


def test_experts_are_listed_with_their_cards(cli):
    weather = named(cli, "weather")
    assert (weather["capability"], weather["state"], len(weather["instances"])) == ("weather", "ready", 1)
    assert "How warm is it outside?" in weather["examples"]
    table = cli("experts").stdout
    assert re.search(r"^payout .*needs approval", table, re.MULTILINE)
    assert "Repeats \\x1b[31m[bold]exactly[/bold]" in table


def test_an_expert_is_switched_off_and_on(cli):
    cli("experts", "off", "gardener")
    assert named(cli, "gardener")["state"] == "off"
    cli("ask", "Water the tomatoes", status=3)
    cli("experts", "on", "gardener")
    assert cli("ask", "Water the tomatoes").stdout == "Watered."
    assert "nobody" in cli.error("experts", "off", "nobody")


def test_approval_is_required_and_lifted(cli):
    cli("experts", "require-approval", "gardener")
    assert cli.json("ask", "Water the tomatoes", status=3)["status"] == "awaiting_approval"
    cli("experts", "require-approval", "gardener", "--off")
    assert cli.json("ask", "Water the tomatoes")["status"] == "completed"


async def test_an_overlap_is_shown_and_an_expert_is_removed_once_it_has_left(cli):
    copycat = spare("copycat", examples=["Water the tomatoes", "When should I prune the roses?"])
    async with ExpertServer(copycat, router=cli.address):
        wait_until(lambda: re.search(r"Warning: .*copycat", cli("experts").stdout))
        assert "copycat" in cli.error("experts", "remove", "copycat")
    cli("experts", "remove", "copycat")
    assert named(cli, "copycat") is None


def test_a_lesson_is_taught_listed_and_removed(cli):
    text = "Is the fig sulking again?"
    lesson = cli.json("teach", "poet", text)
    assert cli.json("explain", text)["steps"][0]["capability"] == "poet"
    assert re.search(rf"{lesson['id']} +poet .*fig sulking", cli("teach", "--list").stdout)
    cli("teach", "--remove", lesson["id"])
    assert cli.json("teach", "--list") == []
    assert "nothing" in cli.error("teach", "nothing", text)


async def test_a_rollout_is_shown_and_steered(cli):
    old, new = (ExpertServer(spare("tuner", version=version), router=cli.address) for version in "12")
    async with old, new:
        [rollout] = wait_until(lambda: cli.json("rollout"))
        assert (rollout["stable"], rollout["candidate"], rollout["percent"]) == ("1", "2", 10)
        assert cli.json("rollout", "tuner", "--percent=0")["percent"] == 0
        assert re.search(r"tuner +held +0%", cli("rollout").stdout)
        assert cli.json("rollout", "tuner", "--roll-back")["state"] == "rolled_back"
        assert cli.json("rollout", "tuner", "--promote")["state"] == "promoted"
    assert "weather has no rollout" in cli.error("rollout", "weather")
