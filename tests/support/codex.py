"""The real Codex CLI against a scripted Responses API on loopback. Used like `scripted_claude`."""

import json
import uuid

import tomli_w

from tests.support.claude import Request
from tests.support.sandbox import CLIS
from tests.support.scripted import ScriptedApi, locate, strings


def _from_model(item):
    return item.get("role") == "assistant" or item.get("type") in ("custom_tool_call", "function_call")


def code(source, **step):
    """A call of the tool through which current models reach all the others."""
    return {"tool": "exec", "input": source, **step}


class CodexRequest(Request):
    @property
    def text(self):
        return strings([self.body.get("instructions"), self.body.get("tools"), self.body["input"]])

    @property
    def news(self):
        items = self.body["input"]
        return strings(items[max((at + 1 for at, item in enumerate(items) if _from_model(item)), default=0) :])


class ScriptedCodex(ScriptedApi):
    def prepare_home(self, home=None, trusted=True):
        self.trusted = trusted
        self.user_settings(home)

    def user_settings(self, home=None, **settings):
        provider = {"name": "scripted", "base_url": f"{self.url}/v1", "env_key": "SCRIPTED_KEY"}
        offline = {
            "model_provider": "scripted",
            "model_providers": {"scripted": provider | {"request_max_retries": 0, "stream_max_retries": 0}},
            "tui": {"screen_reader_detection_done": True},  # Noted by Codex when a person first runs it.
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "otel": {"exporter": "none", "metrics_exporter": "none", "trace_exporter": "none"},
            "projects": {str(self.project.root): {"trust_level": "trusted"}} if self.trusted else {},
        }
        (home or self.home).mkdir(parents=True, exist_ok=True)
        ((home or self.home) / "config.toml").write_text(tomli_w.dumps(offline | settings))

    def read(self, path, headers, body):
        said = [
            (_from_model(item), strings(item.get("content")) if item.get("role") != "assistant" else "")
            for item in body["input"]
        ]
        about = json.loads(headers.get("x-codex-turn-metadata", "{}"))
        name, turn = (None, 0) if about.get("thread_source") == "thread_title" else locate(said)
        return CodexRequest(name, turn, about.get("thread_id", ""), body)

    def render(self, request, step):
        usage, response = request.usage, {"id": f"resp_{uuid.uuid4().hex}"}
        read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        sent = usage["input_tokens"] + read + written
        counts = {
            "input_tokens": sent,
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            "output_tokens": usage["output_tokens"],
            "output_tokens_details": {"reasoning_tokens": usage["output_tokens"] // 3},
            "total_tokens": sent + usage["output_tokens"],
        }
        events = [
            {"type": "response.created", "response": response},
            *({"type": "response.output_item.done", "item": item} for item in _items(step)),
            {"type": "response.completed", "response": response | {"usage": counts}},
        ]
        return "text/event-stream", "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events)


def _items(step):
    calls = step.get("tools", [step] if "tool" in step else [])
    if "text" in step or not calls:
        content = [{"type": "output_text", "text": step.get("text", "ok")}]
        yield {"type": "message", "role": "assistant", "id": f"msg_{uuid.uuid4().hex}", "content": content}
    for call in calls:
        if call["tool"] == "Bash":
            arguments = {("cmd" if key == "command" else key): value for key, value in call["input"].items()}
            call = code(f"text(await tools.exec_command({json.dumps(arguments)}))")
        namespace, _, name = call["tool"].rpartition(".")
        item = {"call_id": f"call_{uuid.uuid4().hex}", "name": name} | ({"namespace": namespace} if namespace else {})
        if name == "exec":
            yield item | {"type": "custom_tool_call", "input": call["input"]}
        else:
            yield item | {"type": "function_call", "arguments": json.dumps(call["input"])}


def scripted_codex(sandbox, project, trusted=True):
    (sandbox.bin / "codex").symlink_to(CLIS / "@openai/codex/bin/codex.js")
    server = ScriptedCodex(sandbox, project, sandbox.home / ".codex")
    server.prepare_home(trusted=trusted)
    return server.serving(sandbox, {"SCRIPTED_KEY": "test-key"})
