"""A run's statuses, and the only moves between them."""

from typing import Literal

Status = Literal["queued", "running", "paused", "completed", "failed", "cancelled"]

MOVES: dict[Status, frozenset[Status]] = {
    "queued": frozenset({"running", "cancelled"}),
    # Running to running is a recovery: another process carries the run on.
    "running": frozenset({"running", "paused", "completed", "failed", "cancelled"}),
    "paused": frozenset({"running", "cancelled"}),
    "completed": frozenset(),
    "failed": frozenset(),
    "cancelled": frozenset(),
}

FINAL: frozenset[Status] = frozenset(status for status, moves in MOVES.items() if not moves)


def move(old: Status, new: Status) -> Status:
    if new not in MOVES[old]:
        raise RuntimeError(f"A run cannot go from {old} to {new}.")
    return new
