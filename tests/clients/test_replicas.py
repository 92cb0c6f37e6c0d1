"""Two servers behind nginx, with the configuration that docs/server.md shows."""

import re
import shutil
import socket
import subprocess

import openai

from serving import ROOT, Server, eventually


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start_nginx(folder, replicas):
    """Returns the process and its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    [shown] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/server.md").read_text(), re.DOTALL)
    ports = {"8080": port, "8081": replicas[0].port, "8082": replicas[1].port}
    shown = re.sub(r":(808[012])\b", lambda match: f":{ports[match[1]]}", shown)
    paths = "".join(
        f"{kind}_temp_path {folder};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    top = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{top} http {{ access_log off; {paths}\n{shown} }}")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    process = subprocess.Popen([program, "-e", folder / "errors", "-c", folder / "nginx.conf"])
    eventually(lambda: is_listening(port))
    return process, port


def test_requests_go_on_when_one_of_two_replicas_is_killed(scripted_folder, tmp_path):
    with (
        Server(scripted_folder, "--model-name", "a", "--driver", "cpu") as a,
        Server(scripted_folder, "--model-name", "b", "--driver", "cpu") as b,
    ):
        nginx, port = start_nginx(tmp_path, [a, b])
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="any", max_retries=0)

        def answerer():
            chunks = list(client.completions.create(model="any", prompt="z", max_tokens=5, stream=True))
            assert "".join(chunk.choices[0].text for chunk in chunks) == "zzzzz"
            return chunks[0].model

        try:
            assert {answerer() for _ in range(10)} == {"a", "b"}
            with client.completions.create(
                model="any", prompt="z", max_tokens=99_000, stream=True
            ) as endless:
                busy = {"a": a, "b": b}[next(endless).model]  # so nginx holds no chunk back
            eventually(lambda: busy.metric("unfinished_requests_total") == 1)
            a.process.kill()
            assert {answerer() for _ in range(10)} == {"b"}
        finally:
            nginx.terminate()
            nginx.wait()
