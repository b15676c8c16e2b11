"""An OpenAI-compatible server on loopback that knows the demo data, keeps its own accounts, and fails on demand."""

import json
import re
import threading
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cbmbench_datasets

DEMO = Path(cbmbench_datasets.__file__).parent / "demo"
TOPICS = {
    "billing": ["charges", "invoices", "refunds", "payments", "prices", "fees"],
    "delivery": ["parcels", "couriers", "tracking", "shipments", "packages", "drivers"],
    "account": ["passwords", "logins", "profiles", "usernames", "verification", "registration"],
}
LABELS = {
    row["text"]: row["label"]
    for split in ("train", "test")
    for row in map(json.loads, (DEMO / f"{split}.jsonl").read_text().splitlines())
}


def topic_of(text):
    return LABELS.get(text) or next((label for label, words in TOPICS.items() if any(w in text for w in words)), None)


def sentence(label, seed):
    words = TOPICS.get(label, [label])
    return f"Trouble with {words[seed % len(words)]} and {words[seed // 7 % len(words)]}, kind {seed % 997}."


def asked_text(prompt):
    return prompt.rpartition("Text: ")[2].partition('"\n\nWhich class')[0].removeprefix('"').removesuffix("\nClass:")


def shows(text, concept):
    if word := re.fullmatch(r"The text uses the word (\w+)\.", concept):
        return word[1] in re.findall(r"\w+", text.lower())
    if name := re.fullmatch(r'The category of the text is "(.+)"\.', concept):
        return topic_of(text) == name[1]
    return topic_of(text) == topic_of(concept)


def common_words(listed):
    lines = [dict.fromkeys(re.findall(r"[a-z]{4,}", line.lower())) for line in re.findall(r"^- (.*)", listed, re.M)]
    return [word for word, _ in Counter(word for line in lines for word in line).most_common()] + ["none"] * 3


def sensible_answer(prompt):
    """Depends on the prompt alone, so that a resumed run can be compared with an unbroken one."""
    prompt, _, schema = prompt.partition("\n\nReply with JSON alone, valid under this schema: ")
    seed = zlib.crc32(prompt.encode())
    if not schema:
        classes = re.split(", | or ", "".join(re.findall(r"(?:text best:|The classes are) (.*)[.?] Answer", prompt)))
        topic = topic_of(asked_text(prompt))
        return topic if topic in classes else classes[seed % len(classes)] or "Fine."
    properties = json.loads(schema)["properties"]
    if "T1" in properties:
        texts = {name: json.loads(text) for name, text in re.findall(r'^(T\d+): (".*")$', prompt, re.M)}
        concepts = re.findall(r"^\d+\. (.*)$", prompt.partition("Concepts:\n")[2], re.M)
        return json.dumps({name: [int(shows(t, c)) for c in concepts] for name, t in texts.items()})
    if "statements" in properties:
        return json.dumps({"statements": [f"The text uses the word {word}." for word in common_words(prompt)[:3]]})
    if "statement" in properties:
        return json.dumps({"statement": f"The text uses the word {common_words(prompt.partition('group A')[2])[0]}."})
    if "name" in properties:
        return json.dumps({"name": prompt.partition(",")[0].partition("\n")[0]})
    if "topics" in properties:
        word = TOPICS.get(topic_of(asked_text(prompt)), ["other"] * 2)[seed % 2]
        return json.dumps({"topics": [f"{word} {kind}" for kind in (seed % 7, 7 + seed % 5)]})
    named = re.search(r'(?:that most|found in|that many|marks the class) "(.+?)"', prompt)
    label = named[1] if named else topic_of(prompt)
    ((field, array),) = properties.items()
    sentences = [sentence(label, seed + 8 * number) for number in range(array["minItems"])]
    if field == "descriptions":
        return json.dumps({field: sentences})
    return json.dumps({field: [{"name": f"Kind {text.split()[-1]}", "description": text} for text in sentences]})


