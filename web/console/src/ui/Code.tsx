import type { RootContent } from "hast";
import bash from "highlight.js/lib/languages/bash";
import cpp from "highlight.js/lib/languages/cpp";
import css from "highlight.js/lib/languages/css";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import type { ComponentChild } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton, Scroller } from "./bits.tsx";

const lowlight = createLowlight({
  bash,
  cpp,
  css,
  go,
  ini,
  java,
  json,
  python,
  rust,
  sql,
  typescript,
  xml,
  yaml,
});
lowlight.registerAlias({ typescript: ["javascript", "js", "jsx"], cpp: ["c"], bash: ["shell"] });

// Beyond this, colouring would hold up the page.
const MOST_COLOURED = 12_000;

function draw(node: RootContent): ComponentChild {
  if (node.type !== "element") return "value" in node && node.value;
  return <span class={(node.properties.className as string[]).join(" ")}>{node.children.map(draw)}</span>;
}

export function Code({ text, language = "", title }: { text: string; language?: string; title?: string }) {
  const coloured = useMemo(() => {
    const plain = text.length > MOST_COLOURED || !lowlight.registered(language);
    return plain ? text : lowlight.highlight(language, text).children.map(draw);
  }, [text, language]);
  return (
    <div class="code">
      <div class="code-head">
        <span class="clip">{title ?? language}</span>
        <CopyButton text={text} />
      </div>
      <Scroller class="code-body">
        <pre>
          <code>{coloured}</code>
        </pre>
      </Scroller>
    </div>
  );
}
