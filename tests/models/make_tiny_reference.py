"""Writes tiny_reference.json from the published implementations, in f32 on the CPU.

It needs PyTorch and llama-cpp-python, which the tests themselves do not. transformers runs each
folder, and llama.cpp the GGUF file that write_gguf.py makes of it.
"""

import json
import tempfile
from pathlib import Path

import llama_cpp
import tiny_models
import torch
import transformers
from gguf import GGMLQuantizationType
from write_gguf import write_gguf

STEPS = 6


@torch.no_grad()
def reference(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    tokens, logits = [], []
    for _ in range(STEPS):
        last = model(torch.tensor([tiny_models.PROMPT + tokens])).logits[0, -1]
        best, second = last.topk(2).values
        assert best - second > 0.002, "rounding could change the greedy token"
        tokens.append(last.argmax().item())
        logits.append([round(logit, 4) for logit in last[tiny_models.SAMPLED].tolist()])
    return {"tokens": tokens, "logits": logits}


def llama_cpp_logits(folder):
    """Those of the first step."""
    write_gguf(folder, folder / "model.gguf", lambda _: GGMLQuantizationType.F32)
    model = llama_cpp.Llama(
        str(folder / "model.gguf"), n_ctx=1024, logits_all=True, type_k=0, type_v=0, verbose=False
    )
    model.eval(tiny_models.PROMPT)
    last = model.scores[len(tiny_models.PROMPT) - 1]
    return [round(logit, 4) for logit in last[tiny_models.SAMPLED].tolist()]


def main():
    packages = (transformers, torch, llama_cpp)
    entries = {"made_by": ", ".join(f"{each.__name__} {each.__version__}" for each in packages)}
    for name in tiny_models.CONFIGS:
        with tempfile.TemporaryDirectory() as folder:
            entries[name] = reference(tiny_models.write_folder(Path(folder), name))
            entries[name]["llama.cpp"] = llama_cpp_logits(Path(folder))
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    tiny_models.REFERENCE_FILE.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
