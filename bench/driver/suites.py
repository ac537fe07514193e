"""Every shape that the benchmark times. Contestants get theirs from here."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable
from itertools import product

from .case import Case
from .image_cases import group_norm_cases, resize_cases, transposed_cases
from .model_cases import (
    decoder,
    gguf_model,
    gguf_speeds,
    model,
    perplexity,
    resnet_in_8_bits,
    serving_model,
    whisper,
)
from .recurrent_cases import linear_attention_cases

# CMakeLists.txt reads this line, to compile the contestant with static extents.
TINY_SIZES = (4, 8, 16, 23, 32, 64)


def matmul(
    m: int, n: int, k: int, form: str = "", *, batch: int = 1, dtype: str = "f32", stride: int = 0
) -> Case:
    """`form` is raw, transposed or packed for B, or two letters, as in BLAS, for A and B."""
    parts = (
        f"{m}x{n}x{k}",
        form,
        f"batch{batch}" if batch > 1 else "",
        dtype if dtype != "f32" else "",
        f"stride{stride}" if stride else "",
    )
    fields: dict[str, int | str] = {
        "m": m,
        "n": n,
        "k": k,
        "batch": batch,
        "type": dtype,
        "transpose_a": int(form in ("tn", "tt")),
        "transpose_b": int(form in ("nt", "tt", "transposed")),
        "packed": int(form == "packed"),
        "stride": stride,
        "copies": 1,
    }
    weight_bytes = batch * n * k * (8 if dtype == "f64" else 4)
    return Case(
        "-".join(filter(None, parts)), "matmul", fields, 2 * batch * m * n * k, weight_bytes
    )


def cube(size: int, *, batch: int = 1, dtype: str = "f32") -> Case:
    return matmul(size, size, size, batch=batch, dtype=dtype)


def against_weights(
    rows: Iterable[int], weights: Iterable[tuple[int, int]], forms: Iterable[str]
) -> list[Case]:
    return [matmul(m, n, k, form) for form, (n, k), m in product(forms, weights, rows)]


# Each mix of types: the activations', the weights', and the bits of a weight. u7 is u8 below 128,
# and activations in q8 or coarse are f32 ones that the call quantizes.
MIXES = {
    "f32": ("f32", "f32", 32),
    "bf16": ("bf16", "bf16", 16),
    "f32.bf16": ("f32", "bf16", 16),
    "f32.f16": ("f32", "f16", 16),
    "u7.s8": ("u7", "s8", 8),
    "u8.s8": ("u8", "s8", 8),
    "f32.q8": ("f32", "q8", 8),
    "q8.q8": ("q8", "q8", 8),
    "coarse.q8": ("coarse", "q8", 8),
    "f32.q4": ("f32", "q4", 4),
    "q8.q4": ("q8", "q4", 4),
}


def mixed(m: int, n: int, k: int, form: str, mix: str, phase: str) -> Case:
    plain = matmul(m, n, k, form)
    activations, weights, bits = MIXES[mix]
    return Case(
        f"{plain.label}-{mix}",
        "precision",
        plain.fields | {"activations": activations, "weights": weights},
        plain.flops,
        n * k * bits // 8,  # until a contestant reports what it stores
        baseline="" if mix == "f32" else f"{plain.label}-f32",
        kind="" if mix == "f32" else f"{phase} {form} {mix}",
    )


def precision_cases(
    phase: str, rows: Iterable[int], weights: Iterable[tuple[int, int]]
) -> list[Case]:
    """All the mixes of a shape run in a row, so that drift hits them and their f32 alike."""
    return [
        mixed(m, n, k, form, mix, phase)
        for form, (n, k), m in product(DECODE_FORMS, weights, rows)
        for mix in (MIXES if form == "packed" else ("f32", "bf16", "u8.s8"))
    ]


def gguf_matmul(m: int, n: int, k: int, weights: str) -> Case:
    plain = matmul(m, n, k)
    return Case(
        f"{plain.label}-{weights}",
        "gguf",
        {"m": m, "n": n, "k": k, "model": "blocks", "weights": weights},
        plain.flops,
        baseline="" if weights == "F32" else f"{plain.label}-F32",
        kind=f"gguf {weights}",
        least_seconds=0.1,
    )


def row_kernel(kernel: str, rows: int, columns: int, family: str = "rows") -> Case:
    fields: dict[str, int | str] = {"kernel": kernel, "rows": rows, "columns": columns}
    return Case(f"{kernel}-{rows}x{columns}", family, fields)


def attention(
    batch: int, heads: int, kv_heads: int, keys: int, dim: int, form: str = "full"
) -> Case:
    """`form` is full, causal, or decode for a single query."""
    queries = 1 if form == "decode" else keys
    pairs = keys * (keys + 1) // 2 if form == "causal" else queries * keys
    fields: dict[str, int | str] = {
        "batch": batch,
        "heads": heads,
        "kv_heads": kv_heads,
        "queries": queries,
        "keys": keys,
        "dim": dim,
        "value_dim": dim,
        "causal": int(form == "causal"),
        "copies": 1,
    }
    head_counts = f"{heads}" if heads == kv_heads else f"{heads}:{kv_heads}"
    label = f"{batch}x{head_counts}x{keys}x{dim}" + ("-causal" if form == "causal" else "")
    cache_bytes = 2 * batch * kv_heads * keys * dim * 4
    return Case(label, "attention", fields, 4 * batch * heads * pairs * dim, cache_bytes)


def latent(heads: int, keys: int) -> Case:
    """DeepSeek's decode: one KV head of 576, whose first 512 are V."""
    case = attention(1, heads, 1, keys, 576, "decode")
    fields = case.fields | {"value_dim": 512}
    flops = 2 * heads * keys * (576 + 512)
    return Case(f"{case.label}-latent", "attention", fields, flops, case.weight_bytes // 2)


def with_narrow_cache(case: Case, cache: str) -> Case:
    return dataclasses.replace(
        case,
        label=f"{case.label}-{cache}",
        family="narrow-attention",
        fields=case.fields | {"cache": cache},
        weight_bytes=case.weight_bytes // 2,
        baseline=case.label,
        kind=f"attention-decode {cache}",
    )


def conv(
    batch: int, inputs: int, outputs: int, size: int, filter_size: int, stride: int, groups: int = 1
) -> Case:
    """A square image and filter, padded by half the filter."""
    fields: dict[str, int | str] = {
        "batch": batch,
        "inputs": inputs,
        "outputs": outputs,
        "groups": groups,
        "size": size,
        "filter": filter_size,
        "stride": stride,
    }
    result = "depthwise" if groups == inputs else f"to{outputs}"
    label = f"{batch}x{inputs}x{size}x{size}-{result}-{filter_size}x{filter_size}s{stride}"
    # Products with the padding don't count, as a kernel may skip them.
    reach = range(-(filter_size // 2), filter_size // 2 + 1)
    taps = sum(0 <= centre + step < size for centre in range(0, size, stride) for step in reach)
    return Case(label, "conv", fields, 2 * batch * outputs * (inputs // groups) * taps**2)


def suits_winograd(case: Case) -> bool:
    return [case.fields.get(key) for key in ("filter", "stride", "groups")] == [3, 1, 1]


def conv_layers() -> list[tuple[int, ...]]:
    """Each as (inputs, outputs, size, filter, stride), and the groups if there are several."""
    stages = ((64, 56), (128, 28), (256, 14), (512, 7))
    resnet18 = [(3, 64, 224, 7, 2), *((width, width, size, 3, 1) for width, size in stages)]
    resnet50 = [(64, 64, 56, 1, 1)]
    for width, size in stages:
        resnet50 += [(width, 4 * width, size, 1, 1), (4 * width, width, size, 1, 1)]
    for width, size in stages[:-1]:  # the steps down to the next stage
        resnet18 += [(width, 2 * width, size, 3, 2), (width, 2 * width, size, 1, 2)]
        resnet50 += [(4 * width, 2 * width, size, 1, 1), (4 * width, 8 * width, size, 1, 2)]
    mobilenet = (
        *((32, 112, 1), (96, 112, 2), (144, 56, 1), (144, 56, 2), (192, 28, 1)),
        *((192, 28, 2), (384, 14, 1), (576, 14, 1), (576, 14, 2), (960, 7, 1)),
    )
    depthwise = [(width, width, size, 3, stride, width) for width, size, stride in mobilenet]
    return [*resnet18, *resnet50, *depthwise]


def from_memory(cases: Iterable[Case], uncached_bytes: int) -> list[Case]:
    """The same cases, cycling through so many copies of the weights that no cache holds them."""
    return [
        dataclasses.replace(
            case,
            fields=case.fields | {"copies": math.ceil(uncached_bytes / case.weight_bytes)},
            from_memory=True,
        )
        for case in cases
    ]


DECODE_ROWS = (1, 4, 8)
DECODE_WEIGHTS = ((3072, 768), (768, 3072), (4096, 4096), (49152, 576))
DECODE_FORMS = ("raw", "transposed", "packed")
PREFILL_ROWS = (16, 128, 512)
PREFILL_WEIGHTS = ((1536, 384), (384, 1536), (3072, 768), (768, 3072))
LARGE_SIZES = (512, 1000, 1024, 2048, 4096)
BANDWIDTH_WEIGHTS = ((3072, 768), (4096, 4096))
GGUF_TYPES = (
    *("F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"),
    *("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
    *("TQ1_0", "TQ2_0", "NVFP4"),
)
ROW_KERNELS = ("softmax", "layer_norm", "rms_norm", "gelu")
SMALL_OPS = (
    *("softplus", "exp", "squared_relu", "subtract", "divide", "l2_norm"),
    *("reduce_sum", "reduce_mean", "reduce_max"),
)
ROW_SHAPES = ((1, 4096), (128, 384), (512, 3072), (8, 50257))
ATTENTION_DECODE = (
    attention(1, 9, 3, 512, 64, "decode"),
    attention(1, 32, 8, 4096, 128, "decode"),
    attention(8, 12, 12, 1024, 64, "decode"),
    attention(1, 8, 1, 32768, 128, "decode"),
)

# Each suite, given the number of bytes that is too many for this machine's caches.
SUITES: dict[str, Callable[[int], Iterable[Case]]] = {
    "tiny": lambda _: [*map(cube, TINY_SIZES), cube(16, batch=1000)],
    "decode": lambda _: against_weights(DECODE_ROWS, DECODE_WEIGHTS, DECODE_FORMS),
    "prefill": lambda _: against_weights(PREFILL_ROWS, PREFILL_WEIGHTS, ("raw", "packed")),
    "large": lambda _: [
        *map(cube, LARGE_SIZES),
        *(matmul(size, size, size, "packed") for size in LARGE_SIZES),
        *(cube(size, dtype="f64") for size in (256, 1024, 2048)),
    ],
    "odd": lambda _: [
        matmul(4096, 16, 4096),
        matmul(4096, 1, 4096),
        matmul(64, 64, 16384),
        matmul(2048, 2048, 16),
        matmul(127, 255, 511),
        *(matmul(128, 768, 768, form) for form in ("nn", "nt", "tn", "tt")),
    ],
    "bandwidth": lambda uncached: from_memory(
        against_weights((1,), BANDWIDTH_WEIGHTS, DECODE_FORMS), uncached
    ),
    "precision": lambda _: [
        *precision_cases("decode", DECODE_ROWS, DECODE_WEIGHTS),
        *precision_cases("prefill", PREFILL_ROWS, PREFILL_WEIGHTS),
    ],
    "precision-bandwidth": lambda uncached: from_memory(
        (
            mixed(1, n, k, "packed", mix, "bandwidth")
            for n, k in BANDWIDTH_WEIGHTS
            for mix in ("f32", "f32.bf16", "f32.q8", "q8.q8", "f32.q4", "q8.q4")
        ),
        uncached,
    ),
    "gguf": lambda _: [
        gguf_matmul(m, 4096, 4096, weights) for m, weights in product((1, 8, 256), GGUF_TYPES)
    ],
    "rows": lambda _: [row_kernel(name, *shape) for name in ROW_KERNELS for shape in ROW_SHAPES],
    "small-ops": lambda _: [
        row_kernel(name, *shape, "small-ops") for name in SMALL_OPS for shape in ROW_SHAPES
    ],
    "linear-attention-prefill": lambda _: linear_attention_cases(1, 512),
    "linear-attention-decode": lambda uncached: from_memory(
        [*linear_attention_cases(1, 1), *linear_attention_cases(16, 1)], uncached
    ),
    "attention-prefill": lambda _: [
        attention(1, 12, 12, 128, 32),
        attention(1, 12, 12, 512, 64),
        attention(8, 12, 12, 16, 32),
        attention(1, 12, 12, 197, 64),
        attention(1, 12, 12, 1024, 64, "causal"),
        attention(1, 32, 8, 2048, 128, "causal"),
    ],
    "attention-decode": lambda _: [
        *(
            variant
            for case in ATTENTION_DECODE
            for variant in (case, with_narrow_cache(case, "bf16"), with_narrow_cache(case, "f16"))
        ),
        *(latent(heads, 4096) for heads in (16, 128)),
    ],
    "attention-bandwidth": lambda uncached: from_memory(
        [*ATTENTION_DECODE, latent(16, 4096)], uncached
    ),
    "conv": lambda _: [conv(batch, *layer) for batch in (1, 8) for layer in conv_layers()],
    "transposed": lambda _: transposed_cases(),
    "group-norm": lambda _: group_norm_cases(),
    "resize": lambda _: resize_cases(),
    "models": lambda _: [
        *(model(f"minilm-{b}x{n}", "minilm", b, n) for b, n in ((1, 16), (1, 128), (8, 128))),
        *(
            decoder(phase, 256, weights)
            for phase, weights in product(("prefill", "decode"), ("f32", "int8", "int4"))
        ),
        model("resnet18-1x224x224", "resnet", 1, 224 * 224 * 3),
        *resnet_in_8_bits(),
        *map(perplexity, ("f32", "bf16", "int8", "int4")),
    ],
    "gguf-models": lambda _: [*gguf_model("smollm2-1.7b"), *gguf_model("granite-1b")],
    "gguf-small-models": lambda _: [
        *gguf_speeds("smollm2-1.7b-iq3_s", "iq3_s"),
        *gguf_speeds("smollm2-1.7b-q2_k", "q2_k"),
    ],
    "hybrid-models": lambda _: gguf_speeds("qwen3.5-0.8b-random"),
    "serving-models": lambda _: serving_model("smollm2-1.7b"),
    "speech": lambda _: [whisper(*both) for both in product(("tiny", "small"), ("f32", "int8"))],
    "small": lambda _: [
        *(attention(8, 12, 12, tokens, 64) for tokens in (4, 9, 33, 65)),
        *(conv(1, 64, outputs, 112, 3, 1) for outputs in (1, 3)),
        conv(1, 256, 256, 28, 3, 1, 32),
        *(matmul(1024, n, 1024) for n in (4, 15)),
    ],
    "sweep": lambda _: against_weights(range(1, 131), ((768, 768),), ("raw", "packed")),
    "cliffs": lambda _: [
        *(cube(edge + step) for edge in (32, 64, 96, 256, 512) for step in (-1, 0, 1)),
        *(
            matmul(m, 768, 768, form, stride=stride)
            for m, form in product((4, 128), ("nn", "nt"))
            for stride in (1024, 1040, 4096, 4112)
        ),
    ],
}

GROUPS = {
    "matmul": ("tiny", "decode", "prefill", "large", "odd", "bandwidth"),
    "attention": ("attention-prefill", "attention-decode", "attention-bandwidth"),
    "linear-attention": ("linear-attention-prefill", "linear-attention-decode"),
    "images": ("transposed", "group-norm", "resize"),
}
DEFAULT = ("matmul", "rows", "attention", "conv")


def select(names: Iterable[str], pattern: re.Pattern[str], uncached_bytes: int) -> list[Case]:
    """The cases of the named suites and groups whose full names match the pattern."""
    chosen = {suite for name in names for suite in GROUPS.get(name, (name,))}
    cases = (
        dataclasses.replace(case, suite=suite)
        for suite, make_cases in SUITES.items()
        if suite in chosen
        for case in make_cases(uncached_bytes)
    )
    return [case for case in cases if pattern.search(case.name)]