def text_of(turn):
    return turn["content"] if isinstance(turn["content"], str) else "".join(part["text"] for part in turn["content"])


class ScriptedServer(ThreadingHTTPServer):
    """`fault(number, body)` gives None, a fault's name, or (status, error object, headers)."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = sensible_answer
        self.fault = lambda number, body: None
        self.shape = lambda reply, body: None  # edits a reply in place
        self.usage = lambda prompt, text: {
            "prompt_tokens": len(prompt) // 4 + 1,
            "completion_tokens": len(text) // 4 + 1,
        }
        self.latency = 0
        self.gather = 0  # some answers wait until so many requests are in flight
        self.requests, self.headers_seen, self.reported = [], [], []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for body in self.requests]

    def tokens_reported(self):
        return tuple(sum(usage[name] for usage in self.reported) for name in ("prompt_tokens", "completion_tokens"))

    def billed(self):
        """Dollars at $1 a million tokens read, and $2 a million written or thought."""
        prompts = self.tokens_reported()[0]
        total = sum(use.get("total_tokens") or use["prompt_tokens"] + use["completion_tokens"] for use in self.reported)
        return (prompts + 2 * (total - prompts)) / 1e6

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            server.headers_seen.append(self.headers)
            fault = server.fault(len(server.requests), body)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        deadline = time.monotonic() + 10
        # The client admits more requests as answers arrive, so the very first must not wait.
        while (
            len(server.reported) >= server.gather // 2
            and server.most_in_flight < server.gather
            and time.monotonic() < deadline
        ):
            time.sleep(0.01)
        time.sleep(server.latency)
        with server.lock:
            server.in_flight -= 1
        if isinstance(fault, tuple):
            self._send(fault[0], json.dumps({"error": fault[1]}), *fault[2:])
        elif fault in _BROKEN_REPLIES:
            self._send(*_BROKEN_REPLIES[fault])
        elif fault in ("drop", "hang", "drip", "half"):
            self._break_off(fault)
        else:
            self._send(200, json.dumps(self._completion(body, fault)))

    def _completion(self, body, fault):
        turns = [turn | {"content": text_of(turn)} for turn in body["messages"]]
        *earlier, last = turns
        system = "".join(
            turn["content"].partition("\n")[0] + "\n" for turn in earlier[:1] if "The classes are" in turn["content"]
        )
        text = self.server.answer(system + last["content"])
        text = {"empty": " ", "null": None, "cut off": text[:2], "invalid": "{oops", "refusal": None}.get(fault, text)
        message = {"role": "assistant", "content": text, "refusal": "I cannot help." if fault == "refusal" else None}
        choice = {"index": 0, "message": message, "finish_reason": "length" if fault == "cut off" else "stop"}
        reply = {
            "id": self.server.url,
            "object": "chat.completion",
            "model": f"{body['model']}-2026",
            "choices": [choice],
        }
        if fault != "no usage":
            reply["usage"] = self.server.usage("\n".join(turn["content"] for turn in turns), text or "")
            self.server.shape(reply, body)
            self.server.reported.append(reply["usage"])
        return reply

    def _break_off(self, fault):
        self.close_connection = True
        if fault in ("drip", "half"):
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"\n")
        for _ in range(600 if fault in ("drip", "hang") else 0):
            time.sleep(0.05)
            self.wfile.write(b"\n" if fault == "drip" else b"")

    def _send(self, status, text, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


_BROKEN_REPLIES = {
    "429": (429, '{"error": {"message": "Slow down", "code": "rate_limit_exceeded"}}', {"Retry-After": "0"}),
    "500": (500, '{"error": {"message": "Oops"}}'),
    "503": (503, "<html>Unavailable</html>"),
    "proxy": (403, "<html>Access denied</html>", {"Content-Type": "text/html"}),
    "blank": (200, "\n\n"),
    "html": (200, "<html>Sign in to this network</html>", {"Content-Type": "text/html"}),
    "error object": (200, '{"error": {"message": "Upstream failed"}}'),
}
