"""Long series of files are judged by a sample, and no trace is lost in silence."""

import hashlib
import itertools

import fsspec
import pytest

import tb_kernel_plugin as tbk
from tb_kernel_plugin.logdir import sampling
from tb_kernel_plugin.logdir.discovery import UNOPENED, discover
from tests.logdir.test_discovery import TRACE, found, write
from tests.server.client import Client
from tests.support.trace_builder import training_trace

COUNT = 200
WORDS = ["".join(letters) for letters in itertools.product("ghijkl", repeat=3)][:COUNT]


@pytest.fixture(autouse=True)
def small_allowance(monkeypatch):
    monkeypatch.setattr(sampling, "OPENED_IN_FULL", 30)


def fill(directory, pattern, count=COUNT):
    for n, word in enumerate(WORDS[:count]):
        digest = hashlib.sha256(word.encode()).hexdigest()
        write(directory, pattern.format(n=n, word=word, digest=digest, tenth=n // 20), b"{}")


def unopened(source, *runs):
    return [p for p in discover(str(source), runs or None).problems if p.code == UNOPENED]


@pytest.mark.parametrize(
    ("pattern", "severity"),
    [
        ("data/{n}.jpg", "info"),
        ("data/{word}.npy", "info"),
        ("run/step_{n}.pt", "info"),
        ("run/checkpoints/model-{n}-of-200.safetensors", "info"),
        ("class{tenth}/{n}.jpg", "info"),
        ("data/{n}.json", "warning"),
        ("data/{word}.json", "warning"),
        ("data/{tenth}/{digest}", "warning"),
    ],
)
def test_few_files_of_a_series_are_opened_and_the_rest_counted(tmp_path, opened, pattern, severity):
    write(tmp_path, "run/out.json")
    fill(tmp_path, pattern)
    assert found(tmp_path) == ["run/out.json"]
    assert len(opened) < 60
    [problem] = unopened(tmp_path)
    assert (problem.severity, problem.count) == (severity, COUNT + 1 - len(opened))
    assert (tmp_path / problem.file).exists() and str(tmp_path / problem.file) not in opened


def test_a_bucket_is_sampled_too(tmp_path, opened):
    store = fsspec.filesystem("memory")
    store.pipe({f"{tmp_path}/{n}.jpg": b"\0" for n in range(COUNT)} | {f"{tmp_path}/t": TRACE})
    assert found(f"memory://{tmp_path}") == ["t"]
    assert len(opened) == 1 + sampling.MAX_SAMPLES


def test_traces_with_names_of_their_own_are_found_in_a_crowd(tmp_path):
    names = ["my_Trace.bin", "out", "out.bin", "out.json", "rank0.json", "rank1.json"]
    for pattern in ("{n}", "{n}.bin", "{n}.json"):
        fill(tmp_path, pattern)
    for name in names:
        write(tmp_path, name)
    assert sorted(found(tmp_path)) == names


def test_a_series_with_a_trace_in_its_sample_is_read_in_full(tmp_path):
    fill(tmp_path, "{n:03}.bin")
    for n in range(101, COUNT):
        write(tmp_path, f"{n}.bin")
    assert (len(found(tmp_path)), unopened(tmp_path)) == (99, [])


def test_short_series_and_names_that_promise_a_trace_are_read_in_full(tmp_path):
    fill(tmp_path, "data/{n}.jpg")
    fill(tmp_path, "a/{n}.json", 25)
    fill(tmp_path, "b/trace{n}.json")
    fill(tmp_path, "c/report{n}.nsys-rep")
    hidden = ["a/11.json", "b/trace101.json"]
    for name in hidden:
        write(tmp_path, name)
    assert found(tmp_path) == hidden
    codes = [problem.code for problem in discover(str(tmp_path)).problems]
    assert codes.count("nsight_report") == COUNT


@pytest.fixture
def hiding(tmp_path):
    fill(tmp_path / "logs", "crowd/{n:03}.json")
    training_trace().write(tmp_path / "logs" / "crowd", "001.json")
    return tmp_path / "logs"


def test_a_hidden_trace_gives_a_warning_whose_remedy_works(hiding, monkeypatch):
    training_trace().write(hiding / "run")
    with pytest.warns(tbk.TraceWarning, match="crowd/001.json: not opened.*TB_KERNEL_OPEN_ALL=1"):
        assert len(tbk.load(hiding).files()) == 1
    with pytest.raises(tbk.TraceError, match=r"Its runs are: run\.\ncrowd/001.json: not opened"):
        tbk.load(hiding, run=".")
    monkeypatch.setenv("TB_KERNEL_OPEN_ALL", "1")
    assert len(tbk.load(hiding).files()) == 2


def test_everything_is_opened_before_giving_up(hiding):
    assert list(tbk.load(hiding).files().file) == ["crowd/001.json"]
    training_trace().write(hiding / "run")
    assert list(tbk.load(hiding, run="crowd").files().file) == ["crowd/001.json"]


def test_a_named_run_is_told_only_of_its_own_folder(tmp_path):
    write(tmp_path, "run/t.json")
    fill(tmp_path, "run/data/{n}.json")
    assert unopened(tmp_path, "run") == []
    fill(tmp_path, "run/{n}.pt")
    assert [problem.severity for problem in unopened(tmp_path, "run")] == ["info"]


def test_one_more_checkpoint_is_no_new_revision_in_the_tab(tmp_path):
    training_trace().write(tmp_path / "logs")
    for n in range(COUNT):
        write(tmp_path, f"logs/{n}.pt", b"\0")
    client = Client(f"--logdir={tmp_path / 'logs'}")
    revision = client.wait()["run"]["revision"]
    write(tmp_path, "logs/999.pt", b"\0")
    training_trace().write(tmp_path / "logs" / "later")
    assert client.wait(".", lambda status: "later" in status["runs"])["run"]["revision"] == revision
    client.wait("later")


def test_other_folders_do_not_decide_what_a_run_holds(tmp_path):
    fill(tmp_path, "data/{n}.json", 28)
    fill(tmp_path, "run/rank{n}.prof", 25)
    write(tmp_path, "run/rank10.prof")
    write(tmp_path, "run/out.json")
    for runs in (None, ["run"]):
        files = discover(str(tmp_path), runs).files
        assert sorted(trace.file for trace in files) == ["run/out.json", "run/rank10.prof"]


def test_each_named_run_is_searched_in_full_before_it_is_given_up(tmp_path):
    fill(tmp_path, "hidden/step{n}.json")
    training_trace().write(tmp_path / "hidden", "step1.json")
    training_trace().write(tmp_path / "plain", "out.json")
    assert set(tbk.load(tmp_path, run=["plain", "hidden"]).files()["run"]) == {"plain", "hidden"}
