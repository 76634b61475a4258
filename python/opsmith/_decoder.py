"""A transformers model as entries over caches that are its own buffers.

This is the only module that imports transformers, and nothing imports it until it is needed.
"""

import inspect
from typing import Any

import torch
from torch import Tensor
from transformers import cache_utils as caches

from ._command import Error
from ._compiled import Entry

PLAIN_LAYERS = (caches.DynamicLayer, caches.DynamicSlidingWindowLayer)


class _Layer(caches.StaticLayer):
    """Keys and values that are written from `start` on. A window is left to the model's mask."""

    def __init__(self, keys: Tensor, values: Tensor, start: Tensor | int) -> None:
        super().__init__(max_cache_len=keys.shape[2])
        self.keys, self.values, self._start = keys, values, start
        self.is_initialized = True

    def get_seq_length(self) -> Any:
        return self._start

    def update(
        self, keys: Tensor, values: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        positions = self._start + torch.arange(keys.shape[2], device=keys.device)
        self.keys.index_copy_(2, positions, keys)
        self.values.index_copy_(2, positions, values)
        return self.keys, self.values


class _SourceLayer(_Layer):
    """Notes the encoder's keys and values, and leaves the model its own."""

    def update(
        self, keys: Tensor, values: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        super().update(keys, values)
        return keys, values


class Decoder(torch.nn.Module):
    """`source` is an example of the encoder's input if that is not text, and fixes its shape."""

    def __init__(
        self, model: Any, context: int, all_logits: bool, source: Tensor | None
    ) -> None:
        super().__init__()
        self.model, self.context, self.all_logits = model, context, all_logits
        self.has_encoder = bool(model.config.is_encoder_decoder)
        self.reads_text = model.main_input_name == "input_ids"
        parameters = inspect.signature(model.forward).parameters
        self.cache_name = "cache" if "cache" in parameters else "past_key_values"
        self.example = torch.zeros(1, 2, dtype=torch.int64, device=model.device)
        self.source = self.example if self.reads_text else source
        if self.source is None:
            raise ValueError(
                f"the encoder takes `{model.main_input_name}`: give an example as `source`"
            )

        # What the model puts in a cache that grows says what a fixed one must hold.
        outputs = model(**self._inputs(self.source, self.example), use_cache=True)
        cache = next(
            (it for it in outputs.values() if isinstance(it, caches.Cache)), None
        )
        if cache is None:
            raise Error(f"{type(model).__name__} keeps no cache of keys and values")
        self.counts: dict[str, int] = {}
        self._add_buffers("own", getattr(cache, "self_attention_cache", cache), context)
        if self.has_encoder:
            _, length, self.width = outputs.encoder_last_hidden_state.shape
            self.capacity = context if self.reads_text else length
            self._add_buffers("source", cache.cross_attention_cache, self.capacity)
            self.source_length = torch.nn.Buffer(self.example.new_zeros(()))

    def _inputs(self, source: Tensor, tokens: Tensor) -> dict[str, Tensor]:
        if not self.has_encoder:
            return {"input_ids": tokens}
        return {self.model.main_input_name: source, "decoder_input_ids": tokens}

    def _add_buffers(self, kind: str, cache: Any, capacity: int) -> None:
        # A cache may have layers for the encoder's depth, of which a shallower decoder uses some.
        layers = list(cache.layers)
        while layers and type(layers[-1]) in PLAIN_LAYERS and layers[-1].keys is None:
            layers.pop()
        self.counts[kind] = len(layers)
        for number, layer in enumerate(layers):
            if type(layer) not in PLAIN_LAYERS or layer.keys is None:
                raise Error(
                    f"layer {number} of {type(self.model).__name__} keeps a "
                    f"{type(layer).__name__}, not plain keys and values"
                )
            for name in ("keys", "values"):
                seen = getattr(layer, name)
                zeros = seen.new_zeros(1, seen.shape[1], capacity, seen.shape[3])
                self.register_buffer(f"{kind}_{name}_{number}", zeros)

    def _cache(self, kind: str, layer: type[_Layer], start: Tensor | int) -> Any:
        def buffers(number: int) -> list[Any]:
            return [getattr(self, f"{kind}_{it}_{number}") for it in ("keys", "values")]

        pairs = map(buffers, range(self.counts[kind]))
        return caches.Cache(
            layers=[layer(keys, values, start) for keys, values in pairs]
        )

    def encode(self, source: Tensor) -> Tensor:
        """Fills the decoder's view of the source, and gives its length.

        The model does that on its first token. The compiler drops the rest of that work.
        """
        cache = caches.EncoderDecoderCache(
            caches.DynamicCache(), self._cache("source", _SourceLayer, 0)
        )
        inputs = self._inputs(source, source.new_zeros(1, 1, dtype=torch.int64))
        outputs = self.model(**inputs, **{self.cache_name: cache}, use_cache=True)
        self.source_length.fill_(outputs.encoder_last_hidden_state.shape[1])
        return self.source_length.clone()

    def decode(self, tokens: Tensor, start: Tensor) -> Tensor:
        """The logits that follow `tokens`, which take the positions from `start` on."""
        torch._assert_async(
            start + tokens.shape[1] <= self.context,
            f"the context is full: it holds {self.context} tokens",
        )
        cache, inputs = self._cache("own", _Layer, start), {"input_ids": tokens}
        if self.has_encoder:
            torch._assert_async(self.source_length > 0, "no source has been encoded")
            filled = self._cache("source", _Layer, self.capacity)
            cache = caches.EncoderDecoderCache(cache, filled)
            # Only their shape matters, since the cache has all that is made of them.
            shape = (1, self.capacity, self.width)
            states = tokens.new_zeros(shape, dtype=self.model.dtype)
            inputs = {"decoder_input_ids": tokens, "encoder_outputs": (states,)}
            if self.reads_text:
                positions = torch.arange(self.capacity, device=tokens.device)
                inputs["attention_mask"] = positions[None] < self.source_length
        wanted = slice(None) if self.all_logits else slice(-1, None)
        with self.model.get_output_embeddings().register_forward_pre_hook(
            lambda _, arguments: (arguments[0][:, wanted], *arguments[1:])
        ):
            outputs = self.model(**inputs, **{self.cache_name: cache}, use_cache=True)
        return outputs.logits[0, wanted].float()

    def entries(self) -> dict[str, Entry]:
        def sized(name: str) -> dict[int, Any]:
            # Export would take an input as long as a whole cache for a special case.
            return {1: torch.export.Dim(name, min=1, max=self.context - 1)}

        start = self.example.new_zeros(())
        shapes = (sized("tokens"), None)
        entries = {"decode": Entry(self.decode, (self.example, start), None, shapes)}
        if self.has_encoder:
            shape = (sized("source"),) if self.reads_text else None
            entries["encode"] = Entry(self.encode, (self.source,), None, shape)
        return entries
