"""Copying everything from one store into an empty one, through the contract alone."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack

from runwire.protocol.errors import SetupError
from runwire.protocol.wire import Entry
from runwire.store.base import COPYING, META, PAGE_BYTES, Change, Inventory, Record, Store, StoreError

_PAGE = 1000
_LAST = "\U0010ffff"


class Deaf:
    def appended(self, log: str, head: int, entries: Sequence[Entry]) -> None: ...
    def touched(self, log: str) -> None: ...
    def scheduled(self, queue: str) -> None: ...
    def glanced(self, log: str, version: int) -> None: ...


async def copy(source: Store, target: Store) -> Counter[str]:
    """Gives how many of each thing there were. Until it returns, no server will start on the target."""
    try:
        async with AsyncExitStack() as stack:
            for store in (source, target):
                await store.open(Deaf())
                stack.push_async_callback(store.close)
                await store.check_whole()
                if store is source and _is_empty(names := await source.inventory()):
                    raise SetupError("The source is empty. Check its path, or its database and prefix.")
            if not _is_empty(await target.inventory()):
                raise SetupError("The target already holds data. Copy into an empty store.")
            return await _transfer(source, target, names)
    except StoreError as error:
        raise SetupError(f"The copy failed. {error}.") from None


def _is_empty(names: Inventory) -> bool:
    return not (names.logs or names.queues or names.blobs or set(names.groups) - {META})


async def _transfer(source: Store, target: Store, names: Inventory) -> Counter[str]:
    counts = Counter(logs=len(names.logs), events=0, records=0, files=len(names.blobs), jobs=0)
    await target.commit(batches := 1, [Change(META, records=[Record(META, COPYING, b"1")])])
    for log, name in names.blobs:
        await target.put_blob(log, name, await source.get_blob(log, name))

    batch, size = [], 0
    async for change in _changes(source, names):
        counts.update(events=len(change.events), records=len(change.records), jobs=len(change.schedule))
        batch.append(change)
        size += sum(len(e.body) for e in change.events) + sum(len(r.value or b"") for r in change.records)
        if size >= 4 * PAGE_BYTES or len(batch) >= _PAGE:
            await target.commit(batches := batches + 1, batch)
            batch, size = [], 0

    # It fails if a server has started meanwhile, since the copy would then be of no one moment.
    await source.inventory()
    await target.commit(batches + 1, [*batch, Change(META, records=[Record(META, COPYING, None)])])
    return counts


async def _changes(source: Store, names: Inventory) -> AsyncIterator[Change]:
    for log in names.logs:
        cursor = 0
        while entries := await source.read(log, cursor, _PAGE):
            yield Change(log, floor=entries[0].sequence - 1, events=entries)
            cursor = entries[-1].sequence
        if not cursor:
            yield Change(log, floor=await source.head(log))
    for group in names.groups:
        after = ""
        while rows := await source.scan(group, after, _LAST, 100):
            yield Change(group, records=[Record(group, key, value) for key, value in rows])
            after = rows[-1][0]
    for queue in names.queues:
        for work in await source.soonest(queue, 2**31):
            yield Change(queue, schedule=[work])
