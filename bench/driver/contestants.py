"""Who competes, with which program, on which suites."""

from dataclasses import dataclass, field

from .case import Case
from .suites import GROUPS, suits_winograd

OURS = "kdispatch"
FAST = "fast"
REPRODUCIBLE = "reproducible"
NO_WINOGRAD = "no-winograd"
STATIC = "static"
LIBXSMM = "libxsmm"
ONNX_RUNTIME = "onnxruntime"
ONEDNN = "onednn"
ONEDNN_FPMATH = "onednn-fpmath"
LLAMA = "llama.cpp"
IK_LLAMA = "ik_llama.cpp"
GGUF_MODEL_SUITES = ("gguf-models", "gguf-small-models", "hybrid-models")
WHISPER_CPP = "whisper.cpp"
IMAGE_FAMILIES = ("transposed", "group-norm", "resize")

# The suites whose f32 cases are also run by the contestants that may round their operands.
ROUNDING_SUITES = (
    *GROUPS["matmul"],
    *GROUPS["attention"],
    *("conv", "transposed", "small", "models", "speech"),
)
# For each family, the most that the root mean square of the errors may be, relative to that of the
# outputs. Fast promises 3e-4 for matmul, and its limit leaves room for the noise of 64 samples.
FAST_TOLERANCES = {
    "matmul": 5e-4,
    **dict.fromkeys(("attention", "conv", "transposed"), 1e-3),
    **dict.fromkeys(("minilm", "decoder", "resnet"), 5e-3),
}
BF16_TOLERANCES = dict.fromkeys(("matmul", "conv", "transposed"), 1e-2)


@dataclass(frozen=True)
class Contestant:
    name: str
    programs: dict[str, str]  # for each family of kernels that it has, its add_contestant() name
    fields: dict[str, int] = field(default_factory=dict)  # added to each case
    only_suite: str = ""
    needs_peers: bool = False  # built by peers/CMakeLists.txt
    native: bool = False  # made by add_native_contestant()
    openmp: bool = False
    # Given to one that may round f32 operands, in place of the usual check of each output.
    rms_tolerances: dict[str, float] = field(default_factory=dict)

    @property
    def rounds(self) -> bool:
        return bool(self.rms_tolerances)

    def takes(self, case: Case) -> bool:
        if self.rounds and not (case.suite in ROUNDING_SUITES and case.is_f32):
            return False
        if case.suite == "sweep" and self.name != OURS:
            return False
        if self.name == NO_WINOGRAD and not suits_winograd(case):
            return False  # it would only repeat OURS
        if self.name == REPRODUCIBLE and (
            case.baseline
            or case.family in ("precision", "perplexity", "whisper")
            or case.suite in ("gguf", *GGUF_MODEL_SUITES, "serving-models")
        ):
            return False
        if self.name != OURS and case.family == "resnet" and "weights" in case.fields:
            return False
        if self.name == LLAMA and (case.fields.get("weights") == "bf16" or "cache" in case.fields):
            return False
        if self.name == IK_LLAMA and case.suite not in GGUF_MODEL_SUITES:
            return False
        return case.family in self.programs and self.only_suite in ("", case.suite)

    def fields_for(self, case: Case) -> dict[str, object]:
        """The fields of this case that differ for this contestant."""
        fields: dict[str, object] = {}
        if case.family in self.rms_tolerances:
            fields["rms_tolerance"] = self.rms_tolerances[case.family]
        if self.name == FAST and case.from_memory and case.fields.get("packed"):
            # Its packed weights are half as large, and together must still exceed the caches.
            fields["copies"] = 2 * int(case.fields["copies"])
        return fields

    def target(self, family: str, avx2: bool) -> str:
        return f"bench_{self.programs[family]}" + ("_avx2" if avx2 and self.native else "")


def _one_program(program: str, *families: str) -> dict[str, str]:
    return dict.fromkeys(families, program)


