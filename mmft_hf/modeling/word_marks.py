"""Learned vectors that tell MMFT-BERT's encoder where else each word occurs."""

import torch
from torch import nn
from torch.nn import functional as F
from transformers import initialization

# A word's mark is a sum of these bits. A choice's [CLS] has one of the marks after those. See `MMFTBertProcessor`.
IN_QUESTION, IN_CONTEXT, IN_SPAN, NEAR_QUESTION = 1, 2, 4, 8
FIRST_CLS_MARK, NUM_CLS_MARKS = 16, 5


class WordMarks(nn.Embedding):
    """Words' marks start at zero, and leave a pretrained encoder as it was. Those of [CLS] start along a line: choices'
    states then differ from the first step, where otherwise training can idle at chance for a whole epoch."""

    def __init__(self, width: int):
        super().__init__(FIRST_CLS_MARK + NUM_CLS_MARKS, width)

    def reset_parameters(self) -> None:
        shares = torch.linspace(-0.1, 0.1, NUM_CLS_MARKS, device=self.weight.device)
        line = shares[:, None] * torch.randn_like(self.weight[0])
        initialization.copy_(self.weight, F.pad(line, (0, 0, FIRST_CLS_MARK, 0)))
