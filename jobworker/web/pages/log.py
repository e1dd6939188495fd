"""A job's log, as server-sent events."""

import asyncio
import json
from collections import deque
from contextlib import aclosing

from fastapi import APIRouter, Request
from fastapi.responses import Response
from starlette.types import Receive, Scope, Send

from jobworker.client.async_job import AsyncJob
from jobworker.errors import JobworkerError
from jobworker.job import Json
from jobworker.redaction import printable
from jobworker.web.guard import confirm_session
from jobworker.web.parameters import Allowed, Id
from jobworker.web.problems import Problem, problem_of
from jobworker.web.waits import Waits

router = APIRouter()

_MOST_LINES, _LINE_CHARACTERS = 2000, 2000
_BATCH_SECONDS = 1
# The browser then connects again, which has its token checked again.
_STREAM_SECONDS = 600


@router.get("/jobs/{id}/log")
async def follow_log(request: Request, allowed: Allowed, id: Id, attempt: int | None = None) -> Response:
    return _LogStream(await allowed.job(id), attempt, allowed, request)


class _LogStream(Response):
    """Lines go out in batches of the newest, so that a huge log fills neither the server nor the page."""

    def __init__(self, job: AsyncJob, attempt: int | None, allowed: Allowed, request: Request) -> None:
        super().__init__()
        self._job, self._attempt, self._allowed, self._request = job, attempt, allowed, request
        self._waits: Waits = request.app.state.waits
        self._unsent = deque[str](maxlen=_MOST_LINES)
        self._count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # nginx would otherwise hold the events back.
        headers = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            await self._waits.hold(lambda: self._relay(send), _STREAM_SECONDS, receive)
        except Exception as error:
            await self._send_batch(send, problem=problem_of(error).detail)
        await send({"type": "http.response.body"})

    async def _relay(self, send: Send) -> None:
        reading = asyncio.create_task(self._read())
        try:
            while (await asyncio.wait([reading], timeout=_BATCH_SECONDS))[1]:
                # Even an empty batch keeps a proxy from hanging up.
                await self._send_batch(send, setback=self._job._job._log_setback)
            reading.result()
            attempts = await self._allowed.attempts(self._job)
            given_up = [each.given_up for each in attempts if self._attempt in (None, each.number)]
            await self._send_batch(send, ended=True, given_up=any(given_up[-1:]))
        finally:
            reading.cancel()

    async def _read(self) -> None:
        async with aclosing(self._allowed.logs(self._job, self._attempt, follow=True)) as lines:
            async for line in lines:
                self._count += 1
                self._unsent.append(line[:_LINE_CHARACTERS] + (" [...]" if line[_LINE_CHARACTERS:] else ""))

    async def _send_batch(self, send: Send, **outcome: object) -> None:
        try:
            await confirm_session(self._request)
        except (Problem, JobworkerError):
            self._unsent.clear()
            if "problem" not in outcome:
                raise
        batch: Json = {"lines": list(map(printable, self._unsent)), "count": self._count, "keep": _MOST_LINES}
        self._unsent.clear()
        body = f"data: {json.dumps(batch | outcome)}\n\n".encode()
        await send({"type": "http.response.body", "body": body, "more_body": True})
