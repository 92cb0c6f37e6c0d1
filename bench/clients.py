#!/usr/bin/env python3
"""Times the Python package and the server beside the C++ library, on one model and the same prompts.

It needs the packages microgpt_cuda and openai, and prints a Markdown table.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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


def together(timings: list[Timing]) -> Timing:
    tokens, first, last = zip(*timings, strict=True)
    return Timing(sum(tokens), min(first), max(last))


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


def package(engine: Engine) -> Timer:
    """A thread for each prompt, if there are several."""

    def run(prompts: Prompts, max_tokens: int) -> Timing:
        def one(prompt: list[int]) -> Timing:
            stream = engine.stream(prompt, max_tokens=max_tokens, temperature=0, draft=0)
            times = [time.perf_counter() - start for _ in stream]
            return Timing(len(times), times[0], times[-1])

        start = time.perf_counter()
        return one(prompts[0]) if len(prompts) == 1 else together(list(threads.map(one, prompts)))

    threads = ThreadPoolExecutor(64)
    return run


def body_of(prompt: list[int], max_tokens: int) -> dict[str, Any]:
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    return {"model": "any", "prompt": prompt, "max_tokens": max_tokens, "temperature": 0} | stream


def sockets(port: int) -> Timer:
    """A connection for each prompt, opened beforehand. Every event is parsed."""

    async def one(
        connection: tuple[asyncio.StreamReader, asyncio.StreamWriter], body: str, start: float
    ) -> Timing:
        reader, writer = connection
        writer.write(
            f"POST /v1/completions HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(head.decode())
        first, event = 0.0, {}
        while not (text := (await reader.readuntil(b"\n\n")).partition(b"data: ")[2]).startswith(b"[DONE]"):
            event = json.loads(text)
            first = first or time.perf_counter() - start
        writer.close()
        return Timing(event["usage"]["completion_tokens"], first, time.perf_counter() - start)

    async def run(prompts: Prompts, max_tokens: int) -> Timing:
        connections = [await asyncio.open_connection("127.0.0.1", port) for _ in prompts]
        await asyncio.sleep(0.01)
        start = time.perf_counter()
        bodies = (json.dumps(body_of(prompt, max_tokens)) for prompt in prompts)
        return together(
            await asyncio.gather(*(one(*pair, start) for pair in zip(connections, bodies, strict=True)))
        )

    return lambda prompts, max_tokens: asyncio.run(run(prompts, max_tokens))


def official_client(port: int) -> Timer:
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")

    def run(prompts: Prompts, max_tokens: int) -> Timing:
        start = time.perf_counter()
        chunks = [
            (chunk, time.perf_counter() - start)
            for chunk in client.completions.create(**body_of(prompts[0], max_tokens))
        ]
        return Timing(chunks[-1][0].usage.completion_tokens, chunks[0][1], chunks[-1][1])

    return run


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
    with (
        started(given.programs / "microgpt_library_speed", given.model) as program,
        started(given.programs / "microgpt", "serve", given.model, "--port=0", "--draft=0") as server,
    ):
        engine = Engine(given.model)
        port = port_of(server)
        timers = {"C++": library(program), "Python": package(engine), "HTTP": sockets(port)}
        print(engine.info, end="\n\n")
        print("| Caller | Streams | Tokens a second | Of C++ | First token, ms |\n|---|--:|--:|--:|--:|")
        workload = engine.vocabulary, given.max_tokens, given.runs
        compare(timers | {"HTTP, by `openai`": official_client(port)}, 1, *workload)
        compare(timers, 64, *workload)


if __name__ == "__main__":
    main()
