import { client } from "../api.ts";
import { useAction } from "../hooks.ts";
import { t } from "../text.ts";
import { Alert, Logo, Preferences } from "../ui/bits.tsx";

interface Props {
  why: string;
  onSignedIn(): Promise<void>;
  onPreference(): void;
}

export function SignIn({ why, onSignedIn, onPreference }: Props) {
  const { busy, error, run } = useAction();

  async function signIn(token: string) {
    const wrong = new Error(t("That key or token is not valid."));
    // No header could carry it.
    if (!/^[ -~]+$/.test(token)) throw wrong;
    const headers = { authorization: `Bearer ${token}` };
    await client.request("/v1/sign-in", { method: "POST", headers, retry: false }).catch((error) => {
      throw error.status === 401 ? wrong : error;
    });
    await onSignedIn();
  }

  return (
    <main class="centred">
      <form
        class="sign-in"
        onSubmit={(event) => {
          event.preventDefault();
          const token = String(new FormData(event.currentTarget).get("token")).trim();
          run(() => signIn(token));
        }}
      >
        <Logo />
        <h1>{t("Sign in to Runwire")}</h1>
        <p class="hint">
          {t("Open the link that the server printed when it started, or enter a key or token.")}
        </p>
        <label>
          {t("API key or token")}
          <input name="token" type="password" autocomplete="current-password" required />
        </label>
        <Alert text={error || why} />
        <button type="submit" class="button primary" disabled={busy}>
          {t("Sign in")}
        </button>
        <p class="hint">{t("A generated key is in {}", ".runwire/api-key")}</p>
      </form>
      <div>
        <Preferences onChange={onPreference} />
      </div>
    </main>
  );
}
