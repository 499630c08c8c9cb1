"""Which of a user's columns plays which role."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

_TIME_PREFIX = "(?:clip|segment|span|video|time|timestamp|ts|t)?"
_TIME_SUFFIX = (
    "(?:time|timestamp|timecode|ts|at)?(?:in)?(?:(?:m|milli)?s(?:ec(?:ond)?s?)?|millis|min(?:ute)?s?|h*m+s+)?"
)
# Patterns for the names that each role goes by, likeliest first. Case, spaces and punctuation do not count.
ROLES = {
    "video": "videopath videofile video path filepath filename file videoname videoid clip clipid vidname vid "
    "videofilename videos",
    "question": "question questiontext q query questions",
    "answer": "answer correctanswer answertext correct groundtruth gt label answeridx answerindex correctindex a "
    "answerid correct(?:option|choice) answers",
    "choices": "choices options candidates alternatives answer(?:choices|options)",
    "id": "id questionid qid uid quid",
    "split": "split subset",
    "group": "group",
    "question_type": "questiontype type qtype category tasktype",
    "start": f"start starttime {_TIME_PREFIX}(?:start|begin){_TIME_SUFFIX}",
    "end": f"end endtime {_TIME_PREFIX}(?:end|stop|finish){_TIME_SUFFIX}",
    "span": f"(?:time)?(?:span|range|interval){_TIME_SUFFIX} timestamps? ts time segment",
    "subtitles": "(?:subtitle|sub|caption|srt|vtt|transcript)s?(?:path|file|filename)?",
    "model_answer": "modellabelled",
}
MODEL_LABELLED = "model-labelled"  # the column in which a model's own answer stays beside any correction
_NUMBERED = re.compile(r"(|a|c|alt|alternative|ans|answer|opt|option|choice|candidate)([0-9]{1,2}|[a-z])")
_OTHER_WAYS = {
    "question": ", or --question TEXT to ask all rows the same. If none is meant, save one row for each question",
    "answer": ", or --column answer= if there are no answers. If they are in another file, give the folder of both",
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def words_of(name: str) -> list[str]:
    """Those of `Start time (ms)`, `start_time_ms` or `startTimeMs`."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


class ColumnFinder:
    """Finds a role's columns by their names. `given` names columns outright, and "" says that a role has none."""

    def __init__(self, given: Mapping[str, str]) -> None:
        if unknown := given.keys() - ROLES.keys():
            raise ValueError(f"--column: there is no role {min(unknown)!r}. The roles are: {', '.join(ROLES)}.")
        self.given = given
        self._found: dict[tuple[str, tuple[str, ...]], list[str]] = {}  # nested rows ask again for each row

    def find_all(self, role: str, header: Iterable[str]) -> list[str]:
        """The columns that could play a role, likeliest first."""
        if (key := (role, tuple(header))) not in self._found:
            self._found[key] = self._matches(*key)
        return self._found[key]

    def _matches(self, role: str, header: Sequence[str]) -> list[str]:
        if (given := self.given.get(role)) is not None:
            return [given] if given in header else [name for name in header if _plain(name) == _plain(given)]
        names = [(name, _plain(name)) for name in header]
        names += [(name, _plain(name.removeprefix("metadata."))) for name in header if name.startswith("metadata.")]
        found = (name for pattern in ROLES[role].split() for name, plain in names if re.fullmatch(pattern, plain))
        return list(dict.fromkeys(found))

    def find(self, role: str, header: Iterable[str]) -> str | None:
        return next(iter(self.find_all(role, header)), None) if self.given.get(role) != "" else None

    def is_header(self, names: Sequence[str]) -> bool:
        """Whether a line of a sheet is the header, and not a title above it."""
        return sum(bool(self.find(role, names)) for role in ROLES) >= 2


@dataclass(frozen=True)
class Columns:
    """The column of each role that has one. `choices` are several numbered columns, one column of lists, or none."""

    roles: dict[str, str]
    choices: list[str]
    unused: list[str]

    def __str__(self) -> str:
        pairs = [*self.roles.items(), *([("choices", ",".join(self.choices))] if self.choices else [])]
        return " ".join(f"{role}={name}" for role, name in pairs)


def match_columns(header: Sequence[str], given: Mapping[str, str], source: str) -> Columns:
    """Match a header to the roles."""

    def find(role: str, names: Sequence[str], named: Mapping[str, str], required: bool) -> list[str]:
        found = ColumnFinder(named).find_all(role, names)
        if len(found) > 1 and _plain(found[0]) == _plain(found[1]):
            raise ValueError(f"{source}: the {role} could be {found[0]!r} or {found[1]!r}. Pass --column {role}=NAME.")
        if not found and (required or role in named):
            wanted = repr(named[role]) if role in named else f"for the {role}"
            raise ValueError(
                f"{source} has no column {wanted}. Its columns are: {', '.join(header)[:500]}. "
                f"Pass --column {role}=NAME{_OTHER_WAYS.get(role, '')}."
            )
        return found[:1]

    if given.get("span") or "" in (given.get("start"), given.get("end")):
        given = {"span": "", **given, "start": "", "end": ""}
    free = [name for name in header if _plain(name) not in map(_plain, given.values())]
    if "choices" in given:
        names = filter(None, given["choices"].split(","))
        choices = [column for name in names for column in find("choices", header, {"choices": name}, True)]
    else:
        choices = _numbered_choices(free, source) or find("choices", free, {}, False)
    free = [name for name in free if name not in choices]
    roles = {
        role: name
        for role in ROLES
        if role != "choices" and (given.get(role) != "" or role in ("video", "question"))
        for name in find(role, header if role in given else free, given, role in ("video", "question", "answer"))
    }
    if ("start" in roles) != ("end" in roles) and "model_answer" not in roles:
        has, lacks = ("start", "end") if "start" in roles else ("end", "start")
        raise ValueError(f"{source} has no {lacks} time. Pass --column {lacks}=NAME, or --column {has}= for no spans.")
    if "start" in roles:
        roles.pop("span", None)
    return Columns(roles, choices, [name for name in header if name not in (*roles.values(), *choices)])


def _numbered_choices(header: Sequence[str], source: str) -> list[str]:
    """Columns like a0, a1, a2 or "Option A", "Option B", in their order."""
    families: defaultdict[tuple[str, bool], dict[int, str]] = defaultdict(dict)
    for name in header:
        if match := _NUMBERED.fullmatch(_plain(name)):
            prefix, mark = match.groups()
            number = int(mark) if mark.isdigit() else string.ascii_lowercase.index(mark)
            families[prefix, mark.isdigit()][number] = name
    runs = [dict(sorted(run.items())) for run in families.values() if {0, 1} <= run.keys() or {1, 2} <= run.keys()]
    if len(runs) > 1 or any(max(run) - min(run) >= len(run) for run in runs):
        names = ", ".join(name for run in runs for name in run.values())
        raise ValueError(f"{source}: which of {names} are the choices? Pass --column choices=NAME,NAME,...")
    return list(runs[0].values()) if runs else []
