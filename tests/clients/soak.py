"""64 clients that stream, leave and send bad requests. Each good answer must equal its run alone, and the
server's memory must stay flat.

    build/venv/bin/python tests/clients/soak.py ROUNDS MODEL [the server's options]

Only the cpu driver and the grid kernel promise the same bits in any company, so give one of those.
"""

import json
import random
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import Server, events, eventually

CLIENTS = 64
PATH = "/v1/completions"
BAD = [b"{", b"[" * 5000, {"prompt": "a", "n": 0}, {"prompt": [-1]}, {"prompt": "a", "beams": 2}]


def good_request(seed):
    choose = random.Random(seed).choice
    return {
        "prompt": choose(["the cat", "the cat sat on", "Once upon a time", "1, 2,"]),
        "seed": seed,
        "n": choose([1, 1, 2]),
        "max_tokens": choose([1, 8, 20]),
        "temperature": choose([0, 1]),
        "presence_penalty": choose([0, 1]),
        "stop": choose([None, "e "]),
    }


def answer(server, request, stream):
    status, text = server.ask(PATH, request | {"stream": stream})
    assert status == 200, text
    texts, finishes = [""] * request["n"], []
    for chunk in events(text) if stream else [json.loads(text)]:
        for choice in chunk["choices"]:
            texts[choice["index"]] += choice["text"]
            finishes += filter(None, [choice["finish_reason"]])
    return texts, finishes


def act(server, alone, generator):
    kind = generator.choice(["whole", "streamed", "streamed", "left", "bad"])
    seed = generator.randrange(len(alone))
    if kind == "bad":
        assert server.ask(PATH, generator.choice(BAD))[0] == 400
    elif kind == "left":
        connection = server.send(PATH, good_request(seed) | {"max_tokens": 40, "stream": True})
        if generator.random() < 0.5:
            with connection.getresponse() as response:
                response.readline()
        connection.close()
    else:
        assert answer(server, good_request(seed), kind == "streamed") == alone[seed]
    return kind


def megabytes(server):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def soak(server, rounds, requests):
    """Each client makes `requests` in a round. Returns what they did, and the memory after each round."""
    assert rounds >= 3, "with fewer rounds, the last one's memory would be compared with itself"
    alone = [answer(server, good_request(seed), False) for seed in range(32)]

    def client(seed):
        generator = random.Random(seed)
        return Counter(act(server, alone, generator) for _ in range(requests))

    done, memory = Counter(), []
    for first in range(0, rounds * CLIENTS, CLIENTS):
        with ThreadPoolExecutor(CLIENTS) as threads:
            done = sum(threads.map(client, range(first, first + CLIENTS)), done)
        eventually(lambda: server.metric("connections") == 1 and server.metric("cache_held_tokens") == 0)
        memory.append(round(megabytes(server), 1))
    assert memory[-1] < memory[rounds // 2] + 16, memory
    return done, memory


if __name__ == "__main__":
    with Server(*sys.argv[2:]) as started:
        print(*soak(started, int(sys.argv[1]), requests=10), sep="\nMB after each round: ")
