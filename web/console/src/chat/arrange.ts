import type { CardPart, Part } from "@runwire/client";

export interface Placed {
  part: Part;
  /** How many sub-agents deep it is. */
  depth: number;
  /** Of a retrieval: the card that announced it, whose place it takes. */
  card?: CardPart;
}

/** A run's parts as the chat lays them out: a sub-agent's cards under its own, and a retrieval as one line. */
export function arrange(parts: Part[]): Placed[] {
  const roots: Placed[] = [];
  const cards = new Map<unknown, Placed>();
  const inner = new Map<Placed, Placed[]>();
  const searches: Placed[] = [];
  for (const part of parts) {
    if (part.type === "card") {
      const parent = cards.get(part.fields.parent);
      const placed = { part, depth: parent ? parent.depth + 1 : 0, card: part };
      cards.set(part.partId, placed);
      inner.set(placed, []);
      ((parent && inner.get(parent)) ?? roots).push(placed);
      if (part.kind === "rag" && part.status === "succeeded") searches.push(placed);
    } else if (part.type === "rag") {
      const { dataset, query } = part.data;
      const search = searches.find(
        ({ part, card }) => part === card && card.fields.dataset === dataset && card.fields.query === query,
      );
      if (search) search.part = part;
      else roots.push({ part, depth: 0 });
    } else if (part.type !== "reference") roots.push({ part, depth: 0 });
  }
  const flatten = (placed: Placed): Placed[] => [placed, ...(inner.get(placed) ?? []).flatMap(flatten)];
  return roots.flatMap(flatten);
}
