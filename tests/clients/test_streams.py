"""The Python package with threads, asyncio and signals."""

import asyncio
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from microgpt_cuda import ArgumentError, Engine
from serving import ROOT, eventually

ENDLESS = {"max_tokens": 90_000, "temperature": 0}


@pytest.fixture
def engine(scripted_folder):
    return Engine(scripted_folder, driver="cpu", threads=1)


def test_pieces_are_whole_characters_that_add_up_to_the_reply(engine):
    stream = engine.stream("@emoji", max_tokens=3, logprobs=1)
    tokens = list(stream)
    assert [(token.text, token.last) for token in tokens] == [("", False), ("😀", False), ("!!!", True)]
    assert [token.logprobs for token in tokens] == stream.samples[0].logprobs
    assert (stream.samples[0].reply, list(stream)) == ("😀!!!", [])


def test_a_failure_comes_after_the_tokens_before_it(engine):
    stream = engine.stream(
        [{"role": "user", "content": "x"}], regex="ab", logit_bias={ord("b"): float("-inf")}
    )
    assert next(stream).text == "a"
    with pytest.raises(ArgumentError, match="at least one"):
        next(stream)


def test_dropping_or_closing_a_stream_cancels_it(engine):
    with engine.stream("z", **ENDLESS) as stream:
        next(stream)
    assert (stream.samples[0].finish, list(stream)) == ("cancelled", [])

    session = engine.session()
    session.feed("z")
    for _ in session.stream(**ENDLESS):
        with pytest.raises(ArgumentError, match="busy"):
            session.feed("z")
        break
    assert 1 < len(session.tokens) < ENDLESS["max_tokens"]


def test_a_chat_keeps_the_turn_whose_stream_is_closed_while_steps_are_slow(engine):
    chat = engine.chat()
    with chat.stream("z", **ENDLESS) as stream:
        next(stream)
        with engine.stream(["z" * 90_000] * 2, max_tokens=1):
            engine.generate("z" * 5000, max_tokens=1)
            stream.close()
    assert [message["content"] for message in chat.messages] == ["z", stream.samples[0].reply]


@pytest.mark.parametrize(
    "last_words",
    [
        "stream = engine.stream('z', max_tokens=90000); next(stream)",
        "threading.Thread(target=all, args=[map(engine.generate, 'z' * 10**6)], daemon=True).start()",
    ],
)
def test_a_program_may_end_in_the_middle_of_a_stream_or_a_daemon_threads_call(scripted_folder, last_words):
    start = "import sys, threading, time, microgpt_cuda; engine = microgpt_cuda.Engine(sys.argv[1])"
    program = f"{start}; {last_words}; time.sleep(0.05)"
    subprocess.run([sys.executable, "-c", program, scripted_folder], check=True, timeout=60)


def test_other_tasks_run_between_tokens_that_are_all_there(engine):
    async def main():
        stream = engine.stream("z", max_tokens=5)
        eventually(lambda: stream.samples)
        turns = []
        async for _ in stream:
            asyncio.get_running_loop().call_soon(turns.append, "other")
            turns.append("ours")
        return turns

    assert asyncio.run(main()) == ["ours", "other"] * 5


def test_tasks_stream_side_by_side_and_a_cancelled_one_frees_its_chat(engine):
    async def read(stream):
        return "".join([token.text async for token in stream])

    async def main():
        chat = engine.chat()
        endless = asyncio.create_task(read(chat.stream("z", **ENDLESS)))
        replies = await asyncio.gather(*(read(engine.stream("z", max_tokens=n)) for n in range(1, 100)))
        assert replies == ["z" * n for n in range(1, 100)]
        assert endless.cancel()
        await asyncio.wait([endless])
        assert chat.say([{"role": "user", "content": "@emoji"}]).reply == "😀!!!"

    asyncio.run(main())


def test_threads_that_share_an_engine_get_what_they_would_alone():
    engine = Engine(ROOT / "tests/released/0.1.0/llama", driver="cpu")

    def draw(seed):
        return engine.generate(f"number {seed}", seed=seed, temperature=1, max_tokens=30)[0].tokens

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(draw, range(200))) == [draw(seed) for seed in range(200)]


@pytest.mark.parametrize(
    "call",
    [
        lambda engine: engine.generate("z", **ENDLESS),
        lambda engine: engine.score("z" * 90_000),
        lambda engine: engine.chat().say("z" * 50_000, **ENDLESS),
        lambda engine: list(engine.stream("z" * 90_000, max_tokens=10_000)),
        lambda engine: Engine().generate(samples=10**12),
    ],
)
def test_another_thread_is_served_during_a_long_call_and_ctrl_c_ends_that(engine, call):
    replies = []

    def interrupt():
        replies.append(engine.generate("@emoji", max_tokens=3)[0].reply)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.2, interrupt).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        call(engine)
    signal.signal(signal.SIGINT, previous)
    assert any("microgpt_cuda" in Path(frame.path).parts for frame in caught.traceback)
    assert replies == ["😀!!!"] == [engine.generate("@emoji", max_tokens=3)[0].reply]
