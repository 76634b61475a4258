"""Runs the examples of docs/generation.md as their users do."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers as hf

EXAMPLES = Path(__file__).parents[2] / "examples"
TEMPLATE = (
    "{% for message in messages %}{{ message.role.strip() }} {{ message.content }} {{ eos_token }} "
    "{% endfor %}{% if add_generation_prompt %}assistant{% endif %}"
)


def require(tool):
    if not os.environ.get("OPSMITH_REQUIRE_TOOLS") and shutil.which(tool) is None:
        pytest.skip(f"{tool} is not installed")


def run(*command, **options):
    result = subprocess.run(
        command, capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_chat_program_answers_as_transformers_does(tmp_path):
    require("cargo")
    words = ["<end>", "user", "assistant", *"abcdefghijklm"]
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({it: at for at, it in enumerate(words)})
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", chat_template=TEMPLATE
    )
    config = hf.LlamaConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.5,
        eos_token_id=0,
    )
    model = hf.LlamaForCausalLM(config).eval()
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "saved")

    lines, messages = ["a b c", "d", "m k a e"], []
    for line in lines:
        messages.append({"role": "user", "content": line})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        reply = model.generate(**prompt, max_new_tokens=256)[
            0, prompt.input_ids.shape[1] :
        ]
        messages.append(
            {
                "role": "assistant",
                "content": tokenizer.decode(reply, skip_special_tokens=True),
            }
        )
    expected = [message["content"] for message in messages[1::2]]
    assert any(expected)

    chat, folder = EXAMPLES / "chat", tmp_path / "model"
    run(sys.executable, chat / "export.py", tmp_path / "saved", "--out", folder)
    replies = run("cargo", "run", "--", folder, cwd=chat, input="\n".join(lines))
    assert replies.splitlines() == expected


def test_whisper_hears_what_transformers_does(tmp_path):
    require("espeak-ng")
    import soundfile
    import soxr

    wav, name = tmp_path / "speech.wav", "openai/whisper-tiny"
    run(
        "espeak-ng",
        "-v",
        "en-us",
        "-s",
        "140",
        "-w",
        wav,
        "The weather is very nice today.",
    )
    heard = run(sys.executable, EXAMPLES / "whisper/transcribe.py", wav).strip()

    processor = hf.AutoProcessor.from_pretrained(name)
    model = hf.AutoModelForSpeechSeq2Seq.from_pretrained(name, dtype=torch.float32)
    wave = soxr.resample(*soundfile.read(wav, dtype="float32"), 16000)
    features = processor(wave, sampling_rate=16000, return_tensors="pt")
    tokens = model.generate(**features, language="en", task="transcribe")
    assert heard == processor.decode(tokens[0], skip_special_tokens=True).strip()
    assert len(heard.split()) > 3
