from dataclasses import replace

import numpy as np
import pytest
from cachetools import LRUCache
from media_samples import numbered, processor_for, write_video

from mmft_hf.media import memory
from mmft_hf.media.reader import extract


def test_work_is_reused_until_the_file_changes(tmp_path, spec, extracted):
    path, processor = write_video(tmp_path / "a.mp4", numbered(20)), processor_for(spec)
    first = extract(path, processor)
    assert extract(str(path), processor)["appearance"] is first["appearance"] and len(extracted) == 1
    assert not first["appearance"].flags.writeable
    write_video(path, numbered(20, 100))
    assert not np.array_equal(extract(path, processor)["appearance"], first["appearance"])


def test_decoded_frames_are_known_by_their_content(spec):
    frames, processor = numbered(6, 30), processor_for(spec)
    first = extract(frames, processor)["motion"]
    assert extract(list(frames.copy()), processor)["motion"] is first
    frames[3] = 0
    assert not np.array_equal(extract(frames, processor)["motion"], first)


def test_the_cache_is_bounded(spec, monkeypatch):
    monkeypatch.setattr(memory, "recent", LRUCache(3000, memory.recent.getsizeof))
    processor = processor_for(spec, ["appearance"])
    oldest, _, newest = (extract(numbered(2, first), processor)["appearance"] for first in (1, 2, 3))
    assert extract(numbered(2, 3), processor)["appearance"] is newest
    assert extract(numbered(2, 1), processor)["appearance"] is not oldest


def test_spans(spec):
    frames = numbered(30)
    whole, part = extract(frames, processor_for(spec)), extract(frames, processor_for(spec), start=0, end=2)
    assert set(whole) == {"appearance", "motion"} and (part["start"], part["end"]) == (0, 2)
    assert np.array_equal(part["appearance"], extract(frames[:6], processor_for(spec))["appearance"])
    assert extract(frames, processor_for(spec, use_time_spans=False), end=2)["appearance"] is whole["appearance"]


def test_imported_inputs_need_consent(spec):
    processor = processor_for(replace(spec, imported=["appearance"]))
    with pytest.raises(ValueError, match=r"trained on appearance inputs.*--allow-substitutes"):
        extract(numbered(3), processor)
    assert "appearance" in extract(numbered(3), processor, allow_substitutes=True)


def test_a_missing_video(tmp_path, spec):
    with pytest.raises(FileNotFoundError, match=r"absent\.mp4"):
        extract(tmp_path / "absent.mp4", processor_for(spec, ["subtitles"]), subtitles="Hello.")
