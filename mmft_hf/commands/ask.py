"""`mmft-hf ask`."""

import argparse
import json
from pathlib import Path

from mmft_hf.inference import PRECISIONS
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline


def add_pipeline_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a trained model: a folder or a Hub id")
    group = parser.add_argument_group("model")
    group.add_argument("--precision", choices=PRECISIONS, default="auto", help="default: the fastest at hand")
    group.add_argument("--motion-weights", type=Path, metavar="FILE", help="the weights of the backbone resnext101")
    group.add_argument(
        "--allow-substitutes", action="store_true", help="answer although the model was trained on imported features"
    )


def open_pipeline(args: argparse.Namespace) -> VideoQuestionAnsweringPipeline:
    options = {name: getattr(args, name) for name in ("precision", "motion_weights", "allow_substitutes")}
    return VideoQuestionAnsweringPipeline.load(args.run, **options)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pipeline_arguments(parser)
    parser.add_argument("video", type=Path, metavar="VIDEO", help="a video file, or a folder of frames")
    parser.add_argument("question", metavar="QUESTION")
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
    pipeline = open_pipeline(args)
    options = {name: getattr(args, name) for name in ("subtitles", "start", "end", "top_k")}
    answers = pipeline(args.video, args.question, choices=args.choice, **options)
    if args.json:
        print(json.dumps(answers[0] | {"answers": answers}))
    elif not pipeline.predictor.task.has_probabilities:
        print("{answer} ({score:.2f} before rounding)".format_map(answers[0]))
    else:
        print("\n".join(map("{score:6.1%}  {answer}".format_map, answers)))
