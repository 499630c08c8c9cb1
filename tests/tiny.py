"""Tiny models and data, made offline."""

import json
import pickle
import random

import torch
from PIL import Image
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    BertTokenizer,
    BlipForQuestionAnswering,
    SiglipImageProcessorPil,
    ViTImageProcessorPil,
    YolosConfig,
    YolosForObjectDetection,
    YolosImageProcessorPil,
)

from mmft_hf.cli import main

THINGS = ["apple", "boat", "cat", "drum", "egg", "fish", "goat", "hat"]
WORDS = [*THINGS, "what", "who", "is", "said", "shown", "there", "a", "the", "hello", "ann", "red", ".", ",", ":", "?"]
SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}

DEVICES = ["cpu", *(name for name in ("cuda", "mps") if getattr(torch, name).is_available())]

DEBERTA_V3 = {
    "relative_attention": True,
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "position_buckets": 16,
    "max_relative_positions": 64,
}


def make_tokenizer(words=WORDS, **options):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    return BertTokenizer(vocab={word: index for index, word in enumerate(vocabulary)}, model_max_length=512, **options)


def encoder_config(model_type="bert", **settings):
    sizes = {"vocab_size": len(WORDS) + 5, "pad_token_id": 0, **SIZES}
    return AutoConfig.for_model(model_type, **sizes | settings)


def make_encoder(folder, **settings):
    torch.manual_seed(0)
    AutoModel.from_config(encoder_config(**settings)).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return folder


