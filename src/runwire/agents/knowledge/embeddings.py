"""Search by meaning, with fastembed. This runs in worker processes, which keep the model and the vectors."""

import os
import sqlite3
from functools import cache
from typing import Any

from runwire.extras import needs_extra
from runwire.protocol.errors import SetupError
from runwire.protocol.text import clip, scrub

# Trained on Chinese and English and across them, reads a whole passage, and is under Apache 2.0.
DEFAULT_MODEL = "jinaai/jina-embeddings-v2-base-zh"

# The version of the index that was last searched, with its passages' ids and vectors.
_loaded: tuple[int, Any, Any] | None = None


@cache
def _model(name: str) -> Any:
    with needs_extra("embeddings", "Search with embeddings"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
        from huggingface_hub import cached_assets_path

    if name.lower() not in (known["model"].lower() for known in TextEmbedding.list_supported_models()):
        # The size is only a description there.
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
    # Its own default is a temporary folder.
    cache_dir = os.environ.get("FASTEMBED_CACHE_PATH") or str(cached_assets_path("runwire", "embeddings"))
    try:
        return TextEmbedding(name, cache_dir, threads=max(1, (os.cpu_count() or 2) // 2))
    except Exception as error:
        raise SetupError(
            f"Cannot load the embedding model {name!r}: {clip(scrub(str(error)), 300)}"
        ) from None


def load(name: str) -> None:
    _model(name)


def _unit(vector: Any) -> Any:
    return (vector / (float(vector @ vector) ** 0.5 or 1)).astype("float32")


def embed(name: str, texts: list[str]) -> list[bytes]:
    return [_unit(vector).tobytes() for vector in _model(name).passage_embed(texts, batch_size=16)]


def similarities(
    name: str, db: sqlite3.Connection, query: str, nearest: int, also: list[int]
) -> dict[int, float]:
    """The cosine to the query of the passages that are nearest to it, and of those in `also`."""
    import numpy

    global _loaded
    [vector] = map(_unit, _model(name).query_embed(query))
    [version] = db.execute("SELECT version FROM state").fetchone()
    if _loaded is None or _loaded[0] != version:
        rows = db.execute("SELECT id, vector FROM vectors ORDER BY id").fetchall()
        matrix = numpy.frombuffer(b"".join(row[1] for row in rows), "float32").reshape(-1, len(vector))
        _loaded = version, numpy.array([row[0] for row in rows]), matrix
    _, ids, matrix = _loaded
    cosines = matrix @ vector
    places = [*numpy.argsort(-cosines)[:nearest], *numpy.searchsorted(ids, also)]
    return {int(ids[place]): max(0.0, float(cosines[place])) for place in places}
