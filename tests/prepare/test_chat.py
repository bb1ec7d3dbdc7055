"""Conversations, under templates of every habit."""

import pytest

from silo.model.errors import Invalid
from tests.prepare.kit import CHAT, EOS, REGIONS, ROBERTA, SMOL, T5, conversation

CALL = {"type": "function", "function": {"name": "sky", "arguments": '{"city": "Oslo"}'}}
TOOL_USE = {
    "tools": [{"name": "sky"}],
    "messages": [
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "rain"},
        {"role": "tool", "content": "wind"},
        {"role": "assistant", "content": "Wet."},
    ],
}


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


@pytest.mark.parametrize(
    ("template", "wanted"),
    [
        pytest.param(
            each("{{ m.role }}: {{ m.content }} END\n"),
            "user: assistant END\nassistant:⟦ user END⟧\nuser: A END\nassistant:⟦ B</t> C END⟧\n",
            id="plain terminator, and text that looks like a header",
        ),
        pytest.param(
            each(
                "{{ m.role }}\n"
                "{{ m.content if loop.last else m.content.split('</t>')[-1] | upper }}"
                "{{ eos_token }}"
            ),
            f"user\nASSISTANT{EOS}assistant\n⟦USER{EOS}⟧user\nA{EOS}assistant\n⟦B</t> C{EOS}⟧",
            id="last turn rendered differently",
        ),
        pytest.param(
            each(
                "{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]{% else %}"
                "{% generation %} {{ m.content }} {{ eos_token }}{% endgeneration %}{% endif %}"
            ),
            f"[INST] assistant [/INST]⟦ user {EOS}⟧[INST] A [/INST]⟦ B</t> C {EOS}⟧",
            id="terminator after replies only",
        ),
    ],
)
def test_replies_and_their_terminators_are_trained(bench, template, wanted):
    record = conversation("assistant", "user", "A", "B</t> C")

    assert bench.run([record], chat_template=template, **CHAT).marked() == [wanted]


def test_regions_survive_a_template_that_trims(bench):
    reply = [{"working": "  Think."}, {"answer": " Four.\n"}]
    record = [
        {"type": "user", "content": [{"text": " 2+2? "}]},
        {"type": "assistant", "content": reply, "semantic_loss_weight": [0, 1]},
    ]
    template = each("{{ m.role }}\n{{ m.content | trim }}{{ eos_token }}")

    output = bench.run([record], chat_template=template, **CHAT | REGIONS)

    assert output.marked() == [f"user\n2+2?{EOS}assistant\nThink.⟦ Four.{EOS}⟧"]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        (ROBERTA, "<s>user: Hi</s>assistant:⟦ Hello</s>⟧"),
        (T5, "user: Hi</s> assistant:⟦Hello</s>⟧"),
    ],
)
def test_the_template_alone_adds_special_tokens(bench, name, wanted):
    template = "{{ bos_token }}" + each("{{ m.role }}: {{ m.content }}{{ eos_token }}")

    output = bench.run(
        [conversation("Hi", "Hello")], tokenizer=name, chat_template=template, **CHAT
    )

    assert output.marked() == [wanted]


def test_tool_calls_are_trained_and_their_results_are_not(bench):
    assert bench.run([TOOL_USE], **CHAT).marked() == [
        '<|im_start|>system\n<tools>[{"name": "sky"}]</tools><|im_end|>\n'
        "<|im_start|>user\nWeather?<|im_end|>\n<|im_start|>assistant\n"
        '⟦<tool_call>{"name": "sky", "arguments": {"city": "Oslo"}}</tool_call><|im_end|>⟧\n'
        "<|im_start|>tool\nrain<|im_end|>\n<|im_start|>tool\nwind<|im_end|>\n"
        "<|im_start|>assistant\n⟦Wet.<|im_end|>⟧\n"
    ]


def test_calls_may_have_a_terminator_of_their_own(bench):
    template = each(
        "{{ m.role }}\n{% if m.tool_calls %}{{ m.tool_calls[0].function.name }}() WAIT"
        "{% else %}{{ m.content }}{{ eos_token }}{% endif %}{{ '\n' }}"
    )

    output = bench.run([TOOL_USE], chat_template=template, **CHAT)

    assert output.marked() == [
        f"user\nWeather?{EOS}\nassistant\n⟦sky() WAIT⟧\ntool\nrain{EOS}\ntool\nwind{EOS}\n"
        f"assistant\n⟦Wet.{EOS}⟧\n"
    ]
    assert list(output.stats["warnings"]) == [
        "the chat template does not show the record's list of tools"
    ]


def test_a_template_that_loses_tool_calls_is_an_error(bench):
    with pytest.raises(Invalid, match="line 1: the chat template leaves out tool calls"):
        bench.run([TOOL_USE], tokenizer=SMOL, **CHAT)


