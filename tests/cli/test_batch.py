"""What happens before and beside Ray. The slow tests start it."""

import sys
from pathlib import Path

import onnx
import pytest

from tests.models import parse

ray = pytest.importorskip("ray")
import pyarrow as pa  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402

from onnxjit.ray import batch  # noqa: E402


@pytest.fixture(autouse=True)
def files(command, monkeypatch):
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    onnx.save(parse("m (float[n] x) => (float[n] y) { y = Neg(x) }"), "m.onnx")
    table = pa.table({"x": range(9), "late": [*range(8), None], "text": ["a"] * 9})
    pq.write_table(table, "in.parquet")
    pq.write_table(table[:0], "empty.parquet")
    pq.write_table(table.rename_columns(["x", "y", "z"]), "clash.parquet")
    pq.write_table(table.rename_columns(["a", "b", "c"]), "other.parquet")
    Path("full").mkdir()
    Path("full/precious").write_text("kept")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("other.parquet --out new", "no column 'x' for input 'x'"),
        ("in.parquet --out new --column x=text", "column 'text' holds text"),
        ("in.parquet --out new --column x=late --batch-size 4", "rows 8 to 8: column 'late' holds"),
        ("in.parquet --out new --column z=x", "no input 'z'"),
        ("in.parquet --out new --output z", "no output 'z'"),
        ("in.parquet --out new --keep z", "no column 'z' to keep"),
        ("clash.parquet --out new", "output 'y' would replace a column"),
        ("empty.parquet --out new", "has no rows"),
        ("absent.parquet --out new", "cannot read absent.parquet"),
        ("m.onnx --out new", "cannot read m.onnx as a Parquet file"),
        ("in.parquet --out full", "full holds files already"),
        ("in.parquet --out in.parquet", "is not a folder"),
        ("in.parquet --out absent/new", "absent does not exist"),
        ("in.parquet --out new --address nonsense", "HOST:PORT, not 'nonsense'"),
    ],
)
def test_mistakes_are_found_before_ray_starts(command, arguments, message):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    assert message in command(f"batch m.onnx {arguments}", status=1)
    assert contents() == before


def test_a_missing_extra_names_its_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "onnxjit.ray")
    assert "pip install 'onnxjit[ray]'" in command("batch m.onnx in.parquet --out new", status=1)


def test_a_failed_job_leaves_whole_parts_and_a_mark(monkeypatch):
    def tables():
        yield from (pa.table({"id": [number]}) for number in range(3))
        raise OSError("lost")

    monkeypatch.setattr(batch, "_PART_BYTES", 1)
    with pytest.raises(OSError, match="lost"), batch.claiming(Path("new")):
        batch.write_parts(tables(), Path("new"))
    assert len(list(Path("new").glob("part-*"))) == 3
    assert pq.read_table("new")["id"].to_pylist() == [0, 1, 2]
    assert Path("new/_UNFINISHED").exists()


def test_two_jobs_cannot_share_a_folder():
    with batch.claiming(Path("new")):
        with pytest.raises(FileExistsError), batch.claiming(Path("new")):
            pass
    assert not any(Path("new").iterdir())
    with pytest.raises(ValueError, match="holds files"), batch.claiming(Path("full")):
        pass
