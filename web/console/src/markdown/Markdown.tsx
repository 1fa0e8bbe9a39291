import { useEffect, useState } from "preact/hooks";
import { Blocks } from "./blocks.tsx";

// Text comes in bursts, ten a second. Letting it out over about that long makes it flow.
const CATCH_UP_MS = 110;
// A block of this size is too slow to draw again on every frame.
const MOST_ANIMATED = 3000;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

export function Markdown({ text, live = false }: { text: string; live?: boolean }) {
  const [blocks] = useState(() => new Blocks());
  const [shown, setShown] = useState(text.length);
  const animated = live && !calm.matches && blocks.unsettledLength < MOST_ANIMATED;

  useEffect(() => {
    if (!animated) return setShown(text.length);
    const began = performance.now();
    let frame = requestAnimationFrame(function step() {
      const share = Math.min(1, (performance.now() - began) / CATCH_UP_MS);
      setShown(Math.ceil(shown + (text.length - shown) * share));
      if (share < 1) frame = requestAnimationFrame(step);
    });
    return () => cancelAnimationFrame(frame);
  }, [text, animated]);

  // Never half of a surrogate pair.
  const end = (text.codePointAt(shown - 1) ?? 0) > 0xffff ? shown + 1 : shown;
  return (
    <div class="markdown" data-live={live}>
      {blocks.draw(animated ? text.slice(0, end) : text, !live)}
    </div>
  );
}
