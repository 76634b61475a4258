"""Prints the speech in a WAV file. Whisper's encoder and decoder are two entries of one model."""

import argparse
import sys

import numpy as np
import opsmith
import soundfile
import soxr
import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("wav")
    add("--model", default="openai/whisper-tiny", help="a name on the hub, or a folder")
    add("--language", default="en", help="default: %(default)s")
    add("--quantize", choices=["int8", "int4", "f16", "bf16"])
    options = parser.parse_args()

    try:
        channels, rate = soundfile.read(options.wav, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        sys.exit(f"error: {error}")
    processor = transformers.AutoProcessor.from_pretrained(options.model)
    extractor, tokenizer = processor.feature_extractor, processor.tokenizer
    wave = soxr.resample(channels.mean(axis=1), rate, extractor.sampling_rate)

    def features(window: np.ndarray) -> torch.Tensor:
        made = extractor(
            window, sampling_rate=extractor.sampling_rate, return_tensors="pt"
        )
        return made.input_features

    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(
        options.model, dtype=torch.float32
    )
    if model.generation_config.is_multilingual:
        tokenizer.set_prefix_tokens(language=options.language, task="transcribe")
    prompt = tokenizer.prefix_tokens
    generator = opsmith.compile_generator(
        model, source=features(np.zeros(1, np.float32)), quantize=options.quantize
    )
    conversation = generator.conversation()
    # The model hears half a minute at a time.
    for start in range(0, len(wave), extractor.n_samples):
        source = features(wave[start : start + extractor.n_samples])
        tokens = conversation.generate(
            prompt, source=source, max_tokens=generator.context - len(prompt)
        )
        print(tokenizer.decode(list(tokens), skip_special_tokens=True).strip())


if __name__ == "__main__":
    main()
