"""From a question, any choices and a video's features to GNNM-VQA's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .processing import Example, Inputs, VideoQAProcessor


@dataclass(eq=False, repr=False)
class GNNMProcessor(VideoQAProcessor):
    """Makes the batches of `GNNMForVideoQuestionAnswering`.

    ```python
    processor = AutoProcessor.from_pretrained("runs/actions")
    batch = processor("What happens first?", **mmft_hf.extract("clip.mp4", processor))
    ```

    Args:
        use_video: false for a model with d = 0.
    """

    model_settings = ("task", "priors", "use_video")

    use_video: bool = True

    @property
    def video_inputs(self) -> tuple[str, ...]:
        return self.with_prior_inputs(("appearance", "motion") if self.use_video else ())

    def encode(self, questions: Sequence[Inputs]) -> list[Example]:
        rows = [self.checked(row) for row in questions]
        texts = [[row["question"], *row["choices"]] for row in rows]
        cls, sep = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id
        arrays = {}
        for text, ids in self.tokenize(text for row in texts for text in row).items():
            ids = [token for token in (cls, *ids, sep) if token is not None] or [self.tokenizer.unk_token_id]
            self.check_length(text, len(ids))
            arrays[text] = np.array(ids, np.int32)
        examples = [
            Example([arrays[text] for text in own], len(row["choices"]), self.features(row))
            for row, own in zip(rows, texts, strict=True)
        ]
        return self.with_priors(examples, rows)

    def collate_tokens(self, examples: Sequence[Example]) -> dict[str, Any]:
        texts = {array.tobytes(): array for example in examples for array in example.tokens}  # each is read once
        position = {key: index for index, key in enumerate(texts)}
        places = [[position[array.tobytes()] for array in example.tokens] for example in examples]
        batch: dict[str, Any] = {
            "input_ids": torch.from_numpy(np.concatenate(list(texts.values()))).long(),
            "lengths": [len(array) for array in texts.values()],
            "question_texts": torch.tensor([question for question, *_ in places]),
        }
        if self.task == "multiple_choice":
            batch["choice_texts"] = torch.tensor([choice for _, *choices in places for choice in choices])
            batch["num_choices"] = [example.num_choices for example in examples]
        return batch