def test_a_cut_reply_does_not_teach_stopping(bench):
    template = each("{{ m.content }}{{ eos_token }}")
    keys = CHAT | {"max_seq_length": 6, "truncate_to_msl": {"max_turn_length": 2}}

    output = bench.run([conversation("a b c d", "e f g h")], chat_template=template, **keys)

    assert output.marked() == [f" c d{EOS}⟦e f⟧{EOS}"]


def test_conversations_that_teach_nothing_are_counted(bench):
    strangers = {"messages": [{"role": "anna", "content": "a"}, {"role": "ben", "content": "b"}]}
    monologue = {"messages": [{"role": "user", "content": "a"}] * 2}
    records = [conversation("a", "b"), strangers, monologue, conversation("a")]

    assert bench.run(records, **CHAT).skipped == {
        "no trained token": 1,
        "two turns in a row by one role": 1,
        "a turn without a reply": 1,
    }


def test_turns_without_roles_alternate(bench):
    record = {"turns": ["Be brief.", {"content": "Hi"}, {"content": "Yo"}]}
    kwargs = {"data_keys": {"multi_turn_key": "turns"}, "has_system_prompt": True}
    template = each("{{ m.role }}\n{{ m.content }}{{ eos_token }}")

    output = bench.run([record], chat_template=template, **CHAT | {"read_hook_kwargs": kwargs})

    assert output.marked() == [f"system\nBe brief.{EOS}user\nHi{EOS}assistant\n⟦Yo{EOS}⟧"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"chat_template": "{{ cycler.__init__.__globals__.os }}"}, "unsafe"),
        ({"chat_template": "{% include 'params.yaml' %}"}, "template failed"),
        ({"chat_template": "{{ raise_exception('No chats') }}"}, "line 1: .*No chats"),
        ({"chat_template": "{% for %}"}, "not valid Jinja"),
        ({"end_of_turn_token": "<|eot|>"}, "never writes"),
    ],
)
def test_faulty_templates_are_refused(bench, keys, message):
    with pytest.raises(Invalid, match=message):
        bench.run([conversation("a", "b")], **CHAT, **keys)


def test_a_mistyped_image_token_does_not_lose_the_images(bench):
    turns = [{"from": "human", "value": "<image>What?"}, {"from": "gpt", "value": "A cat."}]
    kwargs = {"multi_turn_key": "turns", "image_key": "image", "image_token": "<img>", "phase": 2}
    keys = CHAT | {"read_hook": "finetuning_llava_hook", "read_hook_kwargs": kwargs}

    with pytest.raises(Invalid, match="no turn that holds the image_token"):
        bench.run([{"image": "cat.jpg", "turns": turns}], **keys)


def test_chats_as_apis_log_them(bench):
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": " two"}]
    messages = [
        {"role": "developer", "content": "Rules"},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": "Wrong", "weight": 0},
        {"role": "user", "content": "Again"},
        {"role": "assistant", "content": None, "tool_calls": [CALL], "weight": 0},
        {"role": "tool", "content": "rain"},
        {"role": "assistant", "content": "Right", "weight": 1},
    ]
    template = each("{{ m.content or m.tool_calls[0].function.name }}{{ eos_token }}")

    output = bench.run([{"messages": messages}], chat_template=template, **CHAT)

    turns = ["Rules", "One two", "Wrong", "Again", "sky", "rain", "⟦Right", "⟧"]
    assert output.marked() == [EOS.join(turns)]
    with pytest.raises(Invalid, match="more than text parts"):
        bench.run([conversation([{"type": "image_url"}], "A cat")], **CHAT)


def test_roles_are_found_without_a_key_and_unknown_ones_are_warned_of(bench):
    turns = [{"from": role, "content": role} for role in ("system", "human", "gtp", "human", "gpt")]
    keys = CHAT | {"read_hook_kwargs": {"multi_turn_key": "turns"}}

    output = bench.run([{"turns": turns}], chat_template=each("{{ m.content }}\n"), **keys)

    assert output.marked() == ["system\nhuman\ngtp\nhuman\n⟦gpt⟧\n"]
    assert "a turn has a role that is unknown, so it goes untrained" in output.stats["warnings"]


def test_a_reply_is_trained_from_its_start_where_the_template_would_write_that_too(bench):
    template = each(
        "{{ m.role }}\n{% if loop.last and '</think>' not in m.content %}<think>\n</think>"
        "{% endif %}{{ m.content }}{{ eos_token }}"
    )
    records = [conversation("Q", "<think>\nHm</think>A"), conversation("Q", "A")]

    assert bench.run(records, chat_template=template, **CHAT).marked() == [
        f"user\nQ{EOS}assistant\n⟦<think>\nHm</think>A{EOS}⟧",
        f"user\nQ{EOS}assistant\n<think>\n</think>⟦A{EOS}⟧",
    ]