_OUR_PROGRAMS = {family: family for family in ("matmul", "precision", "rows", "attention", "conv")}
_OUR_PROGRAMS |= {"narrow-attention": "attention", "gguf": "gguf"}
_OUR_PROGRAMS |= {"small-ops": "rows", "linear-attention": "linear_attention"}
_OUR_PROGRAMS |= _one_program(
    "models", "minilm", "decoder", "perplexity", "memory", "resnet", "whisper"
)
_OUR_PROGRAMS |= _one_program("images", *IMAGE_FAMILIES)
_DEFAULTS = {"reproducible": 0, "winograd": 1, "fast": 0}

LIMITS = Contestant("limits", {"limits": "limits"}, native=True)
KDISPATCH = (
    Contestant(OURS, _OUR_PROGRAMS, _DEFAULTS),
    Contestant(FAST, _OUR_PROGRAMS, _DEFAULTS | {"fast": 1}, rms_tolerances=FAST_TOLERANCES),
    Contestant(REPRODUCIBLE, _OUR_PROGRAMS, _DEFAULTS | {"reproducible": 1, "winograd": 0}),
    Contestant(NO_WINOGRAD, {"conv": "conv"}, _DEFAULTS | {"winograd": 0}),
    Contestant(STATIC, {"matmul": "matmul_static"}, only_suite="tiny", native=True),
)
SYSTEM_PEERS = (Contestant("system-openblas", {"matmul": "system_openblas"}),)
PEERS = (
    Contestant("openblas", {"matmul": "openblas"}, needs_peers=True),
    Contestant("mkl", {"matmul": "mkl"}, needs_peers=True, openmp=True),
    Contestant(
        ONEDNN,
        _one_program("onednn", "matmul", "rows", "conv")
        | {"precision": "onednn_precision"}
        | _one_program("onednn_images", *IMAGE_FAMILIES),
        needs_peers=True,
        openmp=True,
    ),
    Contestant(
        ONEDNN_FPMATH,
        _one_program("onednn", "matmul", "conv") | {"transposed": "onednn_images"},
        needs_peers=True,
        openmp=True,
        rms_tolerances=BF16_TOLERANCES,
    ),
    Contestant("eigen", {"matmul": "eigen"}, needs_peers=True, native=True, openmp=True),
    Contestant(LIBXSMM, {"matmul": "libxsmm"}, only_suite="tiny", needs_peers=True, openmp=True),
    Contestant(
        "pytorch",
        _one_program("pytorch", "rows", "small-ops", "attention", "group-norm", "resize"),
        needs_peers=True,
        openmp=True,
    ),
    Contestant(
        ONNX_RUNTIME,
        _one_program("onnxruntime", "matmul", "rows", "attention", "conv")
        | _one_program("onnxruntime", "small-ops", "linear-attention")
        | _one_program("onnxruntime_images", *IMAGE_FAMILIES)
        | _one_program("onnxruntime_models", "minilm", "resnet"),
        needs_peers=True,
    ),
    # It uses OpenMP too, but decodes more slowly with the settings that suit the others.
    Contestant(
        LLAMA,
        _one_program("llama_cpp", "decoder", "perplexity")
        | _one_program("ggml", "gguf", "linear-attention"),
        needs_peers=True,
    ),
    Contestant(IK_LLAMA, _one_program("ik_llama", "decoder", "perplexity"), needs_peers=True),
    Contestant("ctranslate2", {"whisper": "ctranslate2"}, needs_peers=True),
    Contestant("ctranslate2-mkl", {"whisper": "ctranslate2_mkl"}, needs_peers=True),
    Contestant(WHISPER_CPP, {"whisper": "whisper_cpp"}, needs_peers=True, openmp=True),
)
BY_NAME = {contestant.name: contestant for contestant in (*KDISPATCH, *SYSTEM_PEERS, *PEERS)}

# Those that the ratio is taken against. libxsmm generates code for each shape, so it meets STATIC.
RIVALS = tuple(
    peer.name for peer in (*SYSTEM_PEERS, *PEERS) if peer.name != LIBXSMM and not peer.rounds
)
