"""The cases of linear attention."""

from .case import Case

# Heads, heads of the keys, key dim, value dim, and whether the delta rule applies.
LAYERS = {
    "delta-16": (16, 16, 128, 128, True),  # Qwen3.5-0.8B
    "delta-32": (32, 16, 128, 128, True),  # Qwen3.5-4B
    "mamba-48": (48, 1, 128, 64, False),  # Granite 4.0 H Tiny
}


def linear_attention_cases(batch: int, tokens: int) -> list[Case]:
    """Only the bytes that a call reads count as streamed, though it writes as many."""
    cases = []
    for name, (heads, key_heads, key_dim, value_dim, delta_rule) in LAYERS.items():
        fields: dict[str, int | str] = {
            "batch": batch,
            "tokens": tokens,
            "heads": heads,
            "key_heads": key_heads,
            "key_dim": key_dim,
            "value_dim": value_dim,
            "delta_rule": int(delta_rule),
            "copies": 1,
        }
        state = batch * heads * key_dim * value_dim
        flops = (6 if delta_rule else 4) * tokens * state
        cases.append(Case(f"{name}-{batch}x{tokens}", "linear-attention", fields, flops, 4 * state))
    return cases
