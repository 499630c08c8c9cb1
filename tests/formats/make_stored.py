"""Stores two tables, a feature store and both models in a folder, with the logits that they give."""

import sys
from pathlib import Path

import numpy as np
from tiny import make_backbone, make_encoder, make_frames_table, make_tvqa_table, run

from mmft_hf.data.examples import encode_questions, gather_for
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.inference import Predictor


def logits(folder):
    predictor, table = Predictor.load(folder / "run", "float32"), Table.open(folder / "table")
    questions = table.questions("test")
    examples = encode_questions(predictor.processor, questions, gather_for(predictor.processor, table, questions))
    return np.stack([prediction.logits for prediction in predictor.predict(examples)])


if __name__ == "__main__":
    mmft, gnnm = Path(sys.argv[1], "mmft"), Path(sys.argv[1], "gnnm")
    recipes = {
        mmft: ["mmft-small", "--dataset", make_tvqa_table(mmft), "--encoder", make_encoder(mmft / "encoder")],
        gnnm: ["gnnm-small", "--dataset", make_frames_table(gnnm, ["red", "blue"]), "--image_size", 16],
    }
    recipes[gnnm] += ["--appearance_backbone", make_backbone(gnnm / "backbone")]
    for folder, arguments in recipes.items():
        run("train", *arguments, "--max_steps", 2, "--output_dir", folder / "run")
        np.save(folder / "logits.npy", logits(folder))
