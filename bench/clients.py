#!/usr/bin/env python3
"""Times the Python package and the server beside the C++ library, on one model and the same prompts.

It needs the packages microgpt_cuda and openai, and prints a Markdown table.
"""

import argparse
import json
import random
import re
import socket
import statistics
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import openai

from microgpt_cuda import Engine

Prompts = list[list[int]]


class Timing(NamedTuple):
    """Seconds count from the start of the call."""

    tokens: int
    first: float
    last: float


Timer = Callable[[Prompts, int], Timing]


@contextmanager
def started(*command: object) -> Iterator[Any]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        list(map(str, command)), stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def port_of(server: Any) -> int:
    said = ""
    for line in server.stdout:
        if address := re.match(r"listening on .*:(\d+)", line):
            return int(address[1])
        said += line
    raise RuntimeError(said)


def library(process: Any) -> Timer:
    def run(prompts: Prompts, max_tokens: int) -> Timing:
        print(json.dumps({"prompts": prompts, "max_tokens": max_tokens}), file=process.stdin, flush=True)
        line = process.stdout.readline()
        if not line.startswith("["):
            raise RuntimeError(line)
        return Timing(*json.loads(line))

    return run


def together(streams: Sequence[Callable[[], Iterator[int]]], threads: ThreadPoolExecutor) -> Timing:
    """Each stream yields its count of tokens as they come. If there are several, each has a thread."""

    def read(stream: Callable[[], Iterator[int]]) -> Timing:
        arrivals = [(count, time.perf_counter() - start) for count in stream()]
        return Timing(arrivals[-1][0], arrivals[0][1], arrivals[-1][1])

    start = time.perf_counter()
    tokens, first, last = zip(*(threads.map if len(streams) > 1 else map)(read, streams), strict=True)
    return Timing(sum(tokens), min(first), max(last))


def package(engine: Engine, threads: ThreadPoolExecutor) -> Timer:
    def stream(prompt: list[int], max_tokens: int) -> Iterator[int]:
        for count, _ in enumerate(engine.stream(prompt, max_tokens=max_tokens, temperature=0, draft=0), 1):
            yield count

    return lambda prompts, max_tokens: together(
        [partial(stream, each, max_tokens) for each in prompts], threads
    )


def body_of(prompt: list[int], max_tokens: int) -> dict[str, Any]:
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    return {"model": "any", "prompt": prompt, "max_tokens": max_tokens, "temperature": 0} | stream


def sockets(port: int, threads: ThreadPoolExecutor) -> Timer:
    """A connection for each prompt, opened beforehand. Every event is parsed, and the last has the count."""

    def stream(connection: socket.socket, request: bytes) -> Iterator[int]:
        with connection, connection.makefile("rb") as lines:
            connection.sendall(request)
            if not lines.readline().startswith(b"HTTP/1.1 200"):
                raise RuntimeError(lines.read().decode())
            for line in lines:
                if line.startswith(b"data: [DONE]"):
                    return
                if line.startswith(b"data: "):
                    usage = json.loads(line[6:])["usage"]
                    yield usage["completion_tokens"] if usage else 0

    def run(prompts: Prompts, max_tokens: int) -> Timing:
        bodies = [json.dumps(body_of(prompt, max_tokens)) for prompt in prompts]
        head = "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
        requests = [f"{head}{len(body)}\r\n\r\n{body}".encode() for body in bodies]
        streams = [partial(stream, socket.create_connection(("127.0.0.1", port)), each) for each in requests]
        time.sleep(0.002)  # the server accepts them
        return together(streams, threads)

    return run


def official_client(port: int, threads: ThreadPoolExecutor) -> Timer:
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
    warnings.filterwarnings("ignore", "deprecated")  # as it calls this route

    def stream(body: dict[str, Any]) -> Iterator[int]:
        for chunk in client.completions.create(**body):
            yield chunk.usage.completion_tokens if chunk.usage else 0

    return lambda prompts, max_tokens: together(
        [partial(stream, body_of(each, max_tokens)) for each in prompts], threads
    )


def compare(timers: dict[str, Timer], streams: int, vocabulary: int, max_tokens: int, runs: int) -> None:
    """The timers take turns on each new set of prompts, and the first is the yardstick."""
    timings: dict[str, list[Timing]] = {name: [] for name in timers}
    for _ in range(2 + runs):
        # A model goes on with such a pattern, and seldom ends it.
        prompts = [random.sample(range(vocabulary // 8, vocabulary // 2), 8) * 8 for _ in range(streams)]
        for name, timer in timers.items():
            timings[name].append(timer(prompts, max_tokens))
    rates = {name: statistics.median(t.tokens / t.last for t in each[2:]) for name, each in timings.items()}
    for name, each in timings.items():
        share = rates[name] / next(iter(rates.values()))
        first = statistics.median(timing.first for timing in each[2:]) * 1e3
        print(f"| {name} | {streams} | {rates[name]:,.0f} | {share:.0%} | {first:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder or a GGUF file, with a tokenizer")
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="the built programs' folder")
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--runs", type=int, default=15, help="after two that warm up")
    given = parser.parse_args()
    # Two callers send the server the same prompts, and the second must not find them in its KV cache.
    serving = ["--port=0", "--draft=0", "--no-reuse-prefix"]
    with (
        started(given.programs / "microgpt_library_speed", given.model) as program,
        started(given.programs / "microgpt", "serve", given.model, *serving) as server,
        ThreadPoolExecutor(64) as threads,
    ):
        engine = Engine(given.model)
        port = port_of(server)
        timers = {"C++": library(program), "Python": package(engine, threads), "HTTP": sockets(port, threads)}
        print(engine.info, end="\n\n")
        print("| Caller | Streams | Tokens a second | Of C++ | First token, ms |\n|---|--:|--:|--:|--:|")
        workload = engine.vocabulary, given.max_tokens, given.runs
        compare(timers | {"HTTP, by `openai`": official_client(port, threads)}, 1, *workload)
        compare(timers, 64, *workload)


if __name__ == "__main__":
    main()
