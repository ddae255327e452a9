"""The real Gemini CLI against a scripted generateContent API on loopback. Used like `scripted_claude`."""

import json
import re
import uuid

from tests.support.claude import Request, say
from tests.support.sandbox import CLIS
from tests.support.scripted import ScriptedApi, locate, strings

_FILLER = "[The previous response was interrupted"
_ROUTE = json.dumps({"complexity_reasoning": "scripted", "complexity_score": 90})


class GeminiRequest(Request):
    @property
    def tools(self):
        return [tool["name"] for group in self.body.get("tools", []) for tool in group.get("functionDeclarations", [])]

    @property
    def text(self):
        return strings([self.body.get("systemInstruction"), self.body["contents"]])

    @property
    def news(self):
        turns = self.body["contents"]
        return strings(turns[max((at + 1 for at, turn in enumerate(turns) if turn["role"] == "model"), default=0) :])


class ScriptedGemini(ScriptedApi):
    """Gemini has no cache writes, so a step's are served as none."""

    def prepare_home(self, home=None, trusted=True):
        folder = self.user_settings(home)
        (folder / "trustedFolders.json").write_text(
            json.dumps({str(self.project.root): "TRUST_FOLDER"} if trusted else {})
        )

    def user_settings(self, home=None, **settings):
        folder = home / ".gemini" if home else self.home
        offline = {
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-3.8-flash"},
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "settings.json").write_text(json.dumps(offline | settings))
        return folder

    def read(self, path, headers, body):
        said = [(turn["role"] == "model", _said(turn)) for turn in body["contents"] if _FILLER not in strings(turn)]
        body |= {"model": re.search("models/([^:]+)", path)[1], "stream": ":streamGenerateContent" in path}
        return GeminiRequest(*(locate(said) if body["stream"] else (None, 0)), "", body)

    def step(self, request):
        return super().step(request) if request.body["stream"] else say(_ROUTE, usage={"input_tokens": 7})

    def render(self, request, step):
        usage = request.usage
        usage["cache_creation_input_tokens"] = 0
        sent, thoughts = usage["input_tokens"] + usage["cache_read_input_tokens"], usage["output_tokens"] // 3
        counts = {
            "promptTokenCount": sent,
            "cachedContentTokenCount": usage["cache_read_input_tokens"],
            "candidatesTokenCount": usage["output_tokens"] - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": sent + usage["output_tokens"],
        }
        calls = step.get("tools", [step] if "tool" in step else [])
        parts = [{"text": step.get("text", "ok")}] if "text" in step or not calls else []
        for call in calls:
            name = "run_shell_command" if call["tool"] == "Bash" else call["tool"]
            parts.append({"functionCall": {"name": name, "args": call["input"]}})
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        answer = json.dumps({"responseId": uuid.uuid4().hex, "usageMetadata": counts, "candidates": [candidate]})
        return ("text/event-stream", f"data: {answer}\n\n") if request.body["stream"] else ("application/json", answer)


def _said(turn):
    return " ".join(part.get("text", "") for part in turn["parts"]) if turn["role"] == "user" else ""


def scripted_gemini(sandbox, project, trusted=True):
    (sandbox.bin / "gemini").symlink_to(CLIS / "@google/gemini-cli/bundle/gemini.js")
    server = ScriptedGemini(sandbox, project, sandbox.home / ".gemini")
    server.prepare_home(trusted=trusted)
    variables = {
        "GEMINI_API_KEY": "test-key",
        "GOOGLE_GEMINI_BASE_URL": server.url,
        "METADATA_SERVER_DETECTION": "none",  # Never look for a cloud's default credentials.
    }
    return server.serving(sandbox, variables)
