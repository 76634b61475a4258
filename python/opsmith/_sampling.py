"""Chooses a token from logits."""

from dataclasses import dataclass

import numpy as np

from ._command import Error


@dataclass(frozen=True)
class Sampler:
    """The filters apply in this order, and a temperature of 0 takes the likeliest token."""

    temperature: float
    top_k: int | None
    top_p: float

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < float("inf"):
            raise ValueError(f"temperature must be 0 or more, not {self.temperature}")
        if self.top_k is not None and self.top_k < 1:
            raise ValueError(f"top_k must be at least 1, not {self.top_k}")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {self.top_p}")

    def candidates(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that may be chosen, and their probabilities."""
        best = logits.argmax()
        if not np.isfinite(logits[best]):
            raise Error(f"the model's highest logit is {logits[best]}")
        if self.temperature == 0:
            return np.array([best]), np.ones(1)
        tokens = np.arange(len(logits))
        if self.top_k is not None and self.top_k < len(logits):
            tokens = np.argpartition(logits, -self.top_k)[-self.top_k :]
        weights = np.exp(
            (logits[tokens].astype(float) - logits[best]) / self.temperature
        )
        weights /= weights.sum()
        if self.top_p < 1:
            # The others weigh less than what is cut off, so they need no sorting.
            likely = np.flatnonzero(weights >= (1 - self.top_p) / len(weights))
            order = likely[np.argsort(-weights[likely], kind="stable")]
            kept = order[: np.searchsorted(weights[order].cumsum(), self.top_p) + 1]
            tokens, weights = tokens[kept], weights[kept] / weights[kept].sum()
        return tokens, weights

    def choose(self, logits: np.ndarray, random: np.random.Generator) -> int:
        tokens, weights = self.candidates(logits)
        return int(random.choice(tokens, p=weights))
