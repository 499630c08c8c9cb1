"""A report in words and figures, for the terminal and for the page."""

import math

from mmft_hf.evaluation.intervals import Score
from mmft_hf.evaluation.report import Report, Rival

CONTROL_NAMES = {"no_video": "No video", "swapped": "Swapped videos"}
METRIC_NAMES = {"accuracy": "Accuracy", "mse": "Mean squared error"}
MOST_ROWS = 20


def figure(value: float, metric: str, sign: str = "") -> str:
    return f"{value:{sign}.2f}" if metric == "mse" else f"{100 * value:{sign}.1f}" + "%" * (not sign)


def published(value: float, metric: str) -> str:
    """A paper's figure, with the digits that it is printed with."""
    return f"{value:.2f}" if metric == "mse" else f"{value:.2%}"


def interval(score: Score, metric: str, sign: str = "") -> str:
    if not score.interval:
        return "one video"
    return " to ".join(figure(bound, metric, sign).removesuffix("%") for bound in score.interval)


def difference(rival: Rival, metric: str) -> str:
    assert rival.difference
    size = figure(rival.difference.value, metric, "+") + " points" * (metric == "accuracy")
    return f"{size} ({interval(rival.difference, metric, '+')})" + ", within the noise" * rival.within_noise


def scope(report: Report) -> str:
    """What was scored."""
    facts, table = report.to_dict(), report.table
    data = table.name if table.config == "default" else f"{table.name} {table.config}"
    coverage = math.floor(1000 * report.coverage) / 10  # so that only all of it reads as 100%
    return (
        f"{data}, {report.split}{' (listed ids)' * report.subset}: {_counted(facts['num_questions'], 'question')} "
        f"on {_counted(facts['num_videos'], 'video')}, coverage {coverage:g}%"
    )


def caveats(report: Report) -> list[str]:
    unlabelled = report.to_dict()["num_unlabelled"] if report.score else 0
    notes = {
        f"Counts: {report.count_convention}.": report.count_convention,
        f"An ensemble of {len(report.runs)} runs.": len(report.runs) > 1,
        "The checkpoint was chosen on these questions, which flatters the score.": report.chose_checkpoint,
        "A run that was trained on this table has seen most of these questions.": report.split == "train",
        f"Not scored, for lack of an answer: {_counted(unlabelled, 'question')}.": unlabelled,
    }
    return [note for note, applies in notes.items() if applies]


def as_text(report: Report) -> str:
    """What `mmft-hf evaluate` prints."""
    if not report.score:
        return f"{scope(report)}\nThe split has no answers, so there is no score."
    metric = report.metric

    def row(name: str, score: Score, note: str = "") -> list[str]:
        return [_printable(name), figure(score.value, metric), f"({interval(score, metric)})", note]

    rows = [row(METRIC_NAMES[metric], report.score, "95% intervals, resampled by video")]
    rivals = {CONTROL_NAMES[name]: rival for name, rival in report.controls.items()}
    rivals |= {"Compared run": report.comparison} if report.comparison else {}
    for name, rival in rivals.items():
        rows.append(row(name, rival.score, rival.about) if rival.score else [name, "none", "", rival.about])
    if report.paper:
        rows.append(["The paper", published(report.paper["value"], metric), "", report.paper["row"]])

    for kind, scores in report.breakdowns.items():
        rows += [[""] * 4, [f"By {kind}", "", "", ""]] * bool(scores)
        in_paper = (report.paper or {}).get(f"by_{kind}", {})
        for name, score in list(scores.items())[:MOST_ROWS]:
            paper = f"; the paper has {published(in_paper[name], metric)}" if name in in_paper else ""
            rows.append(row(f"  {name}", score, _counted(score.num_questions, "question") + paper))
        if len(scores) > MOST_ROWS:
            rows.append([f"  {len(scores) - MOST_ROWS:,} more", "", "", "--json lists them all"])

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:<{widths[2]}}  {d}".rstrip() for a, b, c, d in rows]
    paired = [f"Against {name.lower()}: {difference(it, metric)}." for name, it in rivals.items() if it.score]
    return "\n".join([scope(report), "", *table, "", *paired, *caveats(report)]).rstrip()


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name[:40])
