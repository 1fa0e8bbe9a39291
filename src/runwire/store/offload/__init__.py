"""`--blobs`: uploads and large payloads go to a folder or a bucket, and the store keeps their names."""

from runwire.store.offload.objects import objects_at
from runwire.store.offload.store import OffloadingStore

__all__ = ["OffloadingStore", "objects_at"]
