"""A local HTTP server that speaks the OpenAI chat protocol and says what a test tells it to.

    async with OpenAIServer() as server:
        server.script(Reply(status=429), plan(step("a", "billing", "Refund it")))
        server.always("judge", {"reason": "Fine.", "passes": True})
        model = load_chat_model(name="test", url=server.url, key=None)

A reply is a Reply, a text, a dict to send as JSON, or a function from the Request to one of those. A call
takes the next reply scripted for its purpose, else the next scripted for any, else its purpose's standing
reply, else a 500. The purposes are plan, refine, missing, judge, arbitrate and merge.
"""

import asyncio
import json
from collections import defaultdict, deque
from dataclasses import dataclass, field


@dataclass
class Reply:
    content: str | dict | None = ""
    status: int = 200
    delay: float = 0
    hang: bool = False
    drop: bool = False  # closes the connection and says nothing
    cut_at: int | None = None  # sends only this many characters of the content
    finish_reason: str = ""  # by default "length" if it is cut, else "stop"
    headers: dict = field(default_factory=dict)
    tool_calls: list = field(default_factory=list)  # of (name, arguments)
    body: bytes | None = None  # sent in place of a completion


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    disconnected: asyncio.Event = field(default_factory=asyncio.Event)  # the client left before its reply

    @property
    def purpose(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("name", "")

    @property
    def prompt(self):
        return "\n".join(str(message.get("content")) for message in self.body["messages"])

    @property
    def material(self):
        """The data that the router's question was about."""
        return json.loads(self.body["messages"][1]["content"])


def step(id, capability, task, after=(), **more):
    entry = {"id": id, "capability": capability, "task": task, "after": list(after)}
    return entry | {"reason": f"It is work for {capability}.", "fields": []} | more


def plan(*steps):
    return {"steps": list(steps)}


class OpenAIServer:
    def __init__(self):
        self.requests = []
        self._scripts = defaultdict(deque)
        self._standing = {}
        self._connections = set()
        self._arrival = asyncio.Condition()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def stop(self):
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def script(self, *replies, purpose=None):
        self._scripts[purpose].extend(replies)

    def always(self, purpose, reply):
        """With None for a purpose, the standing reply to every call."""
        self._standing[purpose] = reply

    def calls(self, purpose):
        return [request for request in self.requests if request.purpose == purpose]

    async def request(self, number=1):
        """Waits for a request, counting from 1."""
        async with asyncio.timeout(30), self._arrival:
            await self._arrival.wait_for(lambda: len(self.requests) >= number)
        return self.requests[number - 1]

    def _reply_to(self, request):
        script = self._scripts[request.purpose] or self._scripts[None]
        standing = self._standing.get(request.purpose, self._standing.get(None, Reply(status=500)))
        reply = script.popleft() if script else standing
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)

    async def _serve(self, reader, writer):
        self._connections.add(asyncio.current_task())
        try:
            request = await _read_request(reader)
            async with self._arrival:
                self.requests.append(request)
                self._arrival.notify_all()
            reply = self._reply_to(request)
            if (reply.hang or reply.delay) and await _leaves(reader, None if reply.hang else reply.delay):
                request.disconnected.set()
            elif not reply.drop:
                writer.write(_response(request, reply))
                await writer.drain()
        except (ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            pass
        finally:
            writer.close()
            self._connections.discard(asyncio.current_task())


async def _read_request(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    is_json = "json" in headers.get("content-type", "")
    return Request(first.split()[1], headers, json.loads(body) if is_json else {})


async def _leaves(reader, seconds):
    try:
        await asyncio.wait_for(reader.read(), seconds)
    except TimeoutError:
        return False
    except ConnectionError:
        pass
    return True


def _response(request, reply):
    if reply.status == 200:
        payload = _completion(request, reply)
    else:
        payload = {"error": {"message": reply.content or "The script says so.", "type": "scripted"}}
    body = json.dumps(payload).encode() if reply.body is None else reply.body
    headers = {"Content-Type": "application/json", "Content-Length": len(body), "Connection": "close"}
    head = "".join(f"{name}: {value}\r\n" for name, value in (headers | reply.headers).items())
    return f"HTTP/1.1 {reply.status} Scripted\r\n{head}\r\n".encode() + body


def _completion(request, reply):
    text = json.dumps(reply.content) if isinstance(reply.content, dict) else reply.content
    message = {"role": "assistant", "content": text and text[: reply.cut_at]}
    finish = "stop" if reply.cut_at is None else "length"
    if reply.tool_calls:
        finish = "tool_calls"
        message["tool_calls"] = [
            {"id": f"call{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for n, (name, given) in enumerate(reply.tool_calls)
        ]
    return {
        "id": "completion",
        "object": "chat.completion",
        "created": 0,
        "model": request.body.get("model", ""),
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason or finish}],
        "usage": {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42},
    }
