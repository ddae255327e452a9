"""The real OpenCode against a scripted chat completions API on loopback. Used like `scripted_claude`."""

import json
import uuid

from tests.support.claude import Request
from tests.support.sandbox import CLIS
from tests.support.scripted import ScriptedApi, locate, strings

MODEL = "scripted/gpt-6-sol"


class OpencodeRequest(Request):
    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def text(self):
        return strings(self.body["messages"])

    @property
    def news(self):
        turns = self.body["messages"]
        start = max((at + 1 for at, turn in enumerate(turns) if turn["role"] == "assistant"), default=0)
        return strings(turns[start:])


class ScriptedOpencode(ScriptedApi):
    """It is also OpenCode's proxy, which refuses everything: `elsewhere` lists what was meant for any other host."""

    def prepare_home(self, home=None):
        self.user_settings(home)

    def user_settings(self, home=None, **settings):
        folder = home / "opencode" if home else self.home
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "opencode.json").write_text(json.dumps({"model": MODEL, "provider": self.providers()} | settings))

    def providers(self, **options):
        model = {"limit": {"context": 100_000, "output": 8000}, "modalities": {"input": ["text", "image"]}}
        scripted = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "{env:SCRIPTED_API_KEY}"} | options,
            "models": {"gpt-6-sol": model, "local": model},
        }
        return {"scripted": scripted}

    def read(self, path, headers, body):
        turns = body["messages"]
        said = [(turn["role"] == "assistant", strings(turn) if turn["role"] == "user" else "") for turn in turns]
        body["key"] = headers.get("authorization", "").removeprefix("Bearer ")
        return OpencodeRequest(*(locate(said) if body.get("tools") else (None, 0)), "", body)

    def render(self, request, step):
        usage = request.usage
        read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        counts = {
            "prompt_tokens": usage["input_tokens"] + read + written,
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            "completion_tokens": usage["output_tokens"],
            "completion_tokens_details": {"reasoning_tokens": usage["output_tokens"] // 3},
        }
        calls = [
            {"index": index, "id": uuid.uuid4().hex, "type": "function", "function": _function(call)}
            for index, call in enumerate(step.get("tools", [step] if "tool" in step else []))
        ]
        deltas = [{"content": step.get("text", "ok")}] * ("text" in step or not calls)
        choices = [{"delta": delta} for delta in (*deltas, *[{"tool_calls": calls}] * bool(calls))]
        choices.append({"delta": {}, "finish_reason": "tool_calls" if calls else "stop"})
        chunks = [*({"choices": [choice]} for choice in choices), {"choices": [], "usage": counts}]
        return "text/event-stream", "".join(f"data: {line}\n\n" for line in (*map(json.dumps, chunks), "[DONE]"))


def _function(call):
    return {"name": "bash" if call["tool"] == "Bash" else call["tool"], "arguments": json.dumps(call["input"])}


def scripted_opencode(sandbox, project):
    # Where npm installs several builds, the one with the shortest name is the ordinary one.
    (sandbox.bin / "opencode").symlink_to(min(CLIS.glob("opencode-*/bin/opencode"), key=lambda path: len(str(path))))
    server = ScriptedOpencode(sandbox, project, sandbox.home / ".config/opencode")
    server.prepare_home()
    variables = {"SCRIPTED_API_KEY": "test-key", "HTTPS_PROXY": server.url, "NO_PROXY": "127.0.0.1,localhost"}
    return server.serving(sandbox, variables)
