import pytest

from mmft_hf.datasets_scripts.table import Table
from mmft_hf.questions import Question


def tsv(*rows):
    return "".join(row.replace(",", "\t") + "\r\n" for row in rows)


@pytest.fixture
def tgif(write, raw):
    action = tsv("gif_name,question,a1,a2,a3,a4,a5,answer,vid_id,key", 'x,What?,hop,"say ""hi""",c,d,e,1,ACTION1,7')
    write("dataset/Train_action_question.csv", action)
    write("dataset/Test_count_question.csv", tsv("gif_name,question,answer,vid_id,key", "y,How many?,0,COUNT1,8"))
    frameqa = [f"x,what?,{answer},2,FRAMEQA{answer},7,a caption" for answer in ("None", "null", "NA")]
    write("dataset/Test_frameqa_question.csv", tsv("gif_name,question,answer,type,vid_id,key,description", *frameqa))
    return raw


def test_tgif_gives_the_configs_and_splits_that_it_has(prepared, tgif, write, out):
    gif = write("gifs/x.gif")
    write("gifs/y.gif")
    table = prepared("tgif-qa", tgif, config="action")
    choices = ["hop", 'say "hi"', "c", "d", "e"]
    assert table.questions("train") == [
        Question("ACTION1", "7", None, "What?", "what", choices, 'say "hi"', 1, None, None)
    ]
    assert {video_id: video.path for video_id, video in table.videos.items()} == {"7": gif}
    count = Table.open(out, "count")
    assert (count.task, count.splits, count.questions("test")[0].answer) == ("count", ["test"], "0")
    with pytest.raises(ValueError, match="--config with one of: action, frameqa, count"):
        Table.open(out)


def test_answers_that_look_missing_stay_strings(prepared, tgif, out, load_dataset):
    prepared("tgif-qa", tgif, config="frameqa")
    rows = load_dataset(out, "frameqa")["test"]
    assert (list(rows["answer"]), rows[0]["question_type"]) == (["None", "null", "NA"], "color")


def questions(*video_ids):
    return [{"id": i, "question": "who runs?", "answer": "man", "video_id": v} for i, v in enumerate(video_ids)]


@pytest.mark.parametrize("name", ["YouTubeClips/-a_1_2.avi", "video/vid1.avi", "YouTubeClips/-a_1_2.mp4"])
def test_msvd_finds_videos_under_either_name(prepared, write, raw, name):
    write("val_qa.json", questions(1))
    write("youtube_mapping.txt", "-a_1_2 vid1\r\nb_3_4 vid2")
    video = write(name)
    table = prepared("msvd-qa", raw)
    assert table.questions("val") == [Question("0", "1", None, "who runs?", "who", [], "man", None, None, None)]
    assert table.videos["1"].path == video


def test_msvd_asks_for_its_mapping(refusal, write, raw):
    write("val_qa.json", questions(1))
    write("YouTubeClips/-a_1_2.avi")
    assert "youtube_mapping.txt" in refusal("msvd-qa", raw)


def test_msrvtt_videos_can_come_after_preparing(prepared, write, raw, out, tmp_path):
    write("train_qa.json", questions(0, 7010))
    assert prepared("msrvtt-qa", raw).provides == set()
    videos = [write("../later/TrainValVideo/video0.mp4"), write("../later/TestVideo/video7010.mp4")]
    table = Table.open(out, videos=tmp_path / "later")
    assert [video.path for video in table.videos.values()] == [path.resolve() for path in videos]


def test_the_wrong_release_names_the_files_sought(refusal, tgif):
    assert "train_qa.json" in refusal("msvd-qa", tgif)


def test_real_tgif_row_counts(prepared, real_data, out, load_dataset):
    prepared("tgif-qa", real_data / "tgif-qa", config="action")
    expected = {
        "action": {"train": 20_471, "test": 2_274},
        "count": {"train": 26_839, "test": 3_554},
        "transition": {"test": 6_232},
        "frameqa": {"test": 13_691},
    }
    assert {config: load_dataset(out, config).num_rows for config in expected} == expected
    assert all(Table.open(out, config).is_official(split) for config in expected for split in expected[config])


def test_real_msvd_row_counts(prepared, refusal, real_data, write, raw, out, load_dataset):
    assert "1,812 of 1,910 videos" in refusal("msvd-qa", real_data / "msvd-qa")
    table = prepared("msvd-qa", real_data / "msvd-qa", "--skip-missing")
    assert load_dataset(out).num_rows == {"train": 1_480, "validation": 348, "test": 690}
    assert (table.coverage("test"), table.is_official("test")) == (690 / 13_157, False)

    for path in (real_data / "msvd-qa").glob("*.json"):
        write(path.name, path.read_bytes())
    assert prepared("msvd-qa", raw).is_official("test")
    assert load_dataset(out).num_rows == {"train": 30_933, "validation": 6_415, "test": 13_157}
