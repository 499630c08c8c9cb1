"""Cartoons of a coloured thing that drifts along, turns into another, and says where it is going."""

import csv
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import av
import pysubs2
from PIL import Image, ImageDraw

COLOURS = {"red": "#d92626", "yellow": "#f2d21b", "green": "#2ba33b", "blue": "#2563d9", "purple": "#9333c9"}
THINGS = ("ball", "clock", "kite", "sign")  # an object detector knows these, even as drawings
PLACES = ("beach", "castle", "farm", "forest", "harbour", "library", "market", "museum", "school", "station")
GIFTS = ("apples", "books", "bread", "candles", "cheese", "flowers", "honey", "letters", "shoes", "tea")

_SECONDS, _RATE = 4, 6
_CANVAS, _INK = (640, 480), "#222222"

Point = tuple[float, float]


@dataclass(frozen=True)
class Scene:
    """One video. Its parts are drawn independently, so that neither the picture nor the words give the other away."""

    colour: str
    things: Sequence[str]
    path: Sequence[Point]
    radius: float
    place: str
    gift: str

    @classmethod
    def invent(cls, chance: random.Random) -> Self:
        path = [(chance.uniform(*ends), chance.uniform(170, 260)) for ends in ((170, 290), (350, 470))]
        chance.shuffle(path)
        colour, place, gift = (chance.choice(list(among)) for among in (COLOURS, PLACES, GIFTS))
        return cls(colour, chance.sample(THINGS, 2), path, chance.uniform(100, 125), place, gift)

    def frame(self, progress: float) -> Image.Image:
        image = Image.new("RGB", _CANVAS, "#e4e9ee")
        pen = ImageDraw.Draw(image)
        pen.rectangle((0, 420, *_CANVAS), "#b9b4a8")
        x, y = (first + progress * (last - first) for first, last in zip(*self.path, strict=True))
        _draw(pen, self.things[progress >= 0.5], COLOURS[self.colour], x, y, self.radius)
        return image.reduce(2)  # which smooths the edges

    def dialogue(self) -> list[str]:
        return ["Where are you going?", f"To the {self.place}.", "What do you bring?", f"I bring {self.gift}."]

    def open_questions(self) -> dict[str, str]:
        first, last = self.things
        return {"What colour is it?": self.colour, "What is it at first?": first, "What does it turn into?": last}

    def choice_questions(self) -> list[tuple[str, str, str, Sequence[str]]]:
        """Each one's source, text and answer, and what its choices are drawn from."""
        return [
            ("picture", "What colour is it?", self.colour, list(COLOURS)),
            ("dialogue", "Where is it going?", self.place, PLACES),
            ("dialogue", "What does it bring?", self.gift, GIFTS),
        ]


def _draw(pen: ImageDraw.ImageDraw, thing: str, colour: str, x: float, y: float, radius: float) -> None:
    def at(*points: Point) -> list[Point]:
        return [(x + radius * right, y + radius * down) for right, down in points]

    if thing == "kite":
        pen.polygon(at((0, -1), (0.75, -0.2), (0, 1), (-0.75, -0.2)), colour, _INK, width=4)
        pen.line(at(*((0.1 * math.sin(step), 1 + 0.1 * step) for step in range(9))), _INK, width=4)
    elif thing == "sign":
        pen.line(at((0, 0), (0, 1.8)), "#555555", width=12)
        pen.regular_polygon((x, y, radius), 8, fill=colour, outline="white", width=6)
        pen.text((x, y), "STOP", "white", anchor="mm", font_size=round(0.6 * radius))
    else:
        pen.circle((x, y), radius, colour, _INK, width=8 if thing == "clock" else 4)
    if thing == "clock":
        for hour in range(12):
            right, down = math.sin(hour * math.pi / 6), math.cos(hour * math.pi / 6)
            pen.line(at((0.75 * right, 0.75 * down), (0.9 * right, 0.9 * down)), _INK, width=6)
        pen.line(at((0, -0.65), (0, 0), (0.45, 0.1)), _INK, width=7)


def write_video(scene: Scene, path: Path) -> None:
    """An MP4 file, and its subtitles beside it."""
    count = _SECONDS * _RATE
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", _RATE, {"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = (side // 2 for side in _CANVAS)
        for index in range(count):
            container.mux(stream.encode(av.VideoFrame.from_image(scene.frame(index / count))))
        container.mux(stream.encode())
    subtitles = pysubs2.SSAFile()
    subtitles += [pysubs2.SSAEvent(1000 * at, 1000 * at + 900, line) for at, line in enumerate(scene.dialogue())]
    subtitles.save(str(path.with_suffix(".srt")))


def write_samples(folder: Path, sizes: Mapping[str, int]) -> None:
    """So many videos for each split, and two tables of questions on them: `open.csv` and `choices.csv`."""
    chance = random.Random(0)
    open_rows = [["video", "split", "question", "answer"]]
    choice_rows = [["video", "split", "type", "question", "answer", *(f"choice{number}" for number in range(1, 6))]]
    for split, size in sizes.items():
        for number in range(size):
            scene, name = Scene.invent(chance), f"{split}-{number}.mp4"
            write_video(scene, folder / name)
            open_rows += [[name, split, *pair] for pair in scene.open_questions().items()]
            for source, question, answer, among in scene.choice_questions():
                choices = chance.sample([choice for choice in among if choice != answer], 4)
                choices.insert(chance.randrange(5), answer)
                choice_rows.append([name, split, source, question, answer, *choices])
    for name, rows in (("open.csv", open_rows), ("choices.csv", choice_rows)):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
