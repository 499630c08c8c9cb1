"""`mmft-hf ask`."""

import argparse
import json
import textwrap
from pathlib import Path
from typing import Any

from mmft_hf.files import read_text
from mmft_hf.media.provenance import revision_of
from mmft_hf.moments.base import span_as_clock
from mmft_hf.names import ZERO_SHOT
from mmft_hf.outputs import check_output
from mmft_hf.processes import process_group
from mmft_hf.run_folder import CONFIG_FILE, is_zero_shot
from mmft_hf.serving.folders import answer_folder
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline

_MAX_QUESTIONS_BYTES = 2**20


def run_name(args: argparse.Namespace) -> str:
    return Path(args.run or ZERO_SHOT).resolve().name


def open_pipeline(args: argparse.Namespace) -> VideoQuestionAnsweringPipeline:
    options = {
        name: getattr(args, name)
        for name in ("precision", "motion_weights", "allow_substitutes", "vqa_model", "reader_model", "search_model")
    }
    return VideoQuestionAnsweringPipeline.load(args.run or ZERO_SHOT, **options)


def run(args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in ("subtitles", "start", "end", "top_k")}
    if args.questions or args.out:
        return _ask_folder(args, options)
    if args.question is None:  # RUN was left out
        args.run, args.video, args.question = None, args.run, args.video
        if args.video is None or Path(args.video, CONFIG_FILE).exists() or args.video == ZERO_SHOT:
            raise ValueError("Give a VIDEO and a QUESTION.")
    pipeline = open_pipeline(args)
    answers = pipeline(Path(args.video), args.question, choices=args.choice, **options)
    if args.json:
        return print(json.dumps(answers[0] | {"answers": answers}))
    if not pipeline.predictor.task.has_probabilities:
        print("{answer} ({score:.2f} before rounding)".format_map(answers[0]))
    else:
        print("\n".join(map("{score:6.1%}  {answer}".format_map, answers)))
    if answers[0]["doubt"]:
        print(f"This is a guess: {answers[0]['doubt']}.")
    for moment in answers[0]["moments"]:
        said = "".join(filter(str.isprintable, textwrap.shorten(moment.get("text", ""), 90, placeholder=" ...")))
        print(f"At {span_as_clock(moment['start'], moment['end'])}  {said}".rstrip())


def _ask_folder(args: argparse.Namespace, options: dict[str, Any]) -> None:
    if not (args.questions and args.out and Path(args.video).is_dir()) or args.question or args.subtitles:
        raise ValueError("--questions and --out go together, with a folder of videos and no QUESTION or --subtitles.")
    lines = read_text(args.questions, _MAX_QUESTIONS_BYTES).split("\n")
    if not (questions := [line.strip() for line in lines if line.strip()]):
        raise ValueError(f"{args.questions} holds no questions. Write one on each line.")
    check_output(args.out)
    process_group()  # before the model is loaded, which goes to this process's device
    pipeline, run = open_pipeline(args), args.run or ZERO_SHOT
    identity = [
        run if is_zero_shot(run) else revision_of(run),
        pipeline.processor.feature_spec.revisions,
        args.precision,
    ]
    answer_folder(pipeline, Path(args.video), questions, args.out, identity, choices=args.choice, **options)
