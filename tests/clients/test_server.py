"""The server's limits and its life: bad requests, clients that leave or stall, and signals."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

import soak
from serving import PROGRAM, ROOT, Server, events, eventually

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
ENDLESS = {"prompt": "z", "max_tokens": 99_000, "temperature": 0}
TOOL = {"type": "function", "function": {"name": "f"}}


def schema(given):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": given}}}


@pytest.mark.parametrize(
    ("path", "given", "parameter", "cause"),
    [
        (COMPLETIONS, {"prompt": None}, "prompt", "missing"),
        (COMPLETIONS, {"prompt": []}, "prompt", "no ids"),
        (COMPLETIONS, {"prompt": [1, "a"]}, "prompt", "array of ids"),
        (COMPLETIONS, {"prompt": [9999]}, "prompt", "from 0 to"),
        (COMPLETIONS, {"prompt": "z" * 1_000_000}, "prompt", "context"),
        (COMPLETIONS, {"prompt": ["a"] * 65, "n": 2}, "prompt", "limit is 128"),
        (COMPLETIONS, {"n": 129}, "n", "1 to 128"),
        (COMPLETIONS, {"n": 1.5}, "n", "whole"),
        (COMPLETIONS, {"max_tokens": 2**64}, "max_tokens", "whole"),
        (COMPLETIONS, {"temperature": "1"}, "temperature", "number"),
        (COMPLETIONS, {"temperature": 2.5}, "temperature", "from 0 to 2"),
        (COMPLETIONS, {"presence_penalty": -3}, "presence_penalty", "from -2 to 2"),
        (COMPLETIONS, {"top_k": -2}, "top_k", "from -1 to"),
        (COMPLETIONS, {"top_p": 1.5, "min_p": 0.5}, "top_p", "from 0 to 1"),
        (COMPLETIONS, {"top_p": 0.5, "min_p": 1.5}, "min_p", "from 0 (off) to 1"),
        (COMPLETIONS, {"min_p": "0"}, "min_p", "must be a number"),
        (COMPLETIONS, {"stream": 1}, "stream", "true or false"),
        (COMPLETIONS, {"stop": [""]}, "stop", "1 to 1024"),
        (COMPLETIONS, {"stop": ["a"] * 17}, "stop", "16"),
        (COMPLETIONS, {"logit_bias": {"-1": 1}}, "logit_bias", "ids"),
        (COMPLETIONS, {"logprobs": 20, "max_tokens": 90_000}, "logprobs", "limit"),
        (COMPLETIONS, {"best_of": 2}, "best_of", "implemented only"),
        (COMPLETIONS, {"suffix": "end"}, "suffix", "implemented only"),
        (COMPLETIONS, {"mirostat": 2}, "mirostat", "not implemented"),
        (CHAT, {"reasoning_effort": "low"}, "reasoning_effort", "not implemented"),
        (CHAT, {"messages": []}, "messages", "no messages"),
        (CHAT, {"messages": [{"role": "king", "content": ""}]}, "messages[0].role", "user"),
        (
            CHAT,
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages[0].content[0].type",
            "text",
        ),
        (CHAT, {"chat_template_kwargs": {"tools": []}}, "chat_template_kwargs.tools", "own"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs", "logprobs"),
        (CHAT, {"tool_choice": "required"}, "tool_choice", "does not have"),
        (
            CHAT,
            {"tools": [{"function": {"name": "f", "strict": True}}]},
            "tools[0].function.strict",
            "required",
        ),
        (CHAT, {"tools": [TOOL]} | schema({}), "response_format", "without tools"),
        (CHAT, schema({"not": {}}), "response_format", "not"),
        (CHAT, schema({"title": "x" * 70_000}), "response_format", "65536"),
    ],
)
def test_a_wrong_parameter_is_a_400_that_names_it(scripted_server, path, given, parameter, cause):
    status, text = scripted_server.ask(path, (HELLO if path == CHAT else {"prompt": "a"}) | given)
    error = json.loads(text)["error"]
    assert (status, error["type"], error["param"]) == (400, "invalid_request_error", parameter)
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"),
    [
        (CHAT, b"", {}, 400, "not valid JSON"),
        (CHAT, b"[]", {}, 400, "JSON object"),
        (CHAT, b'{"a": "\xff"}', {}, 400, "UTF-8"),
        (CHAT, b'{"a": 1e999}', {}, 400, "too large"),
        (CHAT, b"[" * 100_000, {}, 400, "64 levels"),
        (CHAT, {str(key): 0 for key in range(2000)}, {}, 400, "1024 keys"),
        (CHAT, b"", {"Content-Length": str(1 << 40)}, 413, "4194304"),
        (CHAT, [b" " * (1 << 20)] * 4 + [b" "], {}, 413, "4194304"),
        (CHAT, b"x", {"Content-Type": "multipart/form-data; boundary=b"}, 415, "JSON"),
        ("/v1/embeddings", {}, {}, 404, "POST /v1/embeddings"),
        ("/%ff%1b", None, {}, 404, "\\x1b"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_body_or_route_gets_an_error_that_says_why(
    scripted_server, path, body, headers, status, cause
):
    found, text = scripted_server.ask(path, body, headers)
    assert found == status
    assert cause in json.loads(text)["error"]["message"]


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (HELLO | {"user": "u", "store": False, "metadata": {}, "audio": None, "top_p": 0, "seed": -1}, {}),
        (HELLO | {"user": "u" * 20_000}, {"Content-Type": "application/x-www-form-urlencoded"}),
        (json.dumps(HELLO, indent=1).replace("\n", "\r\n").encode("utf-8-sig"), {}),
    ],
    ids=["harmless parameters", "as curl sends it", "as Notepad saves it"],
)
def test_what_changes_nothing_is_taken(scripted_server, body, headers):
    assert json.loads(scripted_server.ask(CHAT, body, headers)[1])["choices"][0]["message"]["content"] == "zz"


def test_a_failure_in_a_stream_is_its_last_event(scripted_server):
    impossible = {"prompt": "z", "stream": True} | schema({})  # the model has no end token
    status, text = scripted_server.ask(COMPLETIONS, impossible)
    assert status == 200
    assert "end token" in json.loads(text.removeprefix("data: "))["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_own_work_and_a_full_queue_is_a_429(scripted_folder, stream):
    with Server(scripted_folder, "--driver", "cpu", "--streams", 1, "--max-queue", 1) as server:
        running = server.send(COMPLETIONS, ENDLESS | {"stream": stream})
        eventually(lambda: server.metric("samples_running") == 1)
        waiting = server.send(COMPLETIONS, ENDLESS | {"stream": stream})
        eventually(lambda: server.metric("samples_waiting") == 1)
        assert server.ask(CHAT, HELLO)[0] == 429
        assert "from 1 to 2" in server.ask(CHAT, HELLO | {"n": 3})[1]
        waiting.close()
        eventually(
            lambda: server.metric("unfinished_requests_total") == 1 and server.metric("samples_waiting") == 0
        )
        assert server.metric("samples_running") == 1
        assert server.metric("cache_held_tokens") > 0
        running.close()
        assert server.ask(CHAT, HELLO)[0] == 200
        eventually(
            lambda: (
                server.metric("unfinished_requests_total") == 2 and server.metric("cache_held_tokens") == 0
            )
        )


def test_a_client_that_does_not_read_holds_nobody_up(scripted_folder):
    with Server(scripted_folder, "--driver", "cpu", "--streams", 1) as server:
        bulky = {
            "messages": HELLO["messages"],
            "n": 16,
            "max_tokens": 1000,
            "logprobs": True,
            "top_logprobs": 20,
        }
        stalled = server.send(CHAT, bulky | {"stream": True})  # some 20 MB, more than sockets hold
        eventually(lambda: server.metric("first_token_seconds_count") == 1)
        assert server.ask(CHAT, HELLO)[0] == 200
        eventually(lambda: server.metric("request_seconds_count") == 1)
        chunks = events(stalled.getresponse().read().decode())
        assert sum(len(chunk["choices"][0]["logprobs"]["content"]) for chunk in chunks) == 16_000


def test_a_connection_over_the_limit_is_a_429(scripted_folder):
    with Server(scripted_folder, "--max-connections", 2) as server:
        held = [server.send(COMPLETIONS, ENDLESS | {"stream": True}) for _ in range(2)]
        responses = [connection.getresponse() for connection in held]
        status, text = server.ask("/health")
        assert (status, json.loads(text)["error"]["code"]) == (429, "too_many_connections")
        responses[0].close()
        held[0].close()
        eventually(lambda: server.ask("/health")[0] == 200)


def test_sigterm_lets_running_requests_finish(scripted_folder):
    with Server(scripted_folder, "--driver", "cpu") as server:
        endless = server.send(COMPLETIONS, ENDLESS)
        whole, streamed = (
            server.send(COMPLETIONS, ENDLESS | {"max_tokens": 3000, "stream": on}) for on in (False, True)
        )
        eventually(lambda: server.metric("first_token_seconds_count") == 3)
        server.process.terminate()
        eventually(lambda: server.ask("/health")[0] == 503)
        server.process.terminate()  # as `timeout` does
        assert server.ask(CHAT, HELLO)[0] == 503
        assert json.load(whole.getresponse())["choices"][0]["text"] == "z" * 3000
        assert (
            "".join(each["choices"][0]["text"] for each in events(streamed.getresponse().read().decode()))
            == "z" * 3000
        )
        assert server.process.poll() is None
        endless.close()
        assert server.process.wait(60) == 0


@pytest.mark.parametrize("rest", [b"X-Note: ", b"Content-Length: 1000000\r\n\r\n"], ids=["headers", "body"])
def test_a_request_that_trickles_in_does_not_keep_the_server_from_stopping(scripted_folder, rest):
    with (
        Server(scripted_folder, "--timeout", 1) as server,
        socket.create_connection(("127.0.0.1", server.port)) as client,
    ):
        client.sendall(f"POST {COMPLETIONS} HTTP/1.1\r\n".encode() + rest)
        eventually(lambda: server.metric("connections") == 2)
        server.process.terminate()

        def has_stopped():
            with contextlib.suppress(ConnectionError):
                client.sendall(b" ")
            time.sleep(0.05)
            return server.process.poll() == 0

        eventually(has_stopped)


def test_a_reply_may_take_longer_than_the_timeout(scripted_folder):
    with Server(scripted_folder, "--driver", "cpu", "--timeout", 1) as server:
        waiting = server.send(COMPLETIONS, ENDLESS)
        time.sleep(1.5)
        assert server.metric("samples_running") == 1
        waiting.close()


def test_a_second_ctrl_c_ends_it_at_once(scripted_folder):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with Server(scripted_folder, "--driver", "cpu") as server:
        signal.signal(signal.SIGINT, previous)
        endless = server.send(COMPLETIONS, ENDLESS)
        eventually(lambda: server.metric("samples_running") == 1)
        server.process.send_signal(signal.SIGINT)
        eventually(lambda: server.ask("/health")[0] == 503)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == -signal.SIGINT
        endless.close()


@pytest.mark.parametrize(("flags", "cached"), [([], 4), (["--no-reuse-prefix"], 0)])
def test_prometheus_reads_the_metrics(scripted_folder, flags, cached):
    key = {"Authorization": "Bearer k"}
    with Server(scripted_folder, *flags, env=os.environ | {"MICROGPT_API_KEY": "k"}) as server:
        assert [server.ask(COMPLETIONS, {"prompt": "hello"}, headers)[0] for headers in [key, key, {}]] == [
            200,
            200,
            401,
        ]
        families = text_string_to_metric_families(server.ask("/metrics", headers=key)[1])
    found = {
        (s.name.removeprefix("microgpt_"), *s.labels.values()): s.value
        for family in families
        for s in family.samples
    }
    assert [found[f"{kind}_tokens_total",] for kind in ["prompt", "cached", "completion"]] == [10, cached, 32]
    assert (found["responses_total", "200"], found["responses_total", "401"]) == (2, 1)
    assert found["request_seconds_bucket", "+Inf"] == found["first_token_seconds_count",] == 2
    assert (found["cache_kept_tokens",] > 0) == (cached > 0)


def test_the_metrics_keep_their_names_and_the_manual_lists_them(scripted_server):
    promised = [
        ("samples_running", "gauge"),
        ("samples_waiting", "gauge"),
        ("cache_held_tokens", "gauge"),
        ("cache_kept_tokens", "gauge"),
        ("cache_limit_tokens", "gauge"),
        ("connections", "gauge"),
        ("prompt_tokens_total", "counter"),
        ("cached_tokens_total", "counter"),
        ("completion_tokens_total", "counter"),
        ("unfinished_requests_total", "counter"),
        ("responses_total", "counter"),
        ("first_token_seconds", "histogram"),
        ("request_seconds", "histogram"),
    ]
    served = scripted_server.ask("/metrics")[1]
    assert re.findall(r"^# TYPE microgpt_(\w+) (\w+)$", served, re.MULTILINE) == promised
    manual = (ROOT / "docs/server.md").read_text()
    assert re.findall(r"^\| `microgpt_(\w+)` \| (\w+) \|", manual, re.MULTILINE) == promised


def test_the_bundled_model_completes_names_and_refuses_a_chat():
    with Server() as server:
        assert json.loads(server.ask(COMPLETIONS, {"prompt": "an", "seed": 1})[1])["choices"][0][
            "text"
        ].isalpha()
        assert "no chat template" in server.ask(CHAT, HELLO)[1]


def test_a_server_that_cannot_start_says_why(scripted_server):
    for flags, cause in [
        (["--port", scripted_server.port], "in use"),
        (["--port", 70000], "--port is 70000"),
        (["--api-key="], "API key is empty"),
        (["--streams", 300], "--streams is 300"),
        (["--timeout", 0], "--timeout is 0"),
        (["--draft", -1], "guessed tokens is -1"),
        (["--template-args", "[]"], "arguments"),
    ]:
        result = subprocess.run(
            [PROGRAM, "serve", *map(str, flags)], capture_output=True, text=True, timeout=60
        )
        assert result.returncode != 0
        assert cause in result.stderr


def test_a_short_soak_gives_every_good_request_its_answer_alone():
    with Server(ROOT / "tests/released/0.1.0/llama", "--driver", "cpu") as server:
        soak.soak(server, rounds=3, requests=8)
