"""The server through the `openai` package: with the real SmolLM2, and a script for thinking and tools."""

import json
from typing import Literal

import openai
import pydantic
import pytest

from serving import Server, events

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
PLACE = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
WEATHER = {"properties": {"at": {"$ref": "#/$defs/Place"}}, "required": ["at"], "$defs": {"Place": PLACE}}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    {"type": "function", "function": {"name": "time", "parameters": {"type": "object", "properties": {}}}},
]


@pytest.fixture(scope="module")
def server(smol_folder):
    with Server(smol_folder, "--dtype", "f32", "--api-key", "sesame") as server:
        yield server


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=server.url, api_key="sesame", max_retries=0)


@pytest.fixture
def scripted(scripted_server):
    return openai.OpenAI(base_url=scripted_server.url, api_key="any", max_retries=0)


def chat(client, messages=QUESTION, **options):
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    return client.chat.completions.create(model="any", messages=messages, **{"temperature": 0} | options)


def complete(client, prompt, **options):
    return client.completions.create(model="any", prompt=prompt, **{"temperature": 0} | options)


def test_the_model_is_listed(scripted):
    assert [model.id for model in scripted.models.list()] == ["our/model"]
    assert scripted.models.retrieve("our/model").id == "our/model"
    with pytest.raises(openai.NotFoundError):
        scripted.models.retrieve("other")


def test_a_chat_is_answered_and_its_next_turn_finds_the_cache(client, smol):
    reply = chat(client)
    openai.types.chat.ChatCompletion.model_validate(reply.to_dict())
    [choice] = reply.choices
    assert (choice.message.content, choice.finish_reason) == ("The capital of France is Paris.", "stop")
    prompt = len(smol.tokenize(QUESTION))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (prompt, 8)
    parts = [{"type": "text", "text": "And of Spain?"}]
    again = chat(client, [*QUESTION, choice.message, {"role": "user", "content": parts}], max_tokens=8)
    assert "Madrid" in again.choices[0].message.content
    assert again.usage.prompt_tokens_details.cached_tokens >= prompt + 7


@pytest.mark.parametrize("with_usage", [False, True])
def test_a_stream_keeps_to_its_limit_and_gives_usage_only_when_asked(client, with_usage):
    chunks = list(
        chat(client, stream=True, max_completion_tokens=3, stream_options={"include_usage": with_usage})
    )
    for chunk in chunks:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.to_dict())
    if with_usage:
        last = chunks.pop()
        assert (last.choices, last.usage.completion_tokens) == ([], 3)
    assert [chunk.usage for chunk in chunks] == [None] * len(chunks)
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "The capital of"
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]


def test_sampling_parameters_give_the_librarys_text_whole_or_streamed(client, smol):
    shared = dict(
        temperature=1.2,
        top_p=0.95,
        seed=5,
        presence_penalty=1,
        frequency_penalty=0.5,
        max_tokens=6,
        stop=["."],
    )
    extra = dict(top_k=40, min_p=0.01, repetition_penalty=1.1)
    expected = [
        s.reply for s in smol.generate("Once upon", samples=3, logit_bias={253: -100}, **shared, **extra)
    ]
    assert len(set(expected)) > 1
    given = shared | dict(n=3, logit_bias={"253": -100}, extra_body=extra)
    assert [choice.text for choice in complete(client, "Once upon", **given).choices] == expected
    texts = [""] * 3
    for chunk in complete(client, "Once upon", stream=True, **given):
        texts[chunk.choices[0].index] += chunk.choices[0].text
    assert texts == expected


def test_a_stop_string_is_left_out(client):
    [choice] = chat(client, stop="ance is").choices
    assert (choice.message.content, choice.finish_reason) == ("The capital of Fr", "stop")


