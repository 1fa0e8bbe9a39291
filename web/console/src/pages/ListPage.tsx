import type { ComponentChildren } from "preact";
import type { Listing } from "../hooks.ts";
import { explain } from "../text.ts";
import { Alert, More, Scroller, Spinner } from "../ui/bits.tsx";

interface Props<T> {
  listing: Listing<T>;
  empty: ComponentChildren;
  children(item: T): ComponentChildren;
}

export function ListPage<T>({ listing, empty, children }: Props<T>) {
  const { items, error } = listing;
  return (
    <Scroller class="page">
      <div class="column">
        <Alert text={error ? explain(error) : ""} />
        {items ? items.map(children) : !error && <Spinner />}
        {items?.length === 0 && empty}
        <More listing={listing} />
      </div>
    </Scroller>
  );
}
