"""Knowledge: passages found for a query, in a folder of documents or a database of the user's own."""

from runwire.agents.knowledge.retrieval import Knowledge
from runwire.agents.knowledge.retriever import Passage, Retriever

__all__ = ["Knowledge", "Passage", "Retriever"]
