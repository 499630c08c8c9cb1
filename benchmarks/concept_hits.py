"""How often a video's detected concepts contain the answer to its question, against another video's concepts.

    mmft-hf prepare msvd-qa RAW --out DATA --skip-missing
    python benchmarks/concept_hits.py DATA [--frames 4] [--size 320]

Each question is tried on its own video and on every other one. COCO has one class for all people, so the rates are
given twice: by the very word, and with "person" standing for man, woman and the like.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.modeling.feature_spec import FeatureSpec

PEOPLE = {"man", "woman", "boy", "girl", "lady", "guy", "baby", "child", "kid", "someone", "people", "men", "women"}


def hit_rates(table: Table, spec: FeatureSpec, store: Path | None = None) -> dict[str, object]:
    questions = [question for split in table.splits for question in table.questions(split) if question.answer]
    inputs = VideoInputs(table, spec, ["concepts"], store=store).add(questions)
    cues = {question.video_id: inputs[question]["concepts"] for question in questions}
    words = {video: set(" ".join(cue["text"] for cue in its).replace(",", " ").split()) for video, its in cues.items()}
    videos_with = Counter(word for found in words.values() for word in found)

    def rates(pairs: list[tuple[str, str]]) -> dict[str, float]:
        own = np.array([answer in words[video] for video, answer in pairs])
        other = (np.array([videos_with[answer] for _, answer in pairs]) - own) / (len(words) - 1)
        return {"questions": len(pairs), "own_video": own.mean(), "another_video": other.mean()}

    pairs = [(question.video_id, question.answer.lower()) for question in questions]
    nameable = set(videos_with) - {"person"}
    return {
        "videos": len(words),
        "very_word": rates(pairs),
        "people_as_person": rates([(video, "person" if answer in PEOPLE else answer) for video, answer in pairs]),
        "answers_detected_in_some_video_except_person": rates([pair for pair in pairs if pair[1] in nameable]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--detector", default=FeatureSpec.detector)
    parser.add_argument("--frames", type=int, default=4, help="at most this many of each video")
    parser.add_argument("--size", type=int, default=320, help="the frames' shorter side")
    parser.add_argument("--store", type=Path)
    args = parser.parse_args()
    spec = FeatureSpec(detector=args.detector, max_concept_frames=args.frames, detector_size=args.size)
    print(json.dumps(hit_rates(Table.open(args.dataset), spec, args.store), indent=2))
