"""Starting `microgpt serve` on the loopback address, and talking to it without a client library."""

import http.client
import json
import re
import subprocess
import sysconfig
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(sysconfig.get_path("scripts")) / "microgpt"  # which the package brings
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Server:
    def __init__(self, *words, env=None):
        command = [PROGRAM, "serve", "--port", "0", *map(str, words)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env)
        said = ""
        while not (address := re.search(r"listening on http://127\.0\.0\.1:(\d+)\n", said)):
            line = self.process.stderr.readline()
            assert line, said
            said += line
        self.port = int(address[1])
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()

    def send(self, path, body=None, headers=None):
        """Returns the connection, with the reply still to be read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        return connection

    def ask(self, path, body=None, headers=None):
        """The status and the text."""
        connection = self.send(path, body, headers)
        response = connection.getresponse()
        answer = response.status, response.read().decode()
        connection.close()
        return answer

    def metric(self, name):
        return float(re.search(rf"^microgpt_{name} (.*)$", self.ask("/metrics")[1], re.MULTILINE)[1])


def events(text):
    """The JSON of a whole stream's chunks."""
    *chunks, last, rest = text.split("\n\n")
    assert (last, rest) == ("data: [DONE]", "")
    return [json.loads(chunk.removeprefix("data: ")) for chunk in chunks]
