"""The asyncio client. `calls` says what each method sends, and `tries` when it is sent again."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Self, Unpack, cast

import grpc

from expert_sdk import calls
from expert_sdk.answer import Answer, Explanation, Verdict
from expert_sdk.calls import QUICK_SECONDS, AskOptions, Call, Feedback, Reply
from expert_sdk.channels import Channels, Line
from expert_sdk.connection import Connection
from expert_sdk.events import Event
from expert_sdk.task import Turn
from expert_sdk.tls import TlsFiles
from expert_sdk.tries import Tries


class AsyncClient:
    """The twin of Client, for one event loop. Cancelling a task cancels its call."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: TlsFiles | None = None,
        allow_plaintext: bool | None = None,
        server_name: str | None = None,
    ) -> None:
        self.connection = Connection(address, token, tls, allow_plaintext, server_name=server_name)
        self._channels = Channels(self.connection.aio_channel, self.connection.stamp)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancels the calls that are under way."""
        for channel in self._channels.close():
            await channel.close()

    async def ask(self, text: str, *, timeout: float | None = None, **options: Unpack[AskOptions]) -> Answer:
        """Routes a request and waits for its answer. With no timeout, the router's own deadline holds."""
        return await self._unary(calls.ask(text, options), timeout)

    def stream(
        self, text: str, *, timeout: float | None = None, **options: Unpack[AskOptions]
    ) -> AsyncGenerator[Event, None]:
        """`ask`, with events as they happen. Closing or dropping the generator cancels the run."""
        return self._stream(calls.stream(text, options), Tries(self.connection, timeout))

    async def explain(
        self,
        text: str,
        *,
        history: Sequence[Turn | Mapping[str, Any]] = (),
        timeout: float | None = QUICK_SECONDS,
        **options: Unpack[AskOptions],
    ) -> Explanation:
        """Where a request would go, and why. Calls no expert."""
        return await self._unary(calls.explain(text, history, options), timeout)

    async def get_run(self, run_id: str, *, timeout: float | None = QUICK_SECONDS) -> Answer:
        """A run as it stands."""
        return await self._unary(calls.get_run(run_id), timeout)

    def watch_run(self, run_id: str, *, timeout: float | None = None) -> AsyncGenerator[Answer, None]:
        """A run as it stands, then again at each change, until it ends. Leaving does not stop the run."""
        return self._stream(calls.watch_run(run_id), Tries(self.connection, timeout))

    async def cancel_run(self, run_id: str, *, timeout: float | None = QUICK_SECONDS) -> Answer:
        """Stops a running or paused run."""
        return await self._unary(calls.cancel_run(run_id), timeout)

    async def feedback(
        self, run_id: str, feedback: Feedback | str, *, timeout: float | None = QUICK_SECONDS
    ) -> None:
        """What the user made of an answer: liked, adopted, asked_again or disliked."""
        await self._unary(calls.feedback(run_id, feedback), timeout)

    async def get_preferences(self, user: str, *, timeout: float | None = QUICK_SECONDS) -> dict[str, str]:
        return await self._unary(calls.get_preferences(user), timeout)

    async def set_preferences(
        self, user: str, values: Mapping[str, str], *, timeout: float | None = QUICK_SECONDS
    ) -> dict[str, str]:
        """Sets these, keeps the others, and returns them all."""
        return await self._unary(calls.update_preferences(user, values, ()), timeout)

    async def delete_preferences(
        self, user: str, name: str, *names: str, timeout: float | None = QUICK_SECONDS
    ) -> dict[str, str]:
        """Returns those that are left."""
        return await self._unary(calls.update_preferences(user, {}, (name, *names)), timeout)

    async def approve(
        self,
        run_id: str,
        approval_id: str = "",
        *,
        comment: str = "",
        person: str = "",
        timeout: float | None = QUICK_SECONDS,
    ) -> Answer:
        """For operators. The run goes on in the background; `watch_run` follows it."""
        return await self._unary(
            calls.decide(run_id, Verdict.APPROVED, approval_id, comment, person), timeout
        )

    async def reject(
        self,
        run_id: str,
        approval_id: str = "",
        *,
        comment: str = "",
        person: str = "",
        timeout: float | None = QUICK_SECONDS,
    ) -> Answer:
        """For operators. The step is not done, and the rest of the run goes on."""
        return await self._unary(
            calls.decide(run_id, Verdict.REJECTED, approval_id, comment, person), timeout
        )

    async def _unary(self, call: Call[Reply], timeout: float | None) -> Reply:
        tries = Tries(self.connection, timeout)
        while True:
            line = self._channels.take()
            try:
                reply = await line.method(call.stub, call.method)(call.request, **tries.arguments())
                return cast(Reply, call.read(reply))
            except grpc.RpcError as error:
                pause = tries.pause_after(error, line)
            except asyncio.CancelledError:
                self._raise_if_closed()
                raise
            finally:
                await self._give_back(line)
            await asyncio.sleep(pause)

    async def _stream(self, call: Call[Reply], tries: Tries) -> AsyncGenerator[Reply, None]:
        while True:
            line, replies = self._channels.take(), None
            try:
                replies = line.method(call.stub, call.method)(call.request, **tries.arguments())
                async for reply in replies:
                    tries.accepted = True
                    if (value := call.read(reply)) is not None:
                        yield value
                return
            except grpc.RpcError as error:
                pause = tries.pause_after(error, line)
            except asyncio.CancelledError:
                self._raise_if_closed()
                raise
            finally:
                if replies is not None:
                    replies.cancel()
                await self._give_back(line)
            await asyncio.sleep(pause)

    def _raise_if_closed(self) -> None:
        """Closing a channel raises CancelledError in tasks that nobody cancelled."""
        task = asyncio.current_task()
        if task and not task.cancelling():
            self._channels.check_open()

    async def _give_back(self, line: Line[grpc.aio.Channel]) -> None:
        for channel in self._channels.give_back(line):
            await channel.close()
