"""What training, cards and evidence must know of each model. Importing this registers those that are shipped."""

from mmft_hf.families import gnnm, mmft_bert, zero_shot  # noqa: F401
from mmft_hf.families.base import FAMILIES, ModelFamily, family_of

__all__ = ["FAMILIES", "ModelFamily", "family_of"]
