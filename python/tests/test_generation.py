import pickle

import numpy as np
import opsmith
import pytest
import torch
import transformers as hf
from opsmith._sampling import Sampler

SIZES = {
    "vocab_size": 211,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
    "pad_token_id": 0,
}
GROUPED = SIZES | {"num_key_value_heads": 2}
WINDOWED = GROUPED | {
    "head_dim": 24,
    "sliding_window": 9,
    "layer_types": ["sliding_attention", "full_attention"],
}
DECODERS = {
    "llama": lambda: hf.LlamaConfig(**GROUPED),
    "gpt2": lambda: hf.GPT2Config(**SIZES),
    "qwen3": lambda: hf.Qwen3Config(**GROUPED, head_dim=32),
    "gemma2": lambda: hf.Gemma2Config(**WINDOWED, attn_implementation="eager"),
    "gemma3": lambda: hf.Gemma3TextConfig(**WINDOWED),
    "phi": lambda: hf.PhiConfig(**SIZES),
}
ENCODER_DECODERS = {
    "t5": lambda: hf.T5Config(
        vocab_size=211,
        d_model=48,
        d_kv=12,
        d_ff=64,
        num_layers=2,
        num_heads=4,
        initializer_factor=3.0,
        decoder_start_token_id=0,
    ),
    "bart": lambda: hf.BartConfig(
        vocab_size=211,
        d_model=48,
        encoder_layers=2,
        decoder_layers=1,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        init_std=0.4,
    ),
}
CONTEXT = 400


def made(config, kind=hf.AutoModelForCausalLM):
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    model.generation_config.eos_token_id = None
    model.generation_config.forced_eos_token_id = None
    return model


def text(length, seed=1):
    return np.random.default_rng(seed).integers(3, 211, length).tolist()


def greedy(model, tokens, count):
    tokens = torch.tensor([tokens])
    options = {"max_new_tokens": count, "do_sample": False}
    result = model.generate(tokens, attention_mask=torch.ones_like(tokens), **options)
    return result[0, -count:].tolist()


@pytest.fixture(scope="module")
def llama():
    model = made(DECODERS["llama"]())
    return model, opsmith.compile_generator(model, context=CONTEXT, all_logits=True)


@pytest.mark.parametrize("family", [it for it in DECODERS if it != "llama"])
def test_a_decoder_gives_the_greedy_text_of_transformers(family):
    model = made(DECODERS[family]())
    generator = opsmith.compile_generator(model, context=CONTEXT)
    for prompt in (text(1), text(300)):
        ours = list(generator.generate(prompt, max_tokens=20))
        assert ours == greedy(model, prompt, 20)
    expected = model(torch.tensor([prompt])).logits[0, -1:]
    ours = generator.conversation().logits(prompt)
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("family", ENCODER_DECODERS)
def test_an_encoder_decoder_gives_the_greedy_text_of_transformers(family):
    model = made(ENCODER_DECODERS[family](), hf.AutoModelForSeq2SeqLM)
    conversation = opsmith.compile_generator(model, context=CONTEXT).conversation()
    with pytest.raises(opsmith.Error, match="no source has been encoded"):
        next(conversation.generate())
    # The second source leaves stale keys behind it.
    for source in (text(150), text(5, seed=2)):
        ours = list(conversation.generate(source=source, max_tokens=20))
        assert ours == greedy(model, source, 20)
    given = {"decoder_input_ids": torch.tensor([text(30)])}
    expected = model(torch.tensor([source]), **given).logits[0, -1:]
    ours = conversation.logits(text(30))
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-3)
    with pytest.raises(opsmith.ContextFull, match="a source has at most 399"):
        conversation.encode(text(CONTEXT))


def test_a_conversation_may_grow_fork_and_go_back(llama):
    model, generator = llama
    first = generator.conversation()
    start = text(290)
    assert list(first.generate(start, max_tokens=9)) == greedy(model, start, 9)
    second = first.copy()
    edited = start[:100] + text(7, seed=3)
    for conversation, tokens in [(first, edited), (second, start + text(50, seed=4))]:
        expected = model(torch.tensor([tokens])).logits[0, -60:]
        ours = conversation.logits(tokens, last=60)
        torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4)


