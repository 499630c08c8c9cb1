"""Each command's options, in a function of its name. Nothing heavy is imported, so `--help` and errors are quick."""

import argparse
from pathlib import Path
from typing import get_args

from mmft_hf.modeling.formats import TaskName
from mmft_hf.names import PRECISIONS, TABLE_KINDS, shipped_recipes


def demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("mmft-demo"), metavar="DIR", help="the folder to work in (default: mmft-demo)"
    )


def prepare(parser: argparse.ArgumentParser) -> None:
    from mmft_hf.datasets_scripts.custom_cells import TIME_UNITS
    from mmft_hf.datasets_scripts.custom_choices import ANSWER_FORMATS
    from mmft_hf.datasets_scripts.custom_columns import ROLES
    from mmft_hf.datasets_scripts.custom_splits import SPLIT_NAMES

    parser.add_argument("kind", choices=TABLE_KINDS, metavar="KIND", help=", ".join(TABLE_KINDS))
    parser.add_argument("raw", metavar="RAW", help="the release's folder; for custom, a file, folder or Hub data set")
    parser.add_argument("--out", required=True, type=Path, metavar="DATA", help="the folder to write")
    parser.add_argument("--videos", type=Path, metavar="DIR", help="the videos' folder, if they are not with RAW")
    parser.add_argument("--skip-missing", action="store_true", help="leave out questions whose files are missing")

    custom = parser.add_argument_group("custom only")
    custom.add_argument(
        "--column",
        action="append",
        type=_role_and_column,
        metavar="ROLE=NAME",
        help=f"the column for one of: {', '.join(ROLES)}. Repeat it as needed; ROLE= says that there is none",
    )
    custom.add_argument(
        "--task",
        choices=get_args(TaskName),
        type=lambda name: name.replace("-", "_"),
        help="needed where all answers are integers",
    )
    custom.add_argument("--answer-format", choices=ANSWER_FORMATS, help="how an answer points at its choice")
    custom.add_argument("--keep-spellings", action="store_true", help="do not merge answers like 2, 2.0 and two")
    custom.add_argument("--time-unit", choices=TIME_UNITS, help="the unit of times that are plain numbers")
    custom.add_argument("--subtitles", type=Path, metavar="DIR", help="the subtitles' folder, if not the videos'")
    custom.add_argument("--split", choices=SPLIT_NAMES, metavar="NAME", help="put all rows in this one split")
    custom.add_argument("--question", metavar="TEXT", help="what to ask, where there is no column for it")
    custom.add_argument("--hub-config", metavar="NAME", help="which config of a Hub data set to read")


def extract(parser: argparse.ArgumentParser) -> None:
    _add_recipe(parser)
    files = "APPEARANCE.h5", "MOTION.h5"
    parser.add_argument("--from-hcrn", type=Path, nargs=2, metavar=files, help="import HCRN's features instead")


def train(parser: argparse.ArgumentParser) -> None:
    _add_recipe(parser)
    parser.add_argument("--output-dir", type=Path, required=True, metavar="RUN", help="the folder for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace a finished or different run in that folder")
    hub = parser.add_argument_group("Hub")
    # The Trainer's users write it with a value as well as without.
    hub.add_argument("--push-to-hub", nargs="?", const=True, type=boolean, metavar="true", help="push the finished run")
    hub.add_argument("--hub-model-id", metavar="REPO", help="where to, as owner/name (default: the name of RUN)")
    hub.add_argument("--public", action="store_true", help="let everyone see it (default: private)")


def evaluate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a folder, a Hub id or zero-shot; several make an ensemble"
    )
    _add_scoring(parser)
    parser.add_argument("--compare", nargs="+", default=[], metavar="RUN", help="a run or ensemble to pair against")
    parser.add_argument("--no-controls", action="store_true", help="leave out the controls, and half the work")
    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="print the report as one JSON object")
    output.add_argument("--predictions", type=Path, metavar="FILE", help="write answers by id: .json, .jsonl or .csv")
    output.add_argument("--submission", type=Path, metavar="DIR", help="write the files for the benchmark's server")
    output.add_argument("--record", action="store_true", help="store the scores in the run's metrics.json and card")


def ask(parser: argparse.ArgumentParser) -> None:
    _add_pipeline(parser)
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


