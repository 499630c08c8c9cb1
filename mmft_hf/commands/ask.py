"""`mmft-hf ask`."""

import argparse
import json
import textwrap
from pathlib import Path
from typing import Any

from mmft_hf.commands.options import add_frozen_model_arguments
from mmft_hf.files import read_text
from mmft_hf.inference import PRECISIONS
from mmft_hf.media.provenance import revision_of
from mmft_hf.moments.base import span_as_clock
from mmft_hf.outputs import check_output
from mmft_hf.processes import process_group
from mmft_hf.run_folder import CONFIG_FILE, ZERO_SHOT, is_zero_shot
from mmft_hf.serving.folders import answer_folder
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline

_MAX_QUESTIONS_BYTES = 2**20


def add_pipeline_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a folder or a Hub id (default: zero-shot)")
    group = parser.add_argument_group("model")
    group.add_argument("--precision", choices=PRECISIONS, default="auto", help="default: the fastest at hand")
    group.add_argument("--motion-weights", type=Path, metavar="FILE", help="the weights of the backbone resnext101")
    add_frozen_model_arguments(group)
    group.add_argument(
        "--allow-substitutes", action="store_true", help="answer although the model was trained on imported features"
    )


def run_name(args: argparse.Namespace) -> str:
    return Path(args.run or ZERO_SHOT).resolve().name


def open_pipeline(args: argparse.Namespace) -> VideoQuestionAnsweringPipeline:
    options = {
        name: getattr(args, name)
        for name in ("precision", "motion_weights", "allow_substitutes", "vqa_model", "reader_model", "search_model")
    }
    return VideoQuestionAnsweringPipeline.load(args.run or ZERO_SHOT, **options)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pipeline_arguments(parser)
    parser.add_argument(
        "video", metavar="VIDEO", help="a video file or a folder of frames; with --questions, a folder of videos"
    )
    parser.add_argument("question", nargs="?", metavar="QUESTION")
    parser.add_argument("--questions", type=Path, metavar="FILE", help="a question a line, each asked of every video")
    parser.add_argument("--out", type=Path, metavar="FILE", help="the CSV file for their answers")
    parser.add_argument(
        "--choice", action="extend", nargs="+", metavar="TEXT", help="possible answers; may be repeated"
    )
    parser.add_argument(
        "--subtitles", type=Path, metavar="FILE", help="default: a file beside the video, a track in it, or its speech"
    )
    parser.add_argument("--start", metavar="TIME", help="where the part asked about starts: 75 or 1:15")
    parser.add_argument("--end", metavar="TIME", help="where it ends")
    parser.add_argument("--top-k", type=int, default=5, metavar="K", help="how many answers to show (default: 5)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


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
