"""A third model with an input of its own, from outside the package. docs/extending.md shows it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import mmft_hf


@mmft_hf.register_input
class Colours(mmft_hf.InputKind):
    name, description = "colours", "each frame's mean colour"
    frame_size = mmft_hf.Size(8)

    def compute(self, video, selections):
        pixels = video.pixels[self.frame_size]
        return [np.array([pixels[index].mean((0, 1)) / 255 for index in frames.flat]) for frames in selections]


class ToyConfig(mmft_hf.VideoQAConfig):
    model_type = "toy"
    task: str = "open_ended"
    vocab_size: int = 1
    colours_size: int = 3
    width: int = 8


@dataclass(eq=False, repr=False)
class ToyProcessor(mmft_hf.VideoQAProcessor):
    video_inputs = ("colours",)

    @property
    def feature_shapes(self):
        return {"colours": (self.feature_spec.num_clips * self.feature_spec.frames_per_clip,)}

    def encode(self, questions):
        rows = [self.checked(row) for row in questions]
        tokens = self.tokenize(row["question"] for row in rows)
        return [mmft_hf.Example([np.array(tokens[row["question"]])], 0, self.features(row)) for row in rows]

    def collate_tokens(self, examples):
        return {"first_words": torch.tensor([example.tokens[0][0] for example in examples])}


class ToyModel(mmft_hf.VideoQAModel):
    config_class = ToyConfig

    def __init__(self, config):
        super().__init__(config)
        self.words = nn.Embedding(config.vocab_size, config.width)
        self.classifier = nn.Linear(config.width + config.colours_size, config.num_labels)
        self.post_init()

    def forward(self, first_words, colours, video_index=None, labels=None, **_):
        colours = colours.float().mean(dim=1)
        if video_index is not None:
            colours = colours[video_index]
        logits = self.classifier(torch.cat([self.words(first_words), colours], dim=1))
        loss = None if labels is None else nn.functional.cross_entropy(logits, labels)
        return mmft_hf.VideoQAOutput(loss=loss, logits=logits)


@mmft_hf.register_family
class ToyFamily(mmft_hf.ModelFamily):
    name, tasks = "Toy", ("open_ended",)
    config_class, model_class, processor_class = ToyConfig, ToyModel, ToyProcessor
