"""Ctrl-C ends an answer and not the chat. An answer here would take hours, so only the signal ends it."""

import json
import shutil
import signal
import subprocess

from programs import PROGRAM, ROOT


def test_ctrl_c_ends_the_answer_and_not_the_chat(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/folders/llama", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": 2**19}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[-1].content }}")
    letter = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]["t"]
    words = [PROGRAM, "chat", folder, "--driver=cpu", f"--logit-bias={letter}=99"]
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    with subprocess.Popen(
        words, bufsize=0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as chat:
        try:
            for _ in range(2):
                chat.stdin.write(b"the\n")
                assert chat.stdout.read(1) == b"t"
                chat.send_signal(signal.SIGINT)
                assert chat.stdout.readline().endswith(b"\n")
            errors = chat.communicate(timeout=30)[1]
        finally:
            chat.kill()
    assert chat.returncode == 0
    assert errors.count(b"cancelled") == 2
