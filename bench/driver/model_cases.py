"""The cases that run a whole model. models/prepare.py makes their files."""

import dataclasses

from .case import Case


def model(label: str, family: str, batch: int, length: int) -> Case:
    """The tolerance is a share of the largest output."""
    sizes = {"batch": batch, "length": length, "cached": 0}
    return Case(label, family, {"model": family, **sizes, "tolerance": "1e-4"})


def decoder(phase: str, length: int, weights: str) -> Case:
    """`phase` is prefill for all the tokens, or decode for the last, with the others cached."""
    case = model(f"decoder-{phase}-{length}", "decoder", 1, length)
    case.fields.update(weights=weights, cached=length - 1 if phase == "decode" else 0)
    if weights == "f32":
        return case
    case.fields.update(tolerance={"int8": "0.1", "int4": "0.6"}[weights])
    return dataclasses.replace(
        case,
        label=f"{case.label}-{weights}",
        baseline=case.label,
        kind=f"decoder {phase} {weights}",
    )


def resnet_in_8_bits() -> list[Case]:
    """And what it is compared with: f32 with Winograd off."""
    plain = model("resnet18-direct", "resnet", 1, 224 * 224 * 3)
    quantized = plain.fields | {"weights": "int8", "tolerance": "0.05"}
    return [
        dataclasses.replace(plain, fields=plain.fields | {"weights": "f32"}),
        Case("resnet18-int8", "resnet", quantized, baseline=plain.label, kind="resnet int8"),
    ]


def whisper(size: str, weights: str) -> Case:
    """From 30 s of a spectrogram to its tokens, of which `tolerance` may be other than was said."""
    sizes = {"batch": 1, "length": 3000, "once": 1}
    fields: dict[str, int | str] = {"model": f"whisper-{size}", "weights": weights, **sizes}
    return Case(f"whisper-{size}-{weights}", "whisper", fields | {"tolerance": "0.25"})


def perplexity(weights: str) -> Case:
    return Case(
        f"perplexity-{weights}",
        "perplexity",
        {"model": "decoder", "weights": weights, "windows": 8, "length": 512},
        baseline="" if weights == "f32" else "perplexity-f32",
    )


def _feeding(name: str, length: int, cached: int, weights: str = "q4_k_m") -> dict[str, int | str]:
    sizes = {"batch": 1, "length": length, "cached": cached}
    return {"model": name, "weights": weights, **sizes, "tolerance": "0.4"}


def gguf_speeds(name: str, weights: str = "q4_k_m") -> list[Case]:
    decode = _feeding(name, 64, 63, weights)
    return [
        Case(f"{name}-prefill-512", "decoder", _feeding(name, 512, 0, weights) | {"once": 1}),
        Case(f"{name}-decode-64", "decoder", decode, from_memory=True, least_seconds=0.5),
    ]


def gguf_model(name: str) -> list[Case]:
    """Everything that is measured on a model's Q4_K_M file."""
    scoring = perplexity("f32").fields | {"model": name, "weights": "q4_k_m"}
    return [
        *gguf_speeds(name),
        Case(f"{name}-memory", "memory", _feeding(name, 512, 0)),
        Case(f"{name}-perplexity", "perplexity", scoring),
        Case(f"{name}-divergence", "perplexity", scoring | {"windows": 1, "divergence": 1}),
    ]


def serving_model(name: str) -> list[Case]:
    """Decode of a model's Q4_K_M file, with the best cache of each side, and what 8 bits cost."""
    file: dict[str, int | str] = {"model": name, "weights": "q4_k_m"}

    def decoding(batch: int, length: int) -> Case:
        sizes = {"batch": batch, "length": length, "cached": length - 1}
        fields: dict[str, int | str] = {**file, **sizes, "tolerance": "0.4"}
        fields |= {"once": 1, "any_cache": 1}
        return Case(f"{name}-decode-{batch}x{length}", "decoder", fields, least_seconds=2)

    def perplexities(label: str, fields: dict[str, int | str]) -> list[Case]:
        labels = {cache: f"{label}-perplexity-{cache}-cache" for cache in ("f32", "f16", "int8")}
        return [
            Case(
                each,
                "perplexity",
                fields | {"cache": cache},
                baseline="" if cache == "f32" else labels["f32"],
            )
            for cache, each in labels.items()
        ]

    return [
        decoding(16, 64),
        decoding(1, 8000),
        *perplexities("smollm2-135m", perplexity("f32").fields),
        *perplexities(name, perplexity("f32").fields | file),
    ]
