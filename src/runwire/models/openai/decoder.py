"""From the bytes of a response to a reply. Every token of every run passes through `Decoder.feed`."""

import json
from typing import Any

import msgspec

from runwire.models import failures
from runwire.models.base import ModelError
from runwire.models.draft import Draft
from runwire.models.openai.calls import Calls
from runwire.models.openai.chunks import Chunk, Delta, Part
from runwire.models.think_tags import ThinkTags
from runwire.protocol.events import Usage
from runwire.protocol.messages import Message, Reply
from runwire.protocol.text import mend, mend_all

# Bytes of one line, or of a response that is not a stream.
MAX_LINE = 8 << 20

_decode = msgspec.json.Decoder(Chunk).decode
_SSE_FIELDS = (b":", b"event:", b"id:", b"retry:")


class Decoder:
    def __init__(
        self, model: str, draft: Draft, starts_in_thinking: bool | None, guard: bool = False
    ) -> None:
        self.finish_reason = ""
        # Whether `[DONE]` has come.
        self.done = False
        self._model = model
        self._draft = draft
        self._tags = ThinkTags(draft, starts_in_thinking, guard)
        self._calls = Calls()
        self._usage = Usage()
        self._unfinished_line = b""
        # Lines that are not part of an event stream. The content type is not to be trusted on that.
        self._stray = bytearray()
        # What this read has brought so far. Only one of them holds anything at a time.
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._thinking_field = ""
        self._details: list[dict[str, Any]] = []
        self._extra_content: Any = None

    def feed(self, data: bytes) -> None:
        lines = (self._unfinished_line + data).splitlines()
        self._unfinished_line = b"" if data.endswith((b"\n", b"\r")) else lines.pop()
        if len(self._unfinished_line) + len(self._stray) > MAX_LINE:
            raise self._bad_reply(f"a line of over {MAX_LINE >> 20} MiB")

        for line in lines:
            if not line:
                continue
            if line[:5] != b"data:":
                self._take_other(line)
                continue
            try:
                chunk = _decode(line[5:])
            except (ValueError, RecursionError):
                payload = line[5:].strip()
                if payload == b"[DONE]":
                    self.done = True
                    break
                chunk = self._decode_leniently(payload or b"{}")
            self._take(chunk)
        self._pass_on()

    def end_of_body(self) -> None:
        try:
            self.feed(b"\n")
        except ModelError as error:
            # The last line may only lack its newline. If it is half a line, `reply` reports the break.
            if error.code != "model_bad_reply":
                raise
        if self._stray and not (self.done or self.finish_reason or self._draft.size):
            completion = self._decode_leniently(bytes(self._stray))
            if not completion.choices and not completion.error:
                raise self._bad_reply("JSON that is not a chat completion; check its address")
            self._take(completion)
            self._pass_on()
            self.done = True

    def reply(self, origin: str) -> Reply:
        if not (self.done or self.finish_reason):
            raise failures.cut_off(self._model)
        self._tags.finish(cut_short=self.finish_reason in ("length", "content_filter"))
        text, thinking = self._draft.finish()
        reason = mend(self.finish_reason) or "stop"
        calls = self._calls.finish(cut_short=reason in ("length", "content_filter"))
        extra = self._extra()
        if extra or any(call.extra for call in calls):
            extra["origin"] = origin
        return Reply(
            message=Message("assistant", text, thinking=thinking, calls=calls, extra=extra or None),
            finish_reason="tool_calls" if calls and reason == "stop" else reason,
            usage=self._usage,
            model=self._model,
            first_token_ms=self._draft.first_token_ms,
        )

    def _take(self, chunk: Chunk) -> None:
        if chunk.error:
            raise failures.reported(self._model, chunk.error)
        if chunk.usage:
            self._usage = Usage(chunk.usage.prompt_tokens or 0, chunk.usage.completion_tokens or 0)
        if not chunk.choices:
            return
        choice = chunk.choices[0]
        if delta := choice.delta or choice.message:
            if thinking := delta.reasoning_content or delta.reasoning:
                self._thinking_field = "reasoning_content" if delta.reasoning_content else "reasoning"
                self._add_thinking(thinking)
            if content := delta.content or delta.refusal:
                if isinstance(content, str):
                    self._text.append(content)
                else:
                    self._take_parts(content)
            if delta.tool_calls or delta.reasoning_details or delta.extra_content:
                self._take_unshown(delta)
        if choice.finish_reason:
            if choice.finish_reason in ("error", "aborted", "insufficient_system_resource"):
                raise failures.reported(self._model, f"it ended with the reason {choice.finish_reason}")
            self.finish_reason = choice.finish_reason

    def _add_thinking(self, thinking: str) -> None:
        if self._text:
            self._pass_on()
        self._thinking.append(thinking)

    def _pass_on(self) -> None:
        if self._thinking:
            thinking = "".join(self._thinking)
            self._thinking.clear()
            self._draft.count(len(thinking))
            self._tags.thinking_comes_apart()
            self._draft.thinking(thinking)
        if self._text:
            text = "".join(self._text)
            self._text.clear()
            self._draft.count(len(text))
            self._tags.feed(text)

    def _take_parts(self, parts: list[Part]) -> None:
        for part in parts:
            if inner := part.thinking:
                self._add_thinking(inner if isinstance(inner, str) else "".join(p.text for p in inner))
            if part.text:
                self._text.append(part.text)

    def _take_unshown(self, delta: Delta) -> None:
        for call in delta.tool_calls or ():
            self._draft.count(self._calls.add(call))
        for detail in delta.reasoning_details or ():
            self._draft.count(sum(len(str(value)) for value in detail.values()) // 4 + 1)
            _merge_detail(self._details, detail)
        self._extra_content = delta.extra_content or self._extra_content

    def _take_other(self, line: bytes) -> None:
        if line.startswith(b"\xef\xbb\xbfdata:"):
            self._take(self._decode_leniently(line[8:]))
        elif line.startswith(b"error:"):
            raise failures.reported(self._model, self._decode_leniently(b'{"error":%b}' % line[6:]).error)
        elif not line.startswith(_SSE_FIELDS):
            self._stray += line

    def _decode_leniently(self, payload: bytes) -> Chunk:
        """msgspec refuses half a surrogate pair and broken UTF-8, and models send both."""
        try:
            return msgspec.convert(json.loads(payload.decode("utf-8-sig", "replace")), Chunk, strict=False)
        except (ValueError, RecursionError):
            if payload.lstrip().startswith(b"<"):
                raise self._bad_reply("a web page, not a reply; check its address") from None
            raise self._bad_reply("something that is not a chat completion") from None

    def _extra(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self._details:
            # A signature names the call that it belongs to.
            ids = self._calls.our_ids()
            fields["reasoning_details"] = [
                {**detail, "id": ids[detail["id"]]} if str(detail.get("id")) in ids else detail
                for detail in self._details
            ]
        if self._extra_content:
            fields["extra_content"] = self._extra_content
        extra = {"fields": mend_all(fields)} if fields else {}
        if self._thinking_field and not self._details:
            extra["thinkingField"] = self._thinking_field
        return extra

    def _bad_reply(self, what: str) -> ModelError:
        return ModelError(f"{self._model} sent {what}.", code="model_bad_reply")


def _merge_detail(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """A block of thinking streams in pieces, but its signature holds only for the whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(piece.get("type")))
    last = details[-1] if details else {}
    if key and all(last.get(same) == piece.get(same) for same in ("type", "index")):
        joined = f"{last.get(key) or ''}{piece.get(key) or ''}"
        last.update({name: value for name, value in piece.items() if value}, **{key: joined})
    else:
        details.append(piece)
