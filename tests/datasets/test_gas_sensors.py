import io
import zipfile

import numpy as np
import pytest

from cdot.datasets import DataError, gas, gas_sensors


def batch_text(number, label_suffix=""):
    def line(label):
        features = " ".join(f"{i}:{number * 1000 + label + i / 1000:.6f}" for i in range(1, 129))
        return f"{label}{label_suffix} {features} \n"

    return "".join(map(line, range(1, 7)))


@pytest.fixture
def archive(server, monkeypatch):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as packed:
        for number in range(1, 11):
            packed.writestr(f"Dataset/batch{number}.dat", batch_text(number))
    server.files["gas.zip"] = buffer.getvalue()
    monkeypatch.setattr(gas_sensors, "URL", f"{server.url}gas.zip")
    return server


def test_the_archive_downloads_once_and_batches_go_by_number(archive, tmp_path):
    gas(tmp_path)
    stream = gas(tmp_path)
    assert len(archive.requests) == 1
    for number, domain in enumerate(stream.domains, 2):
        assert domain.name == f"batch {number}"
        np.testing.assert_allclose(domain.X[:, -1], number * 1000 + domain.y + 0.128)
    assert number == 10


@pytest.mark.parametrize("fault", ["cut short", "not a zip"])
def test_a_bad_download_is_not_kept(fault, archive, tmp_path):
    archive.cuts_short = fault == "cut short"
    if fault == "not a zip":
        archive.files["gas.zip"] = b"<html>Down for maintenance</html>"
    with pytest.raises(DataError, match=r"gas\.zip by hand and save it as .*gas-drift.gas\.zip"):
        gas(tmp_path)
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]


def test_an_archive_fetched_by_hand_is_unpacked(archive, tmp_path):
    (tmp_path / "gas-drift" / "Dataset").mkdir(parents=True)
    (tmp_path / "gas-drift" / "gas.zip").write_bytes(archive.files["gas.zip"])
    assert len(gas(tmp_path).domains) == 9
    assert not archive.requests


@pytest.mark.parametrize(
    "text",
    [batch_text(2)[:-300], "#" + batch_text(2), batch_text(2).replace("2001.001000", "nan"), ""],
    ids=["cut short", "commented out", "nan", "empty"],
)
def test_an_incomplete_batch_is_refused(text, tmp_path):
    (tmp_path / "batch1.dat").write_text(batch_text(1).replace("1001.001000", "0.000000"))
    (tmp_path / "batch2.dat").write_text(text)
    with pytest.raises(DataError, match=r"batch2\.dat cannot be read"):
        gas(tmp_path)


def test_a_concentration_after_the_label_is_ignored(tmp_path):
    for number in (1, 2):
        (tmp_path / f"batch{number}.dat").write_text(batch_text(number, ";50.000000"))
    stream = gas(tmp_path)
    np.testing.assert_allclose(stream.X[:, 0], 1000 + stream.y + 0.001)


def test_real_files_of_both_forms(data_folder):
    stream = gas(data_folder)
    assert stream.X.shape == (445, 128)
    assert np.mean(stream.y[1:] == stream.y[:-1]) < 0.3, "row order gives the class away"
    other_form = gas(data_folder / "gas-drift" / "with-concentration")
    assert other_form.protocol["batches"] == [4, 5]
    assert (len(other_form.X), len(other_form.domains[0].X)) == (161, 197)
