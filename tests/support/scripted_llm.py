"""A scripted OpenAI-compatible chat server on 127.0.0.1 (standard library only).

A script maps a phrase to a list of steps. The first phrase found in the latest
user message selects the list, and the number of assistant messages since that
user message selects the step, so the server keeps no conversation state.
A step is either the reply text or {"tool": NAME, "args": {...}}. Where Hermes has
renamed that tool or keeps it behind `tool_call`, the server calls it that way.

    with ScriptedLLM({"hello": [call("terminal", command="true"), "Done."]}) as llm:
        (home / "config.yaml").write_text(hermes_config(llm.base_url))
        ...                      # hermes chat -Q -q hello
        llm.tool_results()       # what the model was shown

    python -m tests.support.scripted_llm script.json --port 8099
"""

from __future__ import annotations

import argparse
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODEL = "scripted"
CONTEXT_LENGTH = 128_000

Step = str | dict


def call(tool: str, **args: object) -> dict:
    """A step in which the model calls one tool."""
    return {"tool": tool, "args": args}


def hermes_config(base_url: str) -> str:
    """config.yaml text that points Hermes at the server and turns off its downloads."""
    return f"""\
model:
  provider: custom
  default: {MODEL}
  base_url: {base_url}
  api_key: dummy-llm-key
  context_length: {CONTEXT_LENGTH}
model_catalog:
  enabled: false
security:
  tirith_enabled: false
  allow_lazy_installs: false
curator:
  enabled: false
memory:
  nudge_interval: 0
skills:
  creation_nudge_interval: 0
auxiliary:
  title_generation:
    enabled: false
"""


class ScriptedLLM(ThreadingHTTPServer):
    """Serves in a background thread while used as a context manager."""

    def __init__(self, script: dict[str, list[Step]], port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script
        self.requests: list[dict] = []
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self) -> ScriptedLLM:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc: object) -> None:
        self.shutdown()
        self.server_close()

    def tool_results(self) -> list[str]:
        """The tool results in the latest agent request, oldest first."""
        for request in reversed(self.requests):
            if request.get("tools"):
                return [m["content"] for m in request["messages"] if m["role"] == "tool"]
        return []

    def next_step(self, request: dict) -> Step:
        messages = request["messages"]
        users = [i for i, m in enumerate(messages) if m["role"] == "user"]
        if not users or not request.get("tools"):  # side requests: titles, summaries
            return "OK"
        prompt = str(messages[users[-1]]["content"])
        taken = sum(m["role"] == "assistant" for m in messages[users[-1] :])
        for phrase, steps in self.script.items():
            if phrase in prompt:
                return _as_offered(steps[taken], request) if taken < len(steps) else "Done."
        return "OK"


def _as_offered(step: Step, request: dict) -> Step:
    offered = {tool["function"]["name"] for tool in request["tools"]}
    if isinstance(step, str) or step["tool"] in offered:
        return step
    renamed = f"{step['tool']}_manage"
    name = renamed if renamed in json.dumps(request["tools"]) else step["tool"]
    if name in offered or "tool_call" not in offered:
        return call(name, **step["args"])
    return call("tool_call", calls=[{"name": name, "arguments": step["args"]}])


def _assistant_message(step: Step) -> tuple[dict, str]:
    if isinstance(step, str):
        return {"role": "assistant", "content": step}, "stop"
    tool_call = {
        "index": 0,
        "id": f"call_{uuid.uuid4().hex[:12]}",
        "type": "function",
        "function": {"name": step["tool"], "arguments": json.dumps(step["args"])},
    }
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}, "tool_calls"


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedLLM

    def do_GET(self) -> None:
        if self.path != "/v1/models":
            self._send("{}", status=404)
            return
        model = {"id": MODEL, "object": "model", "context_length": CONTEXT_LENGTH}
        self._send(json.dumps({"object": "list", "data": [model]}))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/chat/completions":
            self._send("{}", status=404)
            return
        request = json.loads(body)
        self.server.requests.append(request)
        message, finish = _assistant_message(self.server.next_step(request))
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        reply = {"id": "chatcmpl-scripted", "created": 0, "model": MODEL, "usage": usage}
        choice = {"index": 0, "finish_reason": finish}
        if request.get("stream"):
            reply |= {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
            self._send(f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            reply |= {"object": "chat.completion", "choices": [choice | {"message": message}]}
            self._send(json.dumps(reply))

    def _send(self, text: str, content_type: str = "application/json", status: int = 200) -> None:
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve scripted chat completions on 127.0.0.1.")
    parser.add_argument("script", type=Path, help="JSON file: {phrase: [step, ...]}")
    parser.add_argument("--port", type=int, default=0)
    args = parser.parse_args()
    server = ScriptedLLM(json.loads(args.script.read_text(encoding="utf-8")), args.port)
    print(server.base_url, flush=True)
    try:
        server.serve_forever()
    except KeyboardInterrupt:
        server.server_close()


if __name__ == "__main__":
    main()
