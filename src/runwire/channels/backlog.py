"""Messages that are stored and acknowledged, and wait for their files or for a node that is not stopping."""

import asyncio
import logging
import mimetypes
import time
from collections.abc import Awaitable, Callable
from functools import partial

from runwire.channels.base import Channel
from runwire.channels.leases import Leases, guarded, hold_session, patiently
from runwire.channels.messages import Dead, Failure, Inbound, Media, Retry, Unknown
from runwire.fetching import Download
from runwire.protocol.errors import Problem
from runwire.protocol.events import Attachment
from runwire.protocol.text import scrub
from runwire.runtime.core import Runtime
from runwire.runtime.records import SessionKey
from runwire.runtime.sessions import SYSTEM, Edit
from runwire.store.base import Work

log = logging.getLogger("runwire")

_RECORD = "backlog"
_MOST_DOWNLOADS = 16
# Later messages wait behind a download, and some platforms' links last no longer than this.
_PATIENCE_S = 300
# Platforms send images with no name, and often as `application/octet-stream`.
_IMAGES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}

Handle = Callable[[Edit, Inbound, list[Attachment] | None], Awaitable[None]]


def has_backlog(edit: Edit) -> bool:
    return _RECORD in edit.session.holds


class Backlog:
    def __init__(self, runtime: Runtime, channel: Channel, handle: Handle) -> None:
        self._runtime = runtime
        self._channel = channel
        self._handle = handle
        self.leases = Leases(runtime, f"inbox/{channel.name}", self._take, _MOST_DOWNLOADS)

    async def add(self, edit: Edit, message: Inbound) -> bool:
        """Says whether there was room."""
        waiting = await self._read(edit)
        if len(waiting) >= self._runtime.settings.max_queued_runs:
            return False
        edit.put(_RECORD, [*waiting, message])
        if not waiting:
            self._plan(edit, [message])
        return True

    async def _read(self, edit: Edit) -> list[Inbound]:
        return await guarded(edit, _RECORD, list[Inbound]) or []

    def _plan(self, edit: Edit, waiting: list[Inbound]) -> None:
        hold_session(edit, _RECORD, bool(waiting))
        if not waiting:
            self.leases.drop(edit)
        elif self._runtime.scheduler.draining:
            self.leases.set_open(False)
            self.leases.postpone(edit, edit.now)
        elif self.leases.room() > 0:
            self.leases.start(edit, partial(self._work_on, edit.key, waiting[0]))
        else:
            self.leases.postpone(edit, edit.now)

    async def _take(self, work: Work) -> None:
        async def attend(edit: Edit) -> None:
            self._plan(edit, await self._read(edit))

        await self._runtime.sessions.edit(SessionKey.parse(work.key), SYSTEM, attend, fence=work)

    async def _work_on(self, key: SessionKey, message: Inbound, lease: Work) -> None:
        files: list[Attachment] | None
        try:
            files = [await self._store(key, media) for media in message.media]
        except Failure as failure:
            log.warning("Channel %r cannot download a file: %s", self._channel.name, scrub(str(failure)))
            files = None
        except Problem:
            # The session is gone, or the store is failing and the lease will lapse.
            return

        async def finish(edit: Edit) -> None:
            waiting = await self._read(edit)
            if not self._runtime.scheduler.draining:
                await self._handle(edit, waiting.pop(0), files)
                edit.put(_RECORD, waiting or None)
            self._plan(edit, waiting)

        await patiently(partial(self._runtime.sessions.edit, key, SYSTEM, finish, fence=lease))

    async def _store(self, key: SessionKey, media: Media) -> Attachment:
        file = await self._download(media)
        known = (kind for start, kind in _IMAGES.items() if file.data.startswith(start))
        media_type = "image/webp" if file.data[8:12] == b"WEBP" else next(known, file.media_type)
        name = media.name or file.name or f"file{mimetypes.guess_extension(media_type) or ''}"
        return await patiently(partial(self._runtime.files.put, key, SYSTEM, name, file.data, media_type))

    async def _download(self, media: Media) -> Download:
        delay, end = self._channel.backoff_s, time.monotonic() + min(_PATIENCE_S, self._channel.give_up_s)
        while True:
            try:
                return await self._channel.download(media)
            except (Retry, Unknown):
                if time.monotonic() + delay > end:
                    raise
            except Failure:
                raise
            except Exception as error:
                log.exception("Channel %r raised while downloading.", self._channel.name)
                raise Dead(f"The channel raised {type(error).__name__}") from None
            await asyncio.sleep(delay)
            delay *= 2
