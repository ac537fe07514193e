"""Export ViT, ResNet-50, wav2vec2 and BERT with both of PyTorch's exporters, into a folder."""

import sys
from pathlib import Path

import torch
import transformers

IMAGE = {"pixel_values": torch.zeros(2, 3, 224, 224)}
TOKENS = torch.ones(2, 16, dtype=torch.int64)
# The class, the repository, example inputs, and the names of their dynamic axes.
MODELS = {
    "vit": ("AutoModelForImageClassification", "google/vit-base-patch16-224", IMAGE, ["batch"]),
    "resnet50": ("AutoModelForImageClassification", "microsoft/resnet-50", IMAGE, ["batch"]),
    "wav2vec2": (
        "AutoModelForCTC",
        "facebook/wav2vec2-base-960h",
        {"input_values": torch.zeros(2, 16000)},
        ["batch", "samples"],
    ),
    "bert": (
        "AutoModel",
        "google-bert/bert-base-uncased",
        {"input_ids": TOKENS, "attention_mask": TOKENS.clone()},
        ["batch", "tokens"],
    ),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


for name, (kind, repository, inputs, axes) in MODELS.items():
    model = FirstOutput(getattr(transformers, kind).from_pretrained(repository), list(inputs))
    dynamic = dict(enumerate(axes))
    for exporter, options in {
        "script": {"dynamo": False, "dynamic_axes": dict.fromkeys(inputs, dynamic)},
        "dynamo": {"dynamo": True, "dynamic_shapes": ((dynamic,) * len(inputs),)},
    }.items():
        path = Path(sys.argv[1]) / f"{name}-{exporter}.onnx"
        if not path.exists():
            torch.onnx.export(
                model.eval(), tuple(inputs.values()), path, input_names=list(inputs), **options
            )
