"""The web app: drop in a video, ask, and see the answers with their evidence."""

import html
from pathlib import Path
from urllib.parse import quote

import gradio as gr

from mmft_hf.families import family_of
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline

_DAY = 24 * 3600
_PLAYERS = dict.fromkeys([".mp4", ".m4v", ".mov", ".webm", ".ogv"], "video") | {".gif": "img"}


def build_app(pipeline: VideoQuestionAnsweringPipeline, name: str) -> gr.Blocks:
    """A page with just the fields that the model reads. Uploads are deleted after a day, and when the app stops."""
    config, processor = pipeline.model.config, pipeline.processor
    multiple_choice = pipeline.predictor.task.has_choices
    optional = "if you like, " if pipeline.answers_freely else ""

    def answer(video: str | None, question: str, choices: str, subtitles: str | None, start: str, end: str) -> str:
        lines = [line.strip() for line in (choices or "").splitlines() if line.strip()]
        if not video:
            return _notice("Add a video first.")
        if not (question or "").strip():
            return _notice("Type a question first.")
        if multiple_choice and len(lines) < 2 and (lines or not pipeline.answers_freely):
            return _notice("This model picks among choices. Give it at least two, one on each line.")
        try:
            span = {"start": start or None, "end": end or None}
            return pipeline.explain(video, question, choices=lines, subtitles=subtitles and Path(subtitles), **span)
        except (ValueError, OSError) as error:
            message = str(error)
            for upload in filter(None, (video, subtitles)):  # the visitor knows a file by its name
                message = message.replace(upload, Path(upload).name)
            return _notice(message)

    with gr.Blocks(title="Ask a video", analytics_enabled=False, delete_cache=(_DAY, _DAY)) as app:
        gr.HTML(
            f"<h1>Ask a video</h1><p>{html.escape(name)} · {html.escape(family_of(config).name)}</p>", padding=False
        )
        with gr.Row():
            with gr.Column(scale=2):
                video = gr.File(label="Video", elem_id="video")  # `gr.Video` would turn GIFs away
                player = gr.HTML(visible=False, elem_id="player")
                question = gr.Textbox(label="Question", max_lines=1)
                choices = gr.Textbox(label=f"Choices, {optional}one on each line", lines=5, visible=multiple_choice)
                with gr.Row(visible=processor.use_time_spans):
                    start = gr.Textbox(label="From", placeholder="the start, or 1:15", min_width=100)
                    end = gr.Textbox(label="To", placeholder="the end", min_width=100)
                subtitles = gr.File(
                    label="Subtitles, or else the video's track or speech",
                    visible="subtitles" in processor.video_inputs,
                    height=130,
                    elem_id="subtitles",
                )
                ask = gr.Button("Ask", variant="primary")
            with gr.Column(scale=3):
                evidence = gr.HTML(_notice("The answer and its evidence appear here."), padding=False, elem_id="answer")
        video.change(_player, video, player)
        gr.on([ask.click, question.submit], answer, [video, question, choices, subtitles, start, end], evidence)
    return app


def launch(app: gr.Blocks, host: str = "127.0.0.1", port: int | None = None) -> str:
    """Serve in the background, and return the address. Gradio's environment variables cannot widen `host`."""
    theme = gr.themes.Default(primary_hue="indigo", font=["system-ui", "sans-serif"], font_mono=["monospace"])
    options = {"share": False, "ssr_mode": False, "footer_links": [], "quiet": True, "prevent_thread_lock": True}
    return app.launch(server_name=host, server_port=port, theme=theme, **options)[1]


def _player(video: str | None) -> gr.HTML:
    """The upload, if it is of a kind that browsers play."""
    if not (video and (tag := _PLAYERS.get(Path(video).suffix.lower()))):
        return gr.HTML("", visible=False)
    style = "display: block; max-height: 240px; margin: auto; border-radius: 8px"
    return gr.HTML(f'<{tag} src="gradio_api/file={quote(video)}" controls style="{style}"></{tag}>', visible=True)


def _notice(text: str) -> str:
    return f'<p role="status" style="padding: 1em">{html.escape(text)}</p>'
