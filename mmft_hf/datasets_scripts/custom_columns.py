"""Which of a user's columns plays which role."""

import re
import string
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# The names that each role goes by, likeliest first. Case, spaces and punctuation do not count.
ROLES = {
    "video": "video_path video_file video path file_path file_name file video_name video_id clip clip_id vid_name vid",
    "question": "question question_text q query",
    "answer": "answer correct_answer answer_text correct ground_truth gt label answer_idx answer_index correct_index a",
    "choices": "choices options candidates",
    "id": "id question_id qid uid",
    "split": "split subset",
    "group": "group",
    "question_type": "question_type type qtype category",
    "start": "start start_time start_s start_sec start_seconds begin",
    "end": "end end_time end_s end_sec end_seconds stop",
    "model_answer": "model_labelled",
}
MODEL_LABELLED = "model-labelled"  # the column in which a model's own answer stays beside any correction
_NUMBERED = re.compile(r"(|a|c|ans|answer|opt|option|choice|candidate)([0-9]{1,2}|[a-z])")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _matches(role: str, header: Sequence[str], given: Mapping[str, str]) -> list[str]:
    """The columns that could play a role, likeliest first."""
    if role in given and given[role] in header:
        return [given[role]]
    wanted = [given[role]] if role in given else ROLES[role].split()
    return [name for alias in wanted for name in header if _plain(name) == _plain(alias)]


def is_header(names: Sequence[str], given: Mapping[str, str]) -> bool:
    """Whether a line of a sheet is the header, and not a title above it."""
    return sum(bool(_matches(role, names, given)) for role in ROLES) >= 2


@dataclass(frozen=True)
class Columns:
    """The column of each role that has one. `choices` are several numbered columns, one column of lists, or none."""

    roles: dict[str, str]
    choices: list[str]

    def __str__(self) -> str:
        pairs = [*self.roles.items(), *([("choices", ",".join(self.choices))] if self.choices else [])]
        return " ".join(f"{role}={name}" for role, name in pairs)


def match_columns(header: Sequence[str], given: Mapping[str, str], source: str) -> Columns:
    """Match a header to the roles. `given` names columns outright, and "" says that a role has none."""
    if unknown := given.keys() - ROLES.keys():
        raise ValueError(f"--column: there is no role {min(unknown)!r}. The roles are: {', '.join(ROLES)}.")

    def find(role: str, names: Sequence[str], named: Mapping[str, str], required: bool) -> list[str]:
        found = _matches(role, names, named)
        if len(found) > 1 and _plain(found[0]) == _plain(found[1]):
            raise ValueError(f"{source}: the {role} could be {found[0]!r} or {found[1]!r}. Pass --column {role}=NAME.")
        if not found and (required or role in named):
            wanted = repr(named[role]) if role in named else f"for the {role}"
            raise ValueError(
                f"{source} has no column {wanted}. Its columns are: {', '.join(header)[:500]}. "
                f"Pass --column {role}=NAME{', or --column answer= if there are no answers' * (role == 'answer')}."
            )
        return found[:1]

    if "" in (given.get("start"), given.get("end")):
        given = {**given, "start": "", "end": ""}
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
    if ("start" in roles) != ("end" in roles):
        has, lacks = ("start", "end") if "start" in roles else ("end", "start")
        raise ValueError(f"{source} has no {lacks} time. Pass --column {lacks}=NAME, or --column {has}= for no spans.")
    return Columns(roles, choices)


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