def test_prompts_as_ids_are_echoed_with_the_librarys_logprobs(client, smol):
    texts = ["The café 😀 is", "One, two,"]
    prompts = [smol.tokenize(text) for text in texts]
    reply = complete(client, prompts, echo=True, logprobs=1, max_tokens=1, n=2)
    assert reply.usage.prompt_tokens == sum(map(len, prompts))
    assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
    for choice in reply.choices:
        [sample] = smol.generate(prompts[choice.index // 2], max_tokens=1, logprobs=1, prompt_logprobs=True)
        places = sample.prompt_logprobs + sample.logprobs
        found = choice.logprobs
        assert choice.text == sample.text
        assert found.token_logprobs == [None, *(pytest.approx(place.logprob, abs=1e-3) for place in places)]
        is_best = [
            value == max(top.values())
            for value, top in zip(found.token_logprobs[1:], found.top_logprobs[1:], strict=True)
        ]
        assert is_best == [place.token == place.top[0].token for place in places]
        for token, offset in zip(found.tokens, found.text_offset, strict=True):
            assert token.startswith("bytes:\\x") or choice.text[offset:].startswith(token)

    [scored] = complete(client, texts[1], echo=True, logprobs=0, max_tokens=0).choices
    assert (scored.text, "".join(scored.logprobs.tokens)) == (texts[1], texts[1])


def test_an_end_token_has_a_logprob_in_a_completion_and_none_in_a_chat(client):
    ending = {"logit_bias": {"2": 100}}
    [choice] = complete(client, "Hi", logprobs=0, **ending).choices
    assert (choice.text, choice.logprobs.tokens, choice.finish_reason) == ("", ["<|im_end|>"], "stop")
    assert chat(client, logprobs=True, **ending).choices[0].logprobs.content == []


def test_a_chats_logprobs_spell_its_bytes(scripted):
    entries = chat(scripted, "@emoji", logprobs=True, top_logprobs=20).choices[0].logprobs.content
    assert bytes(byte for entry in entries for byte in entry.bytes).decode() == "😀!!!"
    assert entries[0].token == entries[0].top_logprobs[0].token == "bytes:\\xf0\\x9f"
    assert [len(entry.top_logprobs) for entry in entries] == [20] * 3
    chunks = chat(scripted, "@emoji", logprobs=True, top_logprobs=20, stream=True)
    assert [entry for chunk in chunks for entry in chunk.choices[0].logprobs.content] == entries


def test_an_answer_follows_its_response_format(client):
    class Capital(pydantic.BaseModel):
        city: Literal["London", "Paris"]

    reply = client.chat.completions.parse(
        model="any", messages=QUESTION, response_format=Capital, temperature=0
    )
    assert reply.choices[0].message.parsed == Capital(city="Paris")
    [choice] = chat(
        client,
        "Give the capital of France as short JSON.",
        response_format={"type": "json_object"},
        max_tokens=60,
    ).choices
    assert "Paris" in json.dumps(list(json.loads(choice.message.content).values()))


def test_errors_have_the_clients_own_types(client, server):
    with pytest.raises(openai.AuthenticationError):
        chat(client.with_options(api_key="sesam"))
    with pytest.raises(openai.BadRequestError, match="<tool_call>") as caught:
        chat(client, 'Is <tool_call> for "arguments"?', tools=TOOLS)
    assert caught.value.param == "tools"
    assert [server.ask(path)[0] for path in ["/health", "/metrics", "/v1/models"]] == [200, 401, 401]
    assert server.ask("/metrics", headers={"Authorization": "x"})[0] == 401


def both_ways(client, text, **options):
    """The choice of a whole reply, once the client has put the same together from a stream."""
    [whole] = chat(client, text, **options).choices
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in chat(client, text, stream=True, **options):
        state.handle_chunk(chunk)

    def gist(choice):
        said = choice.message
        calls = [(call.function.name, json.loads(call.function.arguments)) for call in said.tool_calls or []]
        assert len({call.id for call in said.tool_calls or []}) == len(calls)
        return getattr(said, "reasoning_content", None), said.content or "", calls, choice.finish_reason

    assert gist(state.current_completion_snapshot.choices[0]) == gist(whole)
    return gist(whole)


def test_thinking_is_split_from_the_answer(scripted):
    assert both_ways(scripted, "@think") == ("Hm, a < b.", "Yes.", [], "stop")
    assert both_ways(scripted, "@think", max_tokens=3) == ("Hm, a < b.", "", [], "length")
    assert complete(scripted, "@think", max_tokens=2).choices[0].text == "<think>\n"


def test_calls_of_tools_are_parsed_only_where_tools_are_offered(scripted):
    calls = [("weather", {"city": "Zürich </tool_call>"}), ("time", {})]
    assert both_ways(scripted, "@call", tools=TOOLS) == (None, "Let me see.", calls, "tool_calls")
    assert "<tool_call>" in both_ways(scripted, "@call", tools=TOOLS, tool_choice="none")[1]
    assert both_ways(scripted, "@call", tools=TOOLS, parallel_tool_calls=False)[2:] == (
        calls[:1],
        "tool_calls",
    )
    assert both_ways(scripted, "@call", tools=TOOLS, max_tokens=3)[1].endswith(
        '<tool_call>{"name": "weather", "argu'
    )
    assert both_ways(scripted, "@broken", tools=TOOLS)[1:] == (
        '<tool_call>{"name": oops}</tool_call>',
        [],
        "stop",
    )


def test_a_forced_call_follows_its_tools_schema(scripted):
    expected = {"weather": {"at": {"city": "Oslo"}}, "time": {}}
    for name, arguments in expected.items():
        choice = {"type": "function", "function": {"name": name}}
        assert both_ways(scripted, "x", tools=TOOLS, tool_choice=choice)[2:] == (
            [(name, arguments)],
            "tool_calls",
        )
    choices = chat(scripted, "x", tools=TOOLS, tool_choice="required", temperature=1, seed=1, n=16).choices
    functions = [choice.message.tool_calls[0].function for choice in choices]
    assert {function.name: json.loads(function.arguments) for function in functions} == expected


def test_the_template_gets_a_calls_arguments_as_an_object_and_the_requests_variables(scripted):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Rome"}'}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "developer", "content": "ok"}]
    reply = chat(scripted, messages, max_tokens=1, extra_body={"chat_template_kwargs": {"greeting": "Hi"}})
    assert reply.usage.prompt_tokens == len("Hiassistant: Rome") + 1 + len("system: ok")


def test_a_stream_is_made_of_events_whatever_its_text(scripted_server):
    status, text = scripted_server.ask(
        "/v1/completions", {"prompt": "\n\ndata: [DONE]\n\n", "echo": True, "stream": True}
    )
    assert status == 200
    assert "".join(event["choices"][0]["text"] for event in events(text)) == "\n\ndata: [DONE]\n\n" + "z" * 16
