#!/usr/bin/env python3
"""Compares the command's chat with transformers on a real model: compare_chat.py MODEL [TEMPLATE...]

Without templates it compares a greedy chat, and the ids under the model's own template.
It needs torch and transformers, and build/bin/microgpt or the program that $MICROGPT names.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from fixtures.chat_cases import CONVERSATIONS
from transformers import AutoModelForCausalLM, AutoTokenizer

PROGRAM = os.environ.get("MICROGPT", Path(__file__).resolve().parents[1] / "build/bin/microgpt")
QUESTIONS = ["What is the capital of France?", "And of Spain?", "Write a haiku on both 😀", "Who are you?"]
SYSTEM = "Be brief."
MAX_TOKENS = 48


def microgpt(words, text):
    return subprocess.run([PROGRAM, *words], input=text, capture_output=True, text=True, check=False)


def same_chat(name, tokenizer):
    greedy = ["--temperature=0", f"--max-tokens={MAX_TOKENS}", "--dtype=f32", "--json"]
    ours = microgpt(["chat", name, "--system", SYSTEM, *greedy], "\n".join(QUESTIONS))
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    messages = [{"role": "system", "content": SYSTEM}]
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        ids = model.generate(**prompt, do_sample=False, max_new_tokens=MAX_TOKENS)[0]
        answer = tokenizer.decode(ids[prompt["input_ids"].shape[1] :], skip_special_tokens=True)
        messages.append({"role": "assistant", "content": answer})
    answers = [json.loads(line)["reply"] for line in ours.stdout.splitlines()]
    same = answers == [message["content"] for message in messages[2::2]]
    print("the chat is the same:" if same else f"the chat differs: {ours.stderr} {messages}", answers)
    return same


def same_ids(name, tokenizer, template):
    """A conversation that transformers refuses must be refused, and a crash is no refusal."""
    source = Path(template).read_text(encoding="utf-8") if template else None
    same = refused = 0
    for messages, opens, arguments in CONVERSATIONS:
        arguments = arguments | {"add_generation_prompt": opens}
        try:
            expected = tokenizer.apply_chat_template(messages, chat_template=source, **arguments)["input_ids"]
        except Exception:  # Jinja lets Python's own errors through
            expected = None
            refused += 1
        options = [
            "--template-args",
            json.dumps(arguments),
            *(["--chat-template", template] if template else []),
        ]
        ours = microgpt(["tokenize", name, "--messages", "-", *options], json.dumps(messages))
        ids = json.loads(ours.stdout) if ours.returncode == 0 else None
        same += ours.returncode >= 0 and ids == expected
    print(f"{template or name}: {same} of {len(CONVERSATIONS)} agree; transformers refuses {refused}")
    return same == len(CONVERSATIONS)


def main(name, *templates):
    tokenizer = AutoTokenizer.from_pretrained(name)
    results = [same_ids(name, tokenizer, template) for template in templates or [None]]
    if not templates:
        results.append(same_chat(name, tokenizer))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
