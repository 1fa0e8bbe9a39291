// Who is signed in, and so whether to show the console or the form.
import type { AgentInfo, Identity, RunwireError } from "@runwire/client";
import { useEffect, useState } from "preact/hooks";
import { client } from "./api.ts";
import { useRedraw } from "./hooks.ts";
import { SignIn } from "./pages/SignIn.tsx";
import { Shell } from "./Shell.tsx";
import { explain, t } from "./text.ts";
import { Spinner } from "./ui/bits.tsx";

type Standing = { me: Identity; agents: AgentInfo[] } | { why: string };

/** Spend the code of a start-up link, having first taken it out of the address bar and the history. */
async function spendCode(): Promise<string> {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return "";
  history.replaceState(null, "", location.pathname);
  return client.request("/v1/sign-in", { body: { code } }).then(
    () => "",
    (error: RunwireError) =>
      error.status === 401 ? t("That link has been used, or has expired.") : explain(error),
  );
}

async function findStanding(): Promise<Standing> {
  const why = await spendCode();
  try {
    return { me: await client.me(), agents: await client.agents() };
  } catch (error) {
    return { why: (error as RunwireError).status === 401 ? why : explain(error) };
  }
}

export function App() {
  const [standing, setStanding] = useState<Standing | null>(null);
  const redraw = useRedraw();
  const check = () => findStanding().then(setStanding);

  useEffect(() => {
    check();
    // A link pasted into an open tab loads no page.
    addEventListener("hashchange", () => location.hash.startsWith("#code=") && check());
  }, []);

  if (!standing) {
    return (
      <main class="centred" aria-label={t("Loading")}>
        <Spinner />
      </main>
    );
  }
  // Drawn anew for another language, since finished messages are otherwise never drawn again.
  const key = document.documentElement.lang;
  if ("why" in standing) return <SignIn why={standing.why} onSignedIn={check} onPreference={redraw} />;
  return <Shell key={key + standing.me.userId} {...standing} onSignedOut={check} onPreference={redraw} />;
}
