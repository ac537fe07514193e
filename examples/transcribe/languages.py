"""Follows the language of a recording from window to window."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

CONFIDENT, LEAD = 0.5, 2  # A confident guess has this probability, and this many times the next.
CERTAIN = 0.9  # Below this probability, a window may hold a second language.


@dataclass(frozen=True)
class Guess:
    """What the model takes the language of some speech for."""

    language: list[int]  # one token, or none for an English-only model
    is_brief: bool = False
    is_confident: bool = True
    may_be_mixed: bool = False

    @classmethod
    def among(cls, candidates: list[int], probabilities: Sequence[float], is_brief: bool) -> Self:
        """Brief speech says little about its language, whatever the probabilities are."""
        if len(candidates) <= 1:
            return cls(candidates)
        second, best = sorted(probabilities)[-2:]
        return cls(
            language=[candidates[np.argmax(probabilities)]],
            is_brief=is_brief,
            is_confident=not is_brief and best >= max(CONFIDENT, LEAD * second),
            may_be_mixed=not is_brief and best < CERTAIN,
        )

    def after(self, in_use: Self | None) -> Self:
        """Return the guess that holds. A word or two at the start bind no later window."""
        return self if in_use is None or in_use.is_brief or self.is_confident else in_use
