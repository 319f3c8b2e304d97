"""`expert-router teach`."""

from datetime import UTC
from typing import Annotated

import typer

from expert_sdk.v1 import admin_pb2
from router_service.cli.figures import local_time
from router_service.cli.remote import AsJson, Router, administer
from router_service.cli.terminal import note, say, say_json, say_table


def teach(
    ctx: typer.Context,
    capability: Annotated[str | None, typer.Argument(metavar="CAPABILITY", help="Where it belongs.")] = None,
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="The request.")] = None,
    list_all: Annotated[bool, typer.Option("--list", help="List the lessons.")] = False,
    remove: Annotated[str | None, typer.Option(metavar="ID", help="Remove a lesson.")] = None,
    router: Router = None,
    as_json: AsJson = False,
) -> None:
    """Teach the router that a request belongs to a capability. It takes effect at once, and is kept."""
    if (capability is not None) + list_all + (remove is not None) != 1 or (capability and text is None):
        ctx.fail("Give CAPABILITY and TEXT, or --list, or --remove ID.")
    if list_all:
        _list_lessons(router, as_json)
        return
    if remove is not None:
        administer(router, "RemoveLesson", admin_pb2.RemoveLessonRequest(id=remove))
        result, sentence = {"removed": remove}, f"Lesson {remove} is removed."
    else:
        request = admin_pb2.TeachRequest(capability=capability or "", text=text or "")
        lesson = administer(router, "Teach", request).lesson
        result, sentence = lesson, f"Lesson {lesson.id}: this now goes to {lesson.capability}."
    if as_json:
        say_json(result)
    else:
        say(sentence)


def _list_lessons(router: str | None, as_json: bool) -> None:
    lessons = administer(router, "ListLessons", admin_pb2.ListLessonsRequest()).lessons
    if as_json:
        say_json(list(lessons))
    elif not lessons:
        note("Nothing has been taught yet.")
    else:
        say_table(["id", "capability", "taught", "by", "text"], map(_row, lessons))


def _row(lesson: admin_pb2.Lesson) -> list[str]:
    taught = local_time(lesson.create_time.ToDatetime(UTC))
    return [lesson.id, lesson.capability, taught, lesson.taught_by, lesson.text]
