import pickle
import random

import pytest
import torch

from mmft_hf.media.weight_files import UNREADABLE, read_weights


def saved(content, folder, zipped=False):
    torch.save(content, file := folder / "weights.pth", _use_new_zipfile_serialization=zipped)
    return file


@pytest.mark.parametrize("zipped", [True, False])
def test_views_scalars_and_each_number_format_come_back(tmp_path, zipped):
    grid = torch.arange(24.0).view(4, 6)
    weights = torch.nn.BatchNorm1d(3).state_dict()
    weights |= {"turned": grid.T, "part": grid[1:, ::2], "half": grid.half(), "double": grid.double()}
    content = {"epoch": 3, "state_dict": weights, "optimizer": {"state": {7: {"momentum": torch.ones(5)}}}}
    torch.testing.assert_close(read_weights(saved(content, tmp_path, zipped)), dict(weights), rtol=0, atol=0)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_files_code_does_not_run(tmp_path, zipped):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(pickle.UnpicklingError):
        read_weights(saved({"state_dict": MakesAFile()}, tmp_path, zipped))
    assert not (tmp_path / "ran").exists()


def test_a_file_cut_anywhere_is_refused(tmp_path):
    file = saved({"weight": torch.ones(2, 3)}, tmp_path)
    whole = file.read_bytes()
    for length in [*random.Random(0).sample(range(len(whole)), 50), *range(len(whole) - 32, len(whole))]:
        file.write_bytes(whole[:length])
        with pytest.raises(UNREADABLE):
            read_weights(file)
