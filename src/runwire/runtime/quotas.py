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


class _Allowance:
    """So much a minute for each user. It can be spent at once, and comes back evenly."""

    def __init__(self, most: int) -> None:
        self.most = most
        # When each user's will be whole again, least recently used first.
        self._whole_at: OrderedDict[_Who, float] = OrderedDict()

    def spend(self, user: User, amount: int) -> bool:
        who, now, whole_at = (user.tenant, user.id), time.monotonic(), self._whole_at
        while whole_at and next(iter(whole_at.values())) < now:
            whole_at.popitem(last=False)
        until = max(whole_at.get(who, now), now) + _MINUTE * amount / self.most
        if until - now > _MINUTE + 1e-6:
            return False
        whole_at[who] = until
        whole_at.move_to_end(who)
        return True


class Quotas:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._runs: Counter[_Who] = Counter()
        self._requests: Counter[_Who] = Counter()
        self._rate = _Allowance(settings.max_requests_per_minute)
        self._bytes = _Allowance(max(settings.max_bytes_per_minute, settings.max_body_bytes))

    def begin_request(self, user: User) -> None:
        """Count a request until `end_request`, or refuse it."""
        if user.id != OPERATOR:
            if not self._rate.spend(user, 1):
                raise _over(
                    f"You have made over {self._rate.most} requests in a minute", "max_requests_per_minute"
                )
            if self._requests[user.tenant, user.id] >= (most := self._settings.max_open_requests_per_user):
                raise _over(f"You have {most} streams and requests open", "max_open_requests_per_user")
        self._requests[user.tenant, user.id] += 1

    def end_request(self, user: User) -> None:
        _lower(self._requests, (user.tenant, user.id))

    def receive(self, user: User, size: int) -> None:
        """Count bytes of a request's body as they arrive, or refuse them."""
        if user.id != OPERATOR and not self._bytes.spend(user, size):
            raise _over(f"You have sent over {self._bytes.most} bytes in a minute", "max_bytes_per_minute")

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
