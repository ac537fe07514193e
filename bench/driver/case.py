"""What a suite is made of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """One problem. `fields` go to the contestants; the rest is for the report."""

    label: str
    family: str
    fields: dict[str, int | str]
    flops: float = 0
    weight_bytes: int = 0  # of the operands that a model would stream from memory
    from_memory: bool = False
    suite: str = ""
    baseline: str = ""  # in low precision, the label of the same problem in f32
    kind: str = ""  # in low precision, what it is averaged with
    least_seconds: float = 0  # in a round, whatever --seconds says

    @property
    def request(self) -> dict[str, object]:
        return {"case": self.name, "family": self.family, **self.fields}

    @property
    def is_timed(self) -> bool:
        return self.family not in ("perplexity", "memory")

    @property
    def is_f32(self) -> bool:
        """Whether all its operands are f32: the activations, the weights and the KV cache."""
        return all(self.fields.get(key, "f32") == "f32" for key in ("type", "weights", "cache"))

    @property
    def name(self) -> str:
        return f"{self.suite}/{self.label}"
