"""Generates tokens with a compiled transformers model."""

import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ._command import Error
from ._compiled import CompiledModel, compile_entries
from ._sampling import Sampler
from ._sessions import Session

DEFAULT_CONTEXT = 4096
# A longer prompt goes in pieces, which bounds the workspace.
PIECE = 256

Tokens: TypeAlias = Sequence[int] | np.ndarray | Tensor


class ContextFull(Error):
    """A conversation that has outgrown the context that its model was compiled for."""


def _as_list(tokens: Tokens) -> list[int]:
    given = torch.as_tensor(tokens)
    if given.numel() == 0:
        return []
    if given.is_floating_point() or given.shape[:-1] not in [(), (1,)]:
        raise ValueError(
            f"expected one sequence of token numbers, not {given.dtype}{list(given.shape)}"
        )
    return given.flatten().tolist()


@dataclass(frozen=True)
class Generator:
    """What `compile_generator` returns. It may be pickled, and shared among threads."""

    # Its entries are `decode(tokens, start)` and, with an encoder, `encode(source)`.
    model: CompiledModel
    context: int
    stop: tuple[int, ...]
    # What a decoder starts from, if it has an encoder.
    first_token: int | None
    all_logits: bool
    reads_text: bool

    def conversation(self) -> "Conversation":
        """An empty one, in a session of its own."""
        return Conversation(self, self.model.session())

    def generate(self, tokens: Tokens = (), **options: Any) -> Iterator[int]:
        """`Conversation.generate` in a new conversation."""
        return self.conversation().generate(tokens, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as a shared library, and its weights beside it."""
        self.model.save(path)


class Conversation:
    """A cache, and the tokens that it holds. It serves one thread at a time.

    Each call is given all the tokens so far, and computes those that the cache lacks. So a caller
    may add to them, or take some back.
    """

    def __init__(self, generator: Generator, session: Session) -> None:
        self._generator, self._session = generator, session
        self._cached: list[int] = []

    def copy(self) -> "Conversation":
        """One that goes on from here by itself."""
        other = Conversation(self._generator, self._session.copy())
        other._cached = list(self._cached)
        return other

    def __copy__(self) -> "Conversation":
        return self.copy()

    def encode(self, source: Any) -> None:
        """Gives the decoder a new source: tokens, or a tensor like the one that was compiled for."""
        generator = self._generator
        if "encode" not in generator.model.entries:
            raise ValueError("the model has no encoder, so it takes no source")
        if generator.reads_text:
            source = torch.tensor([_as_list(source)], dtype=torch.int64)
            if source.numel() >= generator.context:
                raise ContextFull(
                    f"the context is full: a source has at most {generator.context - 1} "
                    f"tokens, and this has {source.numel()}"
                )
        self._session.call("encode", source)
        self._cached = []

    def logits(self, tokens: Tokens, last: int = 1) -> Tensor:
        """A row for what follows each of the `last` tokens. More than one needs `all_logits`."""
        return self._logits(_as_list(tokens), last)

    def _logits(self, tokens: list[int], last: int) -> Tensor:
        context = self._generator.context
        if not 1 <= last <= len(tokens):
            raise ValueError(f"{len(tokens)} tokens do not give {last} rows of logits")
        if last > 1 and not self._generator.all_logits:
            raise ValueError("for more than one row, compile with `all_logits=True`")
        if len(tokens) > context:
            raise ContextFull(
                f"the context is full: it holds {context} tokens, and the conversation "
                f"has {len(tokens)}"
            )
        first = len(tokens) - last
        kept = min(len(self._cached), first)
        if self._cached[:kept] != tokens[:kept]:
            kept = next(at for at in range(kept) if self._cached[at] != tokens[at])
        del self._cached[kept:]
        rows, length = [], min(PIECE, context - 1)
        for start in range(kept, len(tokens), length):
            piece = tokens[start : start + length]
            logits = self._session(torch.tensor([piece]), torch.tensor(start))
            self._cached += piece
            if start + len(piece) > first:
                rows.append(logits)
        return torch.cat(rows)[-last:]

    def generate(
        self,
        tokens: Tokens = (),
        *,
        source: Any = None,
        max_tokens: int | None = None,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        stop: Collection[int] | None = None,
        seed: int | None = None,
    ) -> Iterator[int]:
        """Yields what follows `tokens`, until before one of `stop`, which are by default the model's.

        `source` is for `encode`. Without a `seed`, PyTorch's generator gives one.
        """
        sampler, so_far = Sampler(temperature, top_k, top_p), _as_list(tokens)
        generator = self._generator
        if max_tokens is not None and max_tokens < 0:
            raise ValueError(f"max_tokens must be 0 or more, not {max_tokens}")
        if not so_far and generator.first_token is None:
            raise ValueError("there must be at least one token to go on from")
        so_far = so_far or [generator.first_token or 0]
        if source is not None:
            self.encode(source)
        if seed is None and temperature > 0:
            seed = int(torch.empty((), dtype=torch.int64, device="cpu").random_())
        random = np.random.default_rng(seed)
        ends = set(generator.stop if stop is None else map(int, stop))

        def stream() -> Iterator[int]:
            while True:
                token = sampler.choose(self._logits(so_far, 1)[0].cpu().numpy(), random)
                if token in ends:
                    return
                so_far.append(token)
                yield token

        return itertools.islice(stream(), max_tokens)


def compile_generator(
    model: Any,
    *,
    context: int | None = None,
    source: Tensor | None = None,
    all_logits: bool = False,
    **options: Any,
) -> Generator:
    """Compiles a causal or an encoder-decoder model of transformers, with the options of `compile`.

    `context` is how many tokens a conversation may have: by default the model's own limit, up to
    4,096. `source` is an example for an encoder that does not take tokens, such as Whisper's.
    """
    from ._decoder import Decoder

    if not (hasattr(model, "can_generate") and model.can_generate()):
        raise ValueError(
            f"{type(model).__name__} is not a transformers model that generates"
        )
    if context is None:
        config = model.config.get_text_config(decoder=True)
        names = ("max_position_embeddings", "max_target_positions")
        limits = [getattr(config, it, None) or DEFAULT_CONTEXT for it in names]
        context = min(DEFAULT_CONTEXT, *limits)
    if context < 4:
        raise ValueError(f"context must be at least 4, not {context}")
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.no_grad():
            decoder = Decoder(model.eval(), context, all_logits, source)
            compiled = compile_entries(decoder.entries(), **options)
    finally:
        for module, mode in modes.items():
            module.training = mode
    settings = model.generation_config
    ends = () if settings.eos_token_id is None else _as_list(settings.eos_token_id)
    first = settings.decoder_start_token_id if decoder.has_encoder else None
    return Generator(
        compiled, context, tuple(ends), first, all_logits, decoder.reads_text
    )
