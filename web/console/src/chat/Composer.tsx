import type { Draft, Session } from "@runwire/client";
import { ArrowUp, Paperclip, Square, X } from "lucide-preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { t } from "../text.ts";
import { IconButton } from "../ui/bits.tsx";
import { LocalFile } from "./Files.tsx";

/** The run goes on while the user looks at another chat. A failure shows in the session's outbox. */
export function send(session: Session, text: string, draft: Draft): void {
  session.send(text, { onDisconnect: "continue", ...draft }).catch(() => {});
}

// What was typed in each chat and not sent.
const drafts = new Map<string, { text: string; files: File[] }>();
const EMPTY = { text: "", files: [] };
const hasKeyboard = matchMedia("(hover: hover)");

interface Props {
  draftKey: string;
  placeholder: string;
  onSend(text: string, files: File[]): void;
  onStop?(): void;
}

export function Composer({ draftKey, placeholder, onSend, onStop }: Props) {
  const [draft, setDraft] = useState(drafts.get(draftKey) ?? EMPTY);
  const { text, files } = draft;
  const input = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const attach = (more: File[]) => setDraft((old) => ({ ...old, files: [...old.files, ...more] }));
  const dragging = useDrop(attach);
  const ready = text.trim() !== "" || files.length > 0;
  drafts.set(draftKey, draft);

  useLayoutEffect(() => {
    if (hasKeyboard.matches) input.current?.focus();
  }, []);
  useLayoutEffect(() => {
    const box = input.current as HTMLElement;
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
  }, [text]);

  function submit(event: Event) {
    event.preventDefault();
    if (!ready) return;
    drafts.delete(draftKey);
    setDraft(EMPTY);
    onSend(text, files);
  }

  function onKeyDown(event: KeyboardEvent) {
    // Safari ends the composition before this event, and only its key code tells.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Enter" && !event.shiftKey) submit(event);
  }

  function onPaste(event: ClipboardEvent) {
    const data = event.clipboardData;
    // A spreadsheet offers its cells as a picture too.
    if (!data?.files.length || (data.types.includes("text/html") && data.getData("text/plain"))) return;
    event.preventDefault();
    attach([...data.files]);
  }

  return (
    <form class="composer" data-dragging={dragging} onSubmit={submit}>
      {files.length > 0 && (
        <ul class="files">
          {files.map((file, index) => (
            <li key={index}>
              <LocalFile file={file} />
              <IconButton
                icon={X}
                label={t("Remove {}", file.name)}
                onClick={() => setDraft({ text, files: files.filter((_, i) => i !== index) })}
              />
            </li>
          ))}
        </ul>
      )}
      <textarea
        ref={input}
        rows={1}
        value={text}
        aria-label={t("Message")}
        placeholder={dragging ? t("Drop to attach") : placeholder}
        enterkeyhint="send"
        onInput={(event) => setDraft({ files, text: event.currentTarget.value })}
        {...{ onKeyDown, onPaste }}
      />
      <div class="composer-bar">
        <IconButton icon={Paperclip} label={t("Attach files")} onClick={() => picker.current?.click()} />
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            attach([...(currentTarget.files ?? [])]);
            currentTarget.value = "";
          }}
        />
        {onStop && <IconButton icon={Square} label={t("Stop")} class="round stop" onClick={onStop} />}
        {(ready || !onStop) && (
          <IconButton icon={ArrowUp} label={t("Send")} class="round" type="submit" disabled={!ready} />
        )}
      </div>
    </form>
  );
}

/** Takes files dropped anywhere on the page, and says whether some are being held over it. */
function useDrop(onFiles: (files: File[]) => void): boolean {
  const [dragging, setDragging] = useState(false);
  useEffect(() => {
    const over = new AbortController();
    function listener(event: DragEvent) {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(event.type === "dragover");
      if (event.type === "drop") onFiles([...event.dataTransfer.files]);
    }
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, listener, { signal: over.signal });
    }
    return () => over.abort();
  }, []);
  return dragging;
}