def explain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder or a Hub id")
    _add_scoring(parser)
    page = parser.add_argument_group("page")
    page.add_argument("--out", type=Path, default=Path("explain.html"), metavar="FILE", help="default: %(default)s")
    page.add_argument("--show", nargs="+", default=[], metavar="ID", help="questions to show, before any others")
    page.add_argument("--wrong", type=int, default=8, metavar="N", help="how many mistakes (default: %(default)s)")
    page.add_argument("--right", type=int, default=4, metavar="N", help="how many right answers (default: %(default)s)")


def push(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN_OR_DATA", help="a finished run, or a prepared table")
    parser.add_argument("repo", metavar="REPO", help="the repository, as owner/name")
    parser.add_argument("--public", action="store_true", help="let everyone see it (default: private)")
    parser.add_argument("--license", metavar="ID", help="the licence on a model's card, such as mit or cc-by-4.0")
    parser.add_argument(
        "--have-permission", action="store_true", help="confirm that you may pass on a benchmark whose terms forbid it"
    )


def export(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder, a Hub id or zero-shot")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--clips-only", action="store_true", help="leave out the model that searches long videos")
    parser.add_argument("--motion-weights", type=Path, metavar="FILE", help="the weights of the backbone resnext101")
    _add_frozen_model(parser)


def app(parser: argparse.ArgumentParser) -> None:
    _add_pipeline(parser)
    _add_address(parser, "the first free one from 7860")


def serve(parser: argparse.ArgumentParser) -> None:
    _add_pipeline(parser)
    _add_address(parser, "%(default)s; with 0, any that is free")
    parser.set_defaults(port=8000)
    parser.add_argument("--max-upload-mb", type=int, default=2048, metavar="N", help="for a request (default: 2048)")
    parser.add_argument("--max-queue", type=int, default=32, metavar="N", help="requests at once (default: 32)")


def _add_table(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    group.add_argument("--dataset", required=True, metavar="DATA", help="a prepared table: a folder or a Hub id")
    group.add_argument("--config", help="which of the table's configs, such as TGIF-QA's action")
    group.add_argument("--videos", type=Path, metavar="DIR", help="the videos' folder (default: as prepare recorded)")
    group.add_argument("--store", type=Path, metavar="DIR", help="where features are kept (default: DATA.store)")
    group.add_argument("--skip-missing", action="store_true", help="go on without missing or unreadable videos")


def _add_frozen_model(group: argparse._ActionsContainer) -> None:
    group.add_argument("--vqa-model", metavar="ID", help="for zero-shot: another frozen image answerer")
    group.add_argument("--reader-model", metavar="ID", help="for zero-shot: another frozen language model")
    group.add_argument("--search-model", metavar="ID", help="for zero-shot: another model to search pictures with")


def _add_address(parser: argparse.ArgumentParser, default_port: str) -> None:
    parser.add_argument(
        "--host", default="127.0.0.1", help="0.0.0.0 lets anyone on your network in (default: loopback)"
    )
    parser.add_argument("--port", type=int, help=f"default: {default_port}")


def _role_and_column(argument: str) -> tuple[str, str]:
    role, equals, column = argument.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{argument!r} should be ROLE=NAME, such as video=clip")
    return role.replace("-", "_"), column


def _add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help=f"a YAML file, or one of: {', '.join(shipped_recipes())}")
    _add_table(parser)
    parser.set_defaults(overrides=[])
    parser.epilog = "Any other option overrides the recipe's setting of that name, as in --learning_rate 1e-4."


def boolean(text: str) -> bool:
    return bool(["false", "true"].index(text.lower()))


def _add_scoring(parser: argparse.ArgumentParser) -> None:
    _add_table(parser)
    parser.add_argument("--split", help="default: test, or validation where only that has answers")
    parser.add_argument("--ids", type=Path, metavar="FILE", help="score only the questions whose ids it lists")
    parser.add_argument(
        "--hide-spans", action="store_true", help="find the moments, and score them by the table's spans"
    )
    parser.add_argument("--precision", choices=PRECISIONS, default="auto", help="default: what the hardware does best")
    parser.add_argument("--motion-weights", type=Path, metavar="FILE", help="the weights of the ResNeXt-101 backbone")
    _add_frozen_model(parser)


def _add_pipeline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a folder or a Hub id (default: zero-shot)")
    group = parser.add_argument_group("model")
    group.add_argument("--precision", choices=PRECISIONS, default="auto", help="default: the fastest at hand")
    group.add_argument("--motion-weights", type=Path, metavar="FILE", help="the weights of the backbone resnext101")
    _add_frozen_model(group)
    group.add_argument(
        "--allow-substitutes", action="store_true", help="answer although the model was trained on imported features"
    )
