import type { ComponentChildren } from "preact";

/** A link from a model or a tool. Unless it leads to a web page or an e-mail address, it is only text. */
export function Link({
  to,
  children,
  class: name,
}: {
  to?: string | null;
  class?: string;
  children: ComponentChildren;
}) {
  if (!to || !/^(https?:\/\/|mailto:)/i.test(to)) return <span class={name}>{children}</span>;
  return (
    <a class={name} href={to} title={to} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}