def make_tvqa_table(folder, sizes=(("train", 45), ("val", 13), ("test_public", 5)), with_concepts=True):
    chance, raw, concepts = random.Random(0), folder / "raw", {}
    (raw / "tvqa_subtitles").mkdir(parents=True)
    for split, size in sizes:
        rows = []
        for _ in range(size):
            number = len(concepts)
            clip = f"s01e{number // 3:02}_seg01_clip_{number:02}"
            choices = chance.sample(THINGS, 5)
            said, shown = chance.sample(choices, 2)
            cue = f"1\n00:00:01,000 --> 00:00:03,000\n(Ann:){'hello ' * chance.randrange(6)}there is a {said}.\n"
            (raw / "tvqa_subtitles" / f"{clip}.srt").write_text(cue)
            concepts[clip] = [f"red {shown} , the {shown}"] * 12
            question, answer = ("What is shown?", shown) if number % 2 else ("What is said?", said)
            row = {"qid": number, "q": question, "ts": "0.5-3.5", "vid_name": clip, "show_name": f"Show {number % 2}"}
            row |= {f"a{index}": choice for index, choice in enumerate(choices)}
            rows.append(row if split == "test_public" else row | {"answer_idx": choices.index(answer)})
        (raw / f"tvqa_{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if with_concepts:
        (raw / "det_visual_concepts_hq.pickle").write_bytes(pickle.dumps(concepts, protocol=2))
    run("prepare", "tvqa", raw, "--out", folder / "table")
    return folder / "table"


def make_backbone(folder):
    torch.manual_seed(0)
    config = AutoConfig.for_model("dinov2", hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=8)
    AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    return folder


def save_with_imagenet_statistics(model, folder):
    model.save_pretrained(folder)
    ViTImageProcessorPil(image_mean=[0.485, 0.456, 0.406], image_std=[0.229, 0.224, 0.225]).save_pretrained(folder)
    return folder


def make_detector(folder):
    """It finds a ball in the middle of every frame."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = YolosConfig(**sizes, image_size=[32, 32], num_detection_tokens=3, id2label={0: "N/A", 1: "Ball"})
    model = YolosForObjectDetection(config)
    model.class_labels_classifier.layers[-1].bias.data = torch.tensor([0.0, 9.0, 0.0])
    model.save_pretrained(folder)
    YolosImageProcessorPil().save_pretrained(folder)
    return folder


def make_siglip(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    towers = {"text_config": sizes | {"vocab_size": 30}, "vision_config": sizes | {"image_size": 16, "patch_size": 8}}
    model = AutoModel.from_config(AutoConfig.for_model("siglip", **towers))
    for part in (model, make_tokenizer(), SiglipImageProcessorPil()):
        part.save_pretrained(folder)
    return folder


def make_answerer(folder, kind):
    """A frozen model of random weights: "blip", "t5", "llama" or "smolvlm"."""
    torch.manual_seed(0)
    marks = ["<image>", "<fake_token_around_image>", "<global-img>"]
    words = [*WORDS, "yes", "no", "two", "green", "blue", "(", ")", "b", "c", "d", "e"]
    tokenizer = make_tokenizer(words, eos_token="[SEP]", extra_special_tokens=marks)
    text = SIZES | {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    vision = SIZES | {"image_size": 16, "patch_size": 4, "initializer_range": 0.3}
    model_class, settings = {
        "blip": (BlipForQuestionAnswering._from_config, {
            "text_config": text | {"sep_token_id": 3, "encoder_hidden_size": 24}, "vision_config": vision,
            "initializer_range": 0.3,
        }),
        "t5": (AutoModelForSeq2SeqLM.from_config, {
            "vocab_size": len(tokenizer), "d_model": 24, "d_kv": 12, "d_ff": 48, "num_layers": 1, "num_heads": 2,
            "decoder_start_token_id": 0, "eos_token_id": 3,
        }),
        "llama": (AutoModelForCausalLM.from_config, text),
        "smolvlm": (AutoModelForImageTextToText.from_config, {
            "text_config": text | {"model_type": "llama"}, "vision_config": vision, "pad_token_id": 0,
            "image_token_id": tokenizer.convert_tokens_to_ids("<image>"),
        }),
    }[kind]  # fmt: skip
    tokenizer.save_pretrained(folder)
    return save_with_imagenet_statistics(model_class(AutoConfig.for_model(kind, **settings)), folder)


def picture(colour, number):
    """Of one colour, but for a pixel that keeps it from being a copy of another."""
    image = Image.new("RGB", (16, 16), colour)
    image.putpixel((0, 0), (number, 0, 0))
    return image


def write_clip(path, colour, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(colour, number).save(path, "GIF", save_all=True, append_images=[picture(colour, 255)], duration=500)


def make_clips(folder, colours=("red", "green", "blue"), first=0):
    """21 video files of one colour each, and a `questions.csv` with twelve for train, three for validation and six."""
    lines = ["video,question,answer,split"]
    for number, split in enumerate(["train"] * 12 + ["validation"] * 3 + ["test"] * 6):
        write_clip(folder / f"clips/{number}.gif", colour := colours[number % len(colours)], first + number)
        lines.append(f"clips/{number}.gif,What colour is it?,{colour},{split}")
    (folder / "questions.csv").write_text("\n".join(lines))
    return folder


def make_frames_table(folder, colours, task="open_ended", question="What colour"):
    """Videos, as folders of frames, that each show one colour; the answer is its name or its place in `colours`."""
    rows = []
    for number, split in enumerate(["train"] * 9 + ["validation"] * 3 + ["test"] * 3):
        colour = colours[number % len(colours)]
        (folder / f"clip{number}").mkdir(parents=True)
        for frame in range(4):
            picture(colour, number).save(folder / f"clip{number}" / f"{frame}.png")
        for ending in ("is it?", "is shown?", "is there?"):
            row = {"video": f"clip{number}", "question": f"{question} {ending}", "split": split}
            row["answer"] = colours.index(colour) if task == "count" else colour
            rows.append(row | {"choices": colours} if task == "multiple_choice" else row)
    (folder / "questions.json").write_text(json.dumps(rows))
    run("prepare", "custom", folder / "questions.json", "--out", folder / "table", "--task", task)
    return folder / "table"


def run(*arguments):
    """Run an `mmft-hf` command in this process."""
    main([str(argument) for argument in arguments])
