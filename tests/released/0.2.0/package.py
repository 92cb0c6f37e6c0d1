"""The Python package of 0.2.0, on the CPU driver."""

import asyncio
import math

import microgpt_cuda

QUESTION = [{"role": "user", "content": "the cat"}]
SCHEMA = {"properties": {"name": {"enum": ["ann", "tom"]}}, "required": ["name"]}
SAMPLED = microgpt_cuda.Options(max_tokens=8, temperature=1, seed=19)


def show(label, *samples):
    for sample in samples:
        print(
            f"{label} {sample.number}: {sample.reply!r} of {sample.text!r}, {sample.tokens}, {sample.finish}"
        )


def show_logprobs(entry):
    print(*(f"{each.token} at {each.logprob:.2f}" for each in [entry, *entry.top]), sep=", ")


def generate(engine):
    show("greedy", *engine.generate("the", max_tokens=4))
    show("ids", *engine.generate([1, 26, 8], **SAMPLED, samples=2, first_sample=5, streams=1, draft=2))
    show("each", *engine.generate(["the", "a cat"], **SAMPLED, stop="the", reuse_prefix=True))
    show("messages", *engine.generate(QUESTION, template_args={"enable_thinking": True}, **SAMPLED))
    for options in [
        {"top_k": 3},
        {"top_p": 0.3},
        {"min_p": 0.6},
        {"repetition_penalty": 2},
        {"presence_penalty": 4},
        {"frequency_penalty": -2},
        {"logit_bias": {13: -math.inf, 11: 4.5}},
        {"heal": True},
        {"json_schema": SCHEMA, "max_tokens": 30},
        {"regex": "[12]{3}"},
        {"grammar": 'root ::= "hen" | "rat"'},
    ]:
        show(next(iter(options)), *engine.generate("the ca", **SAMPLED | options))
    [sample] = engine.generate("the", max_tokens=2, logprobs=2, prompt_logprobs=True)
    for entry in sample.prompt_logprobs + sample.logprobs:
        show_logprobs(entry)
    print(sample.reused, sample.healed, sample.guessed)


async def stream(engine):
    with engine.stream("the", **SAMPLED | {"max_tokens": 2}, samples=2, logprobs=0) as tokens:
        print([(token.sample, token.id, token.text, token.last, token.logprobs.token) for token in tokens])
        show("streamed", *tokens.samples)
    print([token.text async for token in engine.stream(QUESTION, **SAMPLED)])
    engine.stream("the").close()


def converse(engine):
    chat = engine.chat(system="short", context=64, **SAMPLED)
    show("said", chat.say("the cat"))
    print([token.text for token in chat.stream(QUESTION, max_tokens=3)])
    chat.messages = chat.messages[:3]
    print(chat.messages, chat.forgotten)

    session = engine.session(16)
    session.feed("the cat sat")
    other = session.fork()
    show("session", session.generate(**SAMPLED))
    session.rewind(3)
    print(session.tokens, session.room, f"{session.logits()[0]:.2f}")
    print(other.assign("the cat ran"), [token.text for token in other.stream(**SAMPLED)])


def inspect(engine):
    for choice in engine.choose(QUESTION, ["cat", "hen"]):
        print(f"{choice.text}: {choice.probability:.2f}, {choice.log_probability:.2f}")
    for score in [engine.score("the cat"), *engine.score(["a hen", "a rat"])]:
        print(f"{score.log_probability:.2f} over {score.tokens}")
    logits = engine.logits("the cat")
    print(logits.shape, logits.dtype, f"{logits[1, 0]:.2f}")
    print(engine.tokenize(QUESTION), repr(engine.decode(engine.tokenize("the cat"))))
    print(engine.context, engine.vocabulary, engine.assumptions, "cpu" in engine.info)


def load():
    show("names", *microgpt_cuda.Engine(driver="cpu").generate(samples=2, seed=0))
    adapted = microgpt_cuda.Engine("qwen3", lora="adapter", dtype="f32", driver="cpu", threads=2)
    print(f"{adapted.logits([3, 1, 4, 15, 9, 2])[-1, 0]:.2f}")
    packed = microgpt_cuda.Engine("Q8_0.gguf", driver="cpu", kernel="auto", context=8, cache_tokens=64)
    print(packed.generate([3, 1, 4])[0].tokens)
    other = microgpt_cuda.Engine("chat", driver="cpu", chat_template="{{ messages[0].role }}")
    print(other.tokenize(QUESTION))


def fail(engine):
    for action in [
        lambda: engine.generate("the", top_p=2),
        lambda: engine.generate("the", unheard_of=1),
        lambda: microgpt_cuda.Engine("./schema.json", driver="cpu"),
    ]:
        try:
            action()
        except (microgpt_cuda.Error, TypeError) as error:
            print(type(error).__name__)
    print(issubclass(microgpt_cuda.ArgumentError, ValueError))
    for name in ["DeviceError", "NumericError", "QueueFull", "UnsupportedError"]:
        print(name, issubclass(getattr(microgpt_cuda, name), microgpt_cuda.Error))


if __name__ == "__main__":
    tiny = microgpt_cuda.Engine("chat", driver="cpu")
    generate(tiny)
    asyncio.run(stream(tiny))
    converse(tiny)
    inspect(tiny)
    load()
    fail(tiny)
