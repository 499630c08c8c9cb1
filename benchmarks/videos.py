"""Work on video files: extraction against a plain program, and `ask` against a small video language model."""

import resource
import shutil
import statistics
import tempfile
from pathlib import Path

import torch
from measure import DEFAULT, DEVICE, Result, apart, now, report, time_batches

PEER = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
QUESTIONS = ["What does the person do first?", "What does the person do last?", "Who is there?", "What is moving?"]
FRAMES, NEW_TOKENS = 8, 4


def seconds_only(seconds: float) -> Result:
    return Result(seconds, 0, 0, [])


def extraction(options) -> None:
    from extraction import compare

    if not options.videos:
        print("| extraction: not run, since --videos names none |")
    for suffix in sorted({Path(video).suffix for video in options.videos or []}):
        figures = apart(compare, [video for video in options.videos if video.endswith(suffix)])
        assert figures["mean_cosine"] > 0.98, figures
        ours, plain = (seconds_only(figures[f"{side}_seconds_per_video"]) for side in ("our", "plain"))
        report(f"extraction with ResNet-50, one {suffix} video", ours, "plain program", plain, DEFAULT)


def read_videos(videos: list[str], frames_per_clip: int, priors: list[str]) -> Result:
    from mmft_hf import FeatureSpec, GNNMProcessor, extract
    from mmft_hf.families.words import word_tokenizer

    spec = FeatureSpec(appearance_backbone="google/siglip2-base-patch16-224", frames_per_clip=frames_per_clip)
    processor = GNNMProcessor(word_tokenizer([]), spec, priors=priors)
    with tempfile.TemporaryDirectory() as folder:

        def read(video: str) -> None:
            """From a new copy, which no cache knows when its operations are counted."""
            extract(shutil.copy(video, tempfile.mkdtemp(dir=folder)), processor)

        return time_batches(read, videos[:1], videos[1:], count_flops=True)


def modern(options) -> None:
    """`gnnm-modern`'s reading of a video, against the same backbone on as many frames as `gnnm-small` takes."""
    if len(options.videos or []) < 2:
        print("| gnnm-modern: not run, since it needs at least two --videos |")
        return
    own, dense = apart(read_videos, options.videos, 1, ["vqa"]), apart(read_videos, options.videos, 4, [])
    report("`gnnm-modern`'s extraction, with its priors", own, "32 frames and no prior", dense, DEFAULT)


def first_and_further(answer, videos: list[str]) -> tuple[Result, Result]:
    """The median seconds for a video's first question and for its further ones. The first video only warms up."""
    times = []
    for video in videos:
        for question in QUESTIONS:
            start = now()
            answer(video, question)
            times.append(now() - start)
    first, further = times[len(QUESTIONS) :: len(QUESTIONS)], times[len(QUESTIONS) :]
    del further[:: len(QUESTIONS)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return Result(statistics.median(first), peak, 0, []), Result(statistics.median(further), peak, 0, [])


def ours(run: str, videos: list[str]) -> tuple[Result, Result]:
    import mmft_hf

    return first_and_further(mmft_hf.load(run), videos)


def smolvlm(videos: list[str]) -> tuple[Result, Result]:
    return first_and_further(smolvlm_answerer(PEER, "Answer briefly."), videos)


def smolvlm_answerer(name: str, request: str):
    """Greedy answers of a few tokens, with each video's frames encoded once and kept."""
    import numpy as np
    from transformers import AutoModelForImageTextToText, AutoTokenizer

    from mmft_hf.media.reader import sample_frames

    model = AutoModelForImageTextToText.from_pretrained(name, dtype=DEFAULT).to(DEVICE)
    tokenizer, side, encoded = AutoTokenizer.from_pretrained(name), model.config.vision_config.image_size, {}
    frame = f"<fake_token_around_image><global-img>{'<image>' * model.model.image_seq_len}<fake_token_around_image>"

    @torch.no_grad()
    def answer(video: str, question: str) -> str:
        if video not in encoded:
            pixels = np.stack([image.resize((side, side)) for _, image in sample_frames(video, FRAMES, size=side)])
            pixels = torch.from_numpy(pixels).permute(0, 3, 1, 2)[None].to(DEVICE, DEFAULT) / 127.5 - 1
            encoded[video] = torch.cat([*model.get_image_features(pixels).pooler_output]).flatten(0, -2)
        prompt = f"<|im_start|>User: {frame * FRAMES}{question} {request}<end_of_utterance>\nAssistant:"
        ids = tokenizer(prompt, return_tensors="pt").input_ids.to(DEVICE)
        embeddings = model.get_input_embeddings()(ids)
        embeddings[ids == model.config.image_token_id] = encoded[video]
        tokens = model.generate(inputs_embeds=embeddings, max_new_tokens=NEW_TOKENS, do_sample=False)
        return tokenizer.decode(tokens[0], skip_special_tokens=True)

    return answer


def ask(options) -> None:
    if len(options.videos or []) < 2:
        print("| ask: not run, since it needs at least two --videos |")
        return
    peer = apart(smolvlm, options.videos)
    for run in filter(None, ("zero-shot", options.run)):
        results = zip(
            ("a video's first question", "a further question"), apart(ours, run, options.videos), peer, strict=True
        )
        for which, own, theirs in results:
            report(f"`ask` with {Path(run).name}, {which}", own, "SmolVLM2-256M", theirs, DEFAULT)
