import asyncio
import os
import signal
import socket
import sys
import textwrap
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from grpc import StatusCode

from expert_sdk import Card, ExpertServer, RouterError, expert
from tests.sdk.stand_in import Caller, StandIn, refusal_of, serving, until

ROOT = str(Path(__file__).parents[2])


@expert(examples=["Say this back"], cost_level=2, latency_ms=5)
async def echo(task):
    """Repeats the text."""
    return task.text


async def test_an_instance_registers_renews_and_leaves():
    async with StandIn() as router:
        async with ExpertServer([echo], router=router.address, token="t0ken\n") as server:
            first = router.beats[0]
            assert (first.instance_id, first.address) == (server.instance_id, server.address)
            assert Card.from_proto(first.cards[0]) == echo.card
            assert router.metadata["authorization"] == "Bearer t0ken"
            await until(lambda: len(router.beats) > 2)
            assert router.beats[-1] == first
        assert router.beats[-1].draining


async def test_it_waits_for_a_router_and_returns_after_a_restart(free_port, caplog):
    server = ExpertServer([echo], router=f"127.0.0.1:{free_port}")
    entering = asyncio.create_task(server.__aenter__())
    await until(lambda: f"127.0.0.1:{free_port}" in caplog.text)
    assert not entering.done()
    async with StandIn(free_port):
        await entering
    async with StandIn(free_port) as restarted:
        await until(lambda: restarted.beats)
        await server.__aexit__()
    assert restarted.beats[0].cards[0].name == "echo"


async def test_warnings_and_later_refusals_are_logged_once(caplog):
    async with serving(echo) as caller:
        router = caller.router
        router.warnings = ["echo overlaps with parrot."]
        for router.refusal in (None, (StatusCode.UNAUTHENTICATED, "Unknown token."), None):
            enough = len(router.beats) + 3
            await until(lambda enough=enough: len(router.beats) > enough)
    assert caplog.text.count("overlaps with parrot") == caplog.text.count("Unknown token") == 1


async def test_a_refusal_at_start_is_raised():
    async with StandIn() as router:
        router.refusal = (StatusCode.PERMISSION_DENIED, "Not your name.")
        with pytest.raises(RouterError, match="Not your name"):
            await ExpertServer([echo], router=router.address).__aenter__()


@pytest.mark.parametrize(
    ("advertise", "address"),
    [
        ("localhost", "localhost:{}"),
        ("::1", "[::1]:{}"),
        ("[::1]", "[::1]:{}"),
        ("localhost:7", "localhost:7"),
    ],
)
async def test_the_advertised_address_defaults_to_the_bound_port(advertise, address, free_port, monkeypatch):
    monkeypatch.setenv("EXPERT_ROUTER_EXPERT_LISTEN", f"127.0.0.1:{free_port}")
    monkeypatch.setenv("EXPERT_ROUTER_EXPERT_ADVERTISE", advertise)
    async with StandIn() as router, ExpertServer([echo], router=router.address):
        assert router.beats[0].address == address.format(free_port)


@pytest.mark.parametrize(
    ("experts", "options", "cause"),
    [
        ([], {}, "1 to 1,000"),
        ([echo, echo], {}, "named echo"),
        ([echo.function], {}, "Put @expert"),
        ([echo], {"listen": "0.0.0.0:0", "allow_plaintext": True}, "EXPERT_ADVERTISE"),
        ([echo], {"listen": "0.0.0.0:0", "advertise": "localhost"}, "ALLOW_PLAINTEXT"),
        ([echo], {"listen": "8080"}, "EXPERT_LISTEN"),
        ([echo], {"drain_seconds": "soon"}, "DRAIN_SECONDS"),
    ],
)
def test_a_bad_setting_is_named(experts, options, cause):
    with pytest.raises(ValueError, match=cause):
        ExpertServer(experts, **options)


@asynccontextmanager
async def expert_process(router, **variables):
    program = """
        from expert_sdk import expert, serve

        @expert
        def reader(task):
            "Answers with a line of its standard input."
            yield "reading "
            yield open(0, closefd=False).readline().strip()

        serve(reader)
    """
    environment = {**os.environ, "PYTHONPATH": ROOT, "EXPERT_ROUTER_ADDRESS": router.address, **variables}
    pipes = {"stdin": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", textwrap.dedent(program), env=environment, **pipes
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate(b"")


async def test_sigterm_refuses_new_calls_and_lets_running_ones_finish():
    async with StandIn() as router, expert_process(router) as process:
        await until(lambda: len(router.beats) > 1)
        async with Caller(router.beats[0]) as caller:
            running = caller.start()
            await running.read()
            process.terminate()
            await until(lambda: router.beats[-1].draining)
            assert refusal_of(await caller.failure()) == "busy"
            process.stdin.write(b"done\n")
            assert (await running.read()).text == "done"
            assert await running.code() is StatusCode.OK
        assert await process.wait() == 0
        assert b"Traceback" not in await process.stderr.read()


@pytest.mark.parametrize("drain_seconds", ["0.1", "600"])
async def test_a_stuck_function_holds_the_process_only_until_the_limit_or_a_second_signal(drain_seconds):
    async with (
        StandIn() as router,
        expert_process(router, EXPERT_ROUTER_EXPERT_DRAIN_SECONDS=drain_seconds) as process,
    ):
        await until(lambda: len(router.beats) > 1)
        async with Caller(router.beats[0]) as caller:
            running = caller.start()
            await running.read()
            process.terminate()
            if drain_seconds == "600":
                await until(lambda: router.beats[-1].draining)
                process.send_signal(signal.SIGINT)
            assert await process.wait() == 0
            assert await running.code() is not StatusCode.OK
        assert b"Traceback" not in await process.stderr.read()


async def test_a_refusal_or_a_taken_port_ends_the_process_with_one_line():
    async with StandIn() as router:
        router.refusal = (StatusCode.ALREADY_EXISTS, "The name reader is taken.")
        async with expert_process(router) as process:
            assert await process.wait() == 1
            assert (
                await process.stderr.read() == b"The router refused this expert: The name reader is taken.\n"
            )
        with socket.create_server(("127.0.0.1", 0)) as taken:
            listen = f"127.0.0.1:{taken.getsockname()[1]}"
            async with expert_process(router, EXPERT_ROUTER_EXPERT_LISTEN=listen) as process:
                assert await process.wait() == 1
                [line] = (await process.stderr.read()).decode().splitlines()
        assert line.startswith(f"Cannot listen on {listen}")
