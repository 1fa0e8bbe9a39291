"""Each caller's share of one process, so that one user or tenant cannot take it all.

The holder of the API key is the operator's own backend, and has no quota.
"""

import time
from collections import Counter, OrderedDict

from runwire.protocol.errors import Problem
from runwire.protocol.users import OPERATOR, User
from runwire.settings import Settings

_MINUTE = 60

# A tenant, and one of its users or `None` for all of them.
_Who = tuple[str, str | None]


class Quotas:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._runs: Counter[_Who] = Counter()
        self._requests: Counter[_Who] = Counter()
        # When each user's allowance of requests will be whole again, least recently used first.
        self._rested: OrderedDict[_Who, float] = OrderedDict()

    def begin_request(self, user: User) -> None:
        """Count a request until `end_request`, or refuse it."""
        if user.id != OPERATOR:
            self._spend(user)
            if self._requests[user.tenant, user.id] >= (most := self._settings.max_open_requests_per_user):
                raise _over(f"You have {most} streams and requests open", "max_open_requests_per_user")
        self._requests[user.tenant, user.id] += 1

    def end_request(self, user: User) -> None:
        _lower(self._requests, (user.tenant, user.id))

    def _spend(self, user: User) -> None:
        who, now, rested = (user.tenant, user.id), time.monotonic(), self._rested
        while rested and next(iter(rested.values())) < now:
            rested.popitem(last=False)
        most = self._settings.max_requests_per_minute
        until = max(rested.get(who, now), now) + _MINUTE / most
        if until - now > _MINUTE + 1e-6:
            raise _over(f"You have made over {most} requests in a minute", "max_requests_per_minute")
        rested[who] = until
        rested.move_to_end(who)

    def check_runs(self, user: User) -> None:
        """Refuse a message that would start one run too many."""
        if user.id == OPERATOR:
            return
        if self._runs[user.tenant, user.id] >= (most := self._settings.max_runs_per_user):
            raise _over(f"You have {most} runs going", "max_runs_per_user")
        if self._runs[user.tenant, None] >= (most := self._settings.max_runs_per_tenant):
            raise _over(f"Your tenant has {most} runs going", "max_runs_per_tenant")

    def begin_run(self, user: User) -> None:
        self._runs[user.tenant, user.id] += 1
        self._runs[user.tenant, None] += 1

    def end_run(self, user: User) -> None:
        _lower(self._runs, (user.tenant, user.id))
        _lower(self._runs, (user.tenant, None))


def _lower(counts: Counter[_Who], who: _Who) -> None:
    counts[who] -= 1
    if not counts[who]:
        del counts[who]


def _over(what: str, setting: str) -> Problem:
    return Problem("over_quota", f"{what} (RUNWIRE_{setting.upper()}).")