def test_a_full_context_is_an_error_that_says_so(llama):
    model, generator = llama
    prompt, ours = text(CONTEXT - 2), []
    with pytest.raises(opsmith.ContextFull, match="the context is full: it holds 400"):
        ours.extend(generator.generate(prompt))
    assert ours == greedy(model, prompt, 3)
    with pytest.raises(opsmith.Error, match="the context is full: it holds 400"):
        generator.model(torch.tensor([text(3)]), torch.tensor(CONTEXT - 2))


def test_generation_stops_before_a_stop_token_and_follows_its_seed(llama):
    model, generator = llama
    expected = greedy(model, text(4), 8)
    ours = list(generator.generate(text(4), stop=[expected[5]]))
    assert ours == expected[: expected.index(expected[5])]
    twin = pickle.loads(pickle.dumps(generator))
    options = {"max_tokens": 12, "temperature": 1.5, "top_p": 0.9}
    draws = [
        list(each.generate(text(4), seed=seed, **options))
        for each, seed in [(generator, 1), (twin, 1), (generator, 2)]
    ]
    assert draws[0] == draws[1] != draws[2]


def test_saving_replaces_only_our_own_weights(llama, tmp_path):
    for _ in range(2):
        llama[1].save(tmp_path / "net.so")
    (tmp_path / "net.weights").write_text("another program's")
    with pytest.raises(opsmith.Error, match="opsmith did not write this weights file"):
        llama[1].save(tmp_path / "net.so")
    assert (tmp_path / "net.weights").read_text() == "another program's"


@pytest.mark.parametrize(
    "top_k, top_p", [(None, 1.0), (40, 1.0), (None, 0.8), (9, 0.5)]
)
def test_sampling_has_the_distribution_of_transformers(top_k, top_p):
    logits = torch.randn(1, 500, generator=torch.Generator().manual_seed(0)) * 3
    expected = hf.TemperatureLogitsWarper(0.7)(None, logits)
    expected = hf.TopKLogitsWarper(top_k or 500)(None, expected)
    expected = hf.TopPLogitsWarper(top_p)(None, expected).softmax(-1)[0]
    tokens, weights = Sampler(0.7, top_k, top_p).candidates(logits[0].numpy())
    ours = np.zeros(500)
    ours[tokens] = weights
    np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_a_quantised_model_has_a_cache_of_half_the_size(llama):
    model, plain = llama
    narrow = opsmith.compile_generator(model, context=CONTEXT, quantize="f16")
    expected = model(torch.tensor([text(200)])).logits[0, -1:]
    ours = narrow.conversation().logits(text(200))
    torch.testing.assert_close(ours, expected, rtol=0.05, atol=0.05)
    sizes = [len(it.model.session().save()) for it in (plain, narrow)]
    assert sizes[0] - sizes[1] == 2 * 2 * CONTEXT * 32 * 2


class Recall(torch.nn.Module):
    """A cache of 2 MiB, whose first rows are filled."""

    def __init__(self):
        super().__init__()
        self.rows = torch.nn.Buffer(torch.zeros(2, 8192, 32))
        self.rows[:, :40].normal_()

    def forward(self, new, position):
        self.rows.index_copy_(1, position, new)
        seen = torch.arange(8192) <= position[:, None]
        return torch.nn.functional.scaled_dot_product_attention(
            new, self.rows, self.rows, seen
        )


def test_the_empty_part_of_a_cache_is_not_stored():
    model, step = Recall(), (torch.randn(2, 1, 32), torch.tensor([100]))
    compiled = opsmith.compile(model, step)
    assert len(pickle.dumps(compiled)) < 500_000
    torch.testing.assert_close(compiled.session()(*step), model(*step))


def test_a_value_that_a_narrow_cache_cannot_hold_is_refused():
    model, step = Recall(), (torch.full((2, 1, 32), 1e5), torch.tensor([40]))
    with pytest.raises(opsmith.Error, match="too large for a cache in float16"):
        opsmith.compile(model, step, quantize="int8")(*step)
    ours = opsmith.compile(model, step, quantize="bf16")(*step)
    torch.testing.assert_close(ours, model(*step), rtol=2**-8, atol=0)
