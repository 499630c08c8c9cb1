"""The web app: drop in a video, ask, and see the answers with their evidence."""

import html
import random
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr

from mmft_hf.demo.samples import Scene, write_video
from mmft_hf.families import family_of
from mmft_hf.serving.asking import as_seconds
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline
from mmft_hf.serving.visit import Superseded, Visit, notice, player_tag

_DAY = 24 * 3600
_WAITING = notice("The answer and its evidence appear here.")
_SHOW_ANSWER = """() => { setTimeout(() => {
    const answer = document.querySelector("#answer"), top = answer.getBoundingClientRect().top;
    if (top < 0 || top > innerHeight / 2) answer.scrollIntoView();
}, 50) }"""
_PLAY_MOMENTS = """() => { document.addEventListener("click", ({ target }) => {
    const moment = target.closest("button.ev-time"), player = document.querySelector("#player video");
    if (!moment || !player) return;
    player.ontimeupdate = () => { if (player.currentTime >= moment.dataset.end) player.ontimeupdate = player.pause() };
    player.currentTime = moment.dataset.start;
    player.scrollIntoView({ block: "nearest" });
    player.play();
}) }"""


def build_app(pipeline: VideoQuestionAnsweringPipeline, name: str) -> gr.Blocks:
    """A page with just the fields that the model reads. Uploads are deleted after a day, and when the app stops."""
    config, processor = pipeline.model.config, pipeline.processor
    multiple_choice = pipeline.predictor.task.has_choices
    scratch = tempfile.TemporaryDirectory(prefix="mmft-hf-")  # for the example, and long videos' indices

    def answer(
        visit: Visit,
        video: str | None,
        question: str,
        choices: str,
        subtitles: str | None,
        start: str,
        end: str,
        progress: gr.Progress = gr.Progress(),  # noqa: B008
    ) -> Any:
        lines = [line.strip() for line in (choices or "").splitlines() if line.strip()]
        if not video or not (question or "").strip():
            return notice("Type a question first." if video else "Add a video first."), gr.skip()
        if multiple_choice and len(lines) < 2 and (lines or not pipeline.answers_freely):
            return notice("This model picks among choices. Give it at least two, one on each line."), gr.skip()
        options: dict[str, Any] = {"choices": lines, "subtitles": subtitles and Path(subtitles), "index": scratch.name}
        try:
            options |= {"start": as_seconds(start), "end": as_seconds(end)}
            return visit.answer(pipeline, video, question, progress, **options), visit.history()
        except ValueError as error:
            return notice(str(error)), gr.skip()
        except Superseded:
            return gr.skip(), gr.skip()

    def swap(visit: Visit, video: str | None) -> tuple[Any, ...]:
        """Nothing of the last video stays. What was filled in before the first one does."""
        cleared = (None, "", "") if visit.video and visit.video != video else (gr.skip(),) * 3
        visit.video, visit.asked = video, []
        return _player(video), _WAITING, "", *cleared

    def example(visit: Visit) -> tuple[Any, ...]:
        scene, path = Scene.invent(random.Random(0)), Path(scratch.name, "example.mp4")
        if not path.exists():
            write_video(scene, path)
        visit.video, (_, text, truth, among) = None, scene.choice_questions()[0]
        offered = sorted([truth, *[it for it in among if it != truth][:4]]) if multiple_choice else []
        words = str(path.with_suffix(".srt")) if "subtitles" in processor.video_inputs else None
        return str(path), text, "\n".join(offered), words, "", ""

    with gr.Blocks(title="Ask a video", analytics_enabled=False, delete_cache=(_DAY, _DAY)) as app:
        visit = gr.State(Visit())
        about = " · ".join(dict.fromkeys([name, family_of(config).name] if family_of(config).tasks else [name]))
        gr.HTML(f"<h1>Ask a video</h1><p>{html.escape(about)}</p>", padding=False)
        with gr.Row():
            with gr.Column(scale=2):
                video = gr.File(label="Video", height=150, elem_id="video")  # `gr.Video` would turn GIFs away
                player = gr.HTML(padding=False, elem_id="player")
                question = gr.Textbox(label="Question", max_lines=1)
                optional = "if you like, " if pipeline.answers_freely else ""
                choices = gr.Textbox(label=f"Choices, {optional}one on each line", lines=3, visible=multiple_choice)
                with gr.Row(visible=processor.use_time_spans):
                    start = gr.Textbox(label="From", placeholder="the start, or 1:15", min_width=100, max_lines=1)
                    end = gr.Textbox(label="To", placeholder="the end", min_width=100, max_lines=1)
                with gr.Row():
                    ask, try_example = gr.Button("Ask", variant="primary"), gr.Button("Use an example")
                subtitles = gr.File(
                    label="Subtitles, or else the video's track or speech",
                    visible="subtitles" in processor.video_inputs,
                    height=130,
                    elem_id="subtitles",
                )
            with gr.Column(scale=3):
                evidence = gr.HTML(_WAITING, padding=False, min_height=120, elem_id="answer")
                history = gr.HTML(elem_id="history")
        fields = [video, question, choices, subtitles, start, end]
        at_once = {"show_progress": "hidden", "concurrency_limit": None, "api_visibility": "private"}
        video.change(swap, [visit, video], [player, evidence, history, subtitles, start, end], **at_once)
        try_example.click(example, visit, fields, **at_once)
        asking = [ask.click, question.submit, start.submit, end.submit]
        gr.on(asking, js=_SHOW_ANSWER)
        answered = gr.on(
            asking, answer, [visit, *fields], [evidence, history], trigger_mode="multiple", show_progress_on=evidence
        )
        answered.then(js=_SHOW_ANSWER)
        app.load(js=_PLAY_MOMENTS)
    return app


def launch(app: gr.Blocks, host: str = "127.0.0.1", port: int | None = None) -> str:
    """Serve in the background, and return the address. Gradio's environment variables cannot widen `host`."""
    theme = gr.themes.Default(primary_hue="indigo", font=["system-ui", "sans-serif"], font_mono=["monospace"])
    options = {"share": False, "ssr_mode": False, "footer_links": [], "quiet": True, "prevent_thread_lock": True}
    return app.launch(server_name=host, server_port=port, theme=theme, **options)[1]


def _player(video: str | None) -> str:
    if not video:
        return ""
    if not (tag := player_tag(video)):
        return notice("Browsers cannot play this kind of file. You can ask about it all the same.")
    style = "display: block; max-height: 240px; max-width: 100%; margin: auto; border-radius: 8px"
    return f'<{tag} src="gradio_api/file={quote(video)}" controls style="{style}"></{tag}>'
