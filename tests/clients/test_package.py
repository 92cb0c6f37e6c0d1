"""The Python package, against the command and the real SmolLM2."""

import ast
import json
import math
import pickle
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic
import pytest

import microgpt_cuda
from microgpt_cuda import ArgumentError, Engine, ModelError, Options
from serving import PROGRAM, ROOT

LLAMA = ROOT / "tests/released/0.1.0/llama"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def command(*words):
    output = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_it_needs_no_pytorch_and_has_the_version_of_its_command():
    program = "import sys, microgpt_cuda as m; m.Engine().generate(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert microgpt_cuda.__version__ == version("microgpt_cuda")
    assert subprocess.check_output([PROGRAM, "--version"], text=True).strip() == version("microgpt_cuda")


def test_the_stub_names_what_the_compiled_module_has():
    stub = ast.parse(Path(microgpt_cuda.__file__).with_name("_core.pyi").read_text())

    def compare(node, compiled):
        declared = {
            getattr(each, "name", None) or each.target.id: each
            for each in node.body
            if not isinstance(each, ast.Import | ast.ImportFrom | ast.Expr)
        }
        if not microgpt_cuda._core.has_cuda:
            declared.pop("Call", None)
        assert set(declared) - {"__init__"} == {name for name in vars(compiled) if name[0] != "_"}
        for name, each in declared.items():
            if isinstance(each, ast.ClassDef):
                compare(each, getattr(compiled, name))

    compare(stub, microgpt_cuda._core)


def test_every_documented_option_is_known():
    for name in Options.__annotations__:
        with pytest.raises(TypeError, match=f"^{name} is <object"):
            Engine().generate(**{name: object()})


def test_every_flag_that_changes_an_answer_is_a_documented_option():
    def flags(name):
        text = subprocess.check_output([PROGRAM, name, "--help"], text=True)
        return {flag.replace("-", "_") for flag in re.findall(r"^ +--([a-z-]+)", text, re.MULTILINE)}

    drawing = flags("chat") - flags("info") - {"system", "template_args", "chat_template", "json"}
    assert "min_p" in drawing
    assert drawing <= set(Options.__annotations__)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ([], {}),
        ([LLAMA], {}),
        ([LLAMA], {"top_k": 5, "samples": 3, "first_sample": 2, "max_tokens": 9}),
        ([LLAMA], {"temperature": 1.5, "top_p": 0.9, "min_p": 0.01, "repetition_penalty": 1.3, "stop": "e"}),
        ([LLAMA], {"presence_penalty": 1.5, "frequency_penalty": 0.5, "heal": True, "max_tokens": 20}),
    ],
)
def test_options_and_their_defaults_are_the_commands(model, options):
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
    expected = command("generate", *model, "--prompt", "an", "--seed", 7, "--json", *flags)
    samples = Engine(*model).generate("an", seed=7, **options)
    assert [(s.text, s.reply, s.tokens, s.finish) for s in samples] == [
        (e["text"], e["reply"], e["tokens"], e["finish"]) for e in expected
    ]
    assert pickle.loads(pickle.dumps(samples)) == samples


def test_a_list_of_prompts_gets_a_sample_each():
    engine = Engine(LLAMA)
    ids = engine.tokenize("two")
    alone = [engine.generate(text, max_tokens=4)[0].text for text in ["one", "two"]]
    assert [sample.text for sample in engine.generate(["one", np.array(ids)], max_tokens=4)] == alone
    assert engine.generate(np.array(ids), max_tokens=4)[0].text == alone[1]
    assert engine.generate([]) == []


def test_many_samples_come_in_order():
    assert [sample.number for sample in Engine().generate(samples=9000)] == list(range(9000))


def test_logits_scores_choices_and_logprobs_agree():
    engine = Engine(LLAMA, dtype="f32")
    ids = engine.tokenize("the cat sat")
    logits = engine.logits(ids).astype(np.float64)
    assert logits.shape == (len(ids), engine.vocabulary)
    logprobs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    expected = [logprobs[i, token] for i, token in enumerate(ids[1:])]
    assert engine.score(ids).log_probability == pytest.approx(sum(expected), abs=1e-3)
    assert [score.tokens for score in engine.score([ids, ids[:2]])] == [len(ids) - 1, 1]

    [sample] = engine.generate(ids, max_tokens=1, logprobs=2, prompt_logprobs=True, logit_bias={5: 100})
    assert sample.tokens == [5]
    assert [place.logprob for place in sample.prompt_logprobs] == pytest.approx(expected, abs=1e-4)
    assert [best.token for best in sample.logprobs[0].top] == list(np.argsort(-logits[-1])[:2])

    cat, dog = engine.choose("the", [" cat", " dog"])
    odds = engine.score("the cat").log_probability - engine.score("the dog").log_probability
    assert (cat.text, math.log(cat.probability / dog.probability)) == (" cat", pytest.approx(odds, abs=1e-3))


