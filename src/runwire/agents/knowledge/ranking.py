"""Finding and scoring the passages for a query."""

import json
import math
import sqlite3

from runwire.agents.knowledge import embeddings
from runwire.agents.knowledge.index import Index
from runwire.agents.knowledge.retriever import Passage
from runwire.agents.knowledge.terms import Need, needs
from runwire.protocol.text import clip

# How many of the best by BM25, and by cosine, are scored.
_SHORTLIST = 50
# BM25 is the dear part, so it is worked out for about this many passages at most.
_BM25_BUDGET = 1500
_MAX_TERMS = 24
# Something is always nearest. Below this cosine it is unrelated.
_MIN_COSINE = 0.25
# A passage that scores under this share of the best one is noise beside it.
_MIN_SHARE = 1 / 3


def search(index: Index, query: str, limit: int) -> list[Passage]:
    size = max(_SHORTLIST, limit)
    with index.reading() as db:
        keywords = _Keywords(db, needs(query))
        ids = keywords.shortlist(size)
        if index.model and query.strip():
            cosines = embeddings.similarities(index.model, db, clip(query, 4000), size, ids)
            ids += [id_ for id_, cosine in cosines.items() if cosine >= _MIN_COSINE and id_ not in ids]
            scores = {id_: (share + cosines[id_]) / 2 for id_, share in keywords.shares(ids).items()}
        else:
            scores = keywords.shares(ids)
        # The sort is stable, so BM25 breaks ties.
        best = sorted(ids, key=lambda id_: -scores[id_])[:limit]
        return [_passage(db, id_, scores[id_]) for id_ in best if scores[id_] >= scores[best[0]] * _MIN_SHARE]


def _passage(db: sqlite3.Connection, id_: int, score: float) -> Passage:
    text, source, title = db.execute(
        "SELECT text, source, title FROM passages WHERE id = ?", [id_]
    ).fetchone()
    return Passage(text, source, round(min(score, 1), 3), title)


def _any_of(*terms: str) -> str:
    # A term has only letters and digits, and in quotes not even OR or NEAR is syntax.
    return " OR ".join(f'"{term}"' for term in terms)


class _Keywords:
    def __init__(self, db: sqlite3.Connection, wanted: list[Need]) -> None:
        self._db = db
        [self._total] = db.execute("SELECT passages FROM state").fetchone()
        count = "SELECT count(*) FROM terms WHERE terms MATCH ?"
        terms = dict.fromkeys(term for need in wanted for term in need.terms)
        self._counts: dict[str, int] = {
            term: db.execute(count, [_any_of(term)]).fetchone()[0] for term in terms
        }
        # Those that are in the index, rarest first.
        self._terms = sorted(filter(self._counts.get, terms), key=self._counts.__getitem__)
        # By a need's commonest term, since a pair of characters that spans two words is rare by accident.
        self._worths = {
            need: need.weight * self._rarity(max(self._counts[term] for term in need.terms))
            for need in wanted
        }

    def shortlist(self, size: int) -> list[int]:
        """The best by BM25, of the passages with one of the rarest terms, and those with every term."""
        if not (terms := self._terms[:_MAX_TERMS]):
            return []
        rare, reach = 0, 0
        for term in terms:
            if reach + self._counts[term] > _BM25_BUDGET and (reach >= size or self._outweigh(terms[:rare])):
                break
            rare, reach = rare + 1, reach + self._counts[term]
        found = self._db.execute(
            "SELECT rowid FROM terms WHERE terms MATCH ?"
            " AND +rowid IN (SELECT rowid FROM terms WHERE terms MATCH ?) ORDER BY bm25(terms, 2, 1) LIMIT ?",
            [_any_of(*terms), _any_of(*terms[:rare]), size],
        )
        ids = [id_ for (id_,) in found]
        # FTS5's BM25 gives no weight to a word that half the passages hold, so it can miss a full match.
        met = [need for need in self._worths if any(map(self._counts.get, need.terms))][:_MAX_TERMS]
        everything = " AND ".join(f"({_any_of(*need.terms)})" for need in met)
        found = self._db.execute("SELECT rowid FROM terms WHERE terms MATCH ? LIMIT ?", [everything, size])
        return ids + [id_ for (id_,) in found if id_ not in ids]

    def _outweigh(self, rare: list[str]) -> bool:
        """Whether a passage with none of these terms is sure to be noise beside the best with one."""
        others = set(self._terms).difference(rare)
        best = max((worth for need, worth in self._worths.items() if set(need.terms) & set(rare)), default=0)
        return (
            sum(worth for need, worth in self._worths.items() if set(need.terms) & others) < best * _MIN_SHARE
        )

    def shares(self, ids: list[int]) -> dict[int, float]:
        """How much of the query each passage holds, from 0 to 1. The rarer a word, the more it counts."""
        # As one row, since this thread waits for the GIL after each.
        holding = (
            "SELECT json_group_array(rowid) FROM terms"
            " WHERE terms MATCH ? AND +rowid IN (SELECT value FROM json_each(?))"
        )
        listed = json.dumps(ids)
        holders = {
            term: json.loads(self._db.execute(holding, [_any_of(term), listed]).fetchone()[0])
            for term in self._terms
        }
        held, whole = dict.fromkeys(ids, 0.0), sum(self._worths.values())
        for need, worth in self._worths.items():
            for id_ in set[int]().union(*(holders.get(term, ()) for term in need.terms)):
                held[id_] += worth
        return {id_: part / (whole or 1) for id_, part in held.items()}

    def _rarity(self, count: int) -> float:
        # A word that is nowhere counts like one that is in a single passage.
        return math.log(1 + self._total / max(count, 1))
