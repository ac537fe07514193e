"""Writes resnet18_reference.json from the published implementation, in f32 on the CPU.

It needs timm and PyTorch, which the tests themselves do not.
"""

import json
from pathlib import Path

import timm
import torch
from pictures import SIZES, picture


def main():
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    entries = {"made_by": f"timm {timm.__version__}, torch {torch.__version__}"}
    for name in SIZES:
        logits = model(transform(picture(name))[None])[0].tolist()
        entries[name] = [round(logit, 4) for logit in logits]
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    Path(__file__).with_name("resnet18_reference.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