def test_a_session_goes_on_as_a_longer_prompt_would():
    engine = Engine(LLAMA, dtype="f32")
    session = engine.session(40)
    session.feed("the cat")
    start = session.tokens
    np.testing.assert_allclose(session.logits(), engine.logits(start)[-1], atol=1e-4)
    other = session.fork()
    first = session.generate(max_tokens=3)
    rest = [token.id for token in session.stream(max_tokens=3)]
    assert first.tokens + rest == engine.generate(start, max_tokens=6)[0].tokens
    assert (other.tokens, session.room) == (start, 40 - len(start) - 6)
    assert other.assign([*start[:-1], 9]) == len(start) - 1
    session.rewind(1)
    assert session.tokens == start[:1]


def test_the_real_model_answers_messages_and_remembers_a_chat(smol):
    [answer] = smol.generate(QUESTION, temperature=0)
    assert (answer.text, answer.finish) == ("The capital of France is Paris.", "end")
    chat = smol.chat(temperature=0, max_tokens=10)
    assert "".join(token.text for token in chat.stream(QUESTION[0]["content"])) == answer.reply
    second = chat.say("And of Spain?")
    assert "Madrid" in second.reply
    assert second.reused > len(smol.tokenize(QUESTION))
    assert [message["content"] for message in chat.messages[1:]] == [
        answer.reply,
        "And of Spain?",
        second.reply,
    ]
    assert smol.choose(QUESTION, ["London", "Paris"])[1].probability > 0.9


def test_an_answer_follows_a_pydantic_model_a_dict_or_a_regex(smol):
    class Capital(pydantic.BaseModel):
        city: Literal["Paris", "Zürich"]
        millions: int = pydantic.Field(ge=0, le=99)

    [answer] = smol.generate(QUESTION, json_schema=Capital, temperature=0)
    assert Capital.model_validate_json(answer.reply).city == "Paris"
    assert smol.generate(QUESTION, json_schema={"enum": ["ü"]})[0].reply == '"ü"'
    assert smol.generate(QUESTION, regex="[0-9]{3}")[0].reply.isdigit()
    assert smol.generate(QUESTION, grammar='root ::= "no"')[0].reply == "no"


def test_a_chat_keeps_its_messages_whole_and_takes_template_arguments(scripted_folder):
    engine = Engine(scripted_folder, cache_tokens=64)
    call = {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"function": {"arguments": {"city": "Rome"}}}],
    }
    chat = engine.chat([call], system="S", template_args={"greeting": "Hi! "})
    assert chat.say("@emoji").reply == "😀!!!"
    assert chat.messages[:2] == [{"role": "system", "content": "S"}, call]
    chat.messages = chat.messages[:2]
    ids = engine.tokenize(chat.messages, template_args={"greeting": "Hi! "})
    assert engine.decode(ids) == "Hi! system: Sassistant: Rome"
    assert engine.decode(Engine(scripted_folder, chat_template="T").tokenize(QUESTION)) == "T"


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda engine: Engine("./absent"), ModelError, "absent"),
        (lambda engine: Engine("not a name"), ModelError, "no file or folder 'not a name'"),
        (lambda engine: Engine(dtype="int4"), ArgumentError, "dtype is 'int4'.*'w4'"),
        (lambda engine: Engine(driver="gpu"), ArgumentError, "driver is 'gpu'"),
        (
            lambda engine: Engine(LLAMA, context=2).generate("one two three"),
            ArgumentError,
            "raise context to",
        ),
        (lambda engine: engine.generate("a", max_new_tokens=3), TypeError, "no option 'max_new_tokens'"),
        (lambda engine: engine.generate("a", max_tokens=1.5), TypeError, "max_tokens is 1.5"),
        (lambda engine: engine.generate("a", logprobs=False), TypeError, "logprobs is False"),
        (lambda engine: Engine(LLAMA, context=0), ArgumentError, "^context"),
        (lambda engine: engine.generate("a", seed=-1), ArgumentError, "seed is -1"),
        (lambda engine: engine.stream("a", temperature=-1), ValueError, "temperature"),
        (lambda engine: engine.generate("a", regex="a", grammar="b"), ArgumentError, "only one"),
        (lambda engine: engine.generate("a", json_schema={"not": {}}), ArgumentError, "not"),
        (lambda engine: engine.generate(b"a"), TypeError, "not bytes"),
        (lambda engine: engine.generate("a\ud800"), ArgumentError, "surrogate"),
        (lambda engine: engine.generate([2**40]), ArgumentError, "no model has"),
        (lambda engine: engine.generate(["a", "b"], samples=2), ArgumentError, "one sample each"),
        (lambda engine: engine.generate(QUESTION), ArgumentError, "no chat template.*give chat_template"),
        (lambda engine: engine.score([1] * (engine.context + 2)), ArgumentError, "in windows of its ids$"),
        (lambda engine: engine.choose("a", "yes"), TypeError, "list of str"),
        (lambda engine: engine.session().generate(), ArgumentError, "no tokens"),
    ],
)
def test_a_wrong_call_names_its_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call(Engine(LLAMA))
