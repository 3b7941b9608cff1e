"""Naming a run keeps the rest of the logdir from being looked at, and changes no answer."""

import os

import fsspec
import pytest

import tb_kernel_plugin as tbk
from tb_kernel_plugin.cli import main
from tb_kernel_plugin.engine import Selection
from tb_kernel_plugin.engine.store import concerns
from tb_kernel_plugin.logdir.discovery import discover
from tests.logdir.test_discovery import TRACE, write
from tests.support.trace_builder import training_trace

SIDES = {"before_filters": {"run": "a"}, "after_filters": {"run": "exp/b"}}


@pytest.fixture
def logdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for run in ("a", "exp/b", "exp/other"):
        training_trace().write(tmp_path / "logs" / run)
    for name in ("other.pt", "other/1.jpg", "a/deep/other/1.jpg"):
        write(tmp_path / "logs", name, b"\0")
    return tmp_path / "logs"


@pytest.mark.parametrize(
    "use",
    [
        lambda: tbk.load("logs", run=["a", "exp/b"]),
        lambda: tbk.compare("logs", "logs", **SIDES),
        lambda: tbk.load("logs", run="exp/b").report("r.html", before="logs", **SIDES),
        "breakdown logs --run a",
        "index logs --run exp/b",
        "export logs --run a -o t.pftrace",
        "compare logs --before-run a --after-run exp/b",
    ],
)
def test_other_folders_are_neither_listed_nor_opened(logdir, opened, listed, use):
    if callable(use):
        use()
    else:
        assert main(use.split()) == 0
    seen = [path.removeprefix(str(logdir)) for path in listed + opened if str(logdir) in path]
    assert seen
    assert [path for path in seen if "other" in path or path in ("", "/exp")] == []


def test_only_the_runs_prefix_of_a_bucket_is_listed(tmp_path, opened, monkeypatch):
    store, asked = fsspec.filesystem("memory"), []
    for name in ("a/t.json", "a2/t.json", "t.json"):
        store.pipe(f"{tmp_path}/{name}", TRACE)
    find = type(store).find
    monkeypatch.setattr(
        type(store), "find", lambda self, path, **how: asked.append(path) or find(self, path, **how)
    )
    [trace] = discover(f"memory://{tmp_path}", ["a", "absent", "t.json"]).files
    assert (trace.file, opened) == ("a/t.json", [trace.url])
    assert asked == [f"{tmp_path}/{run}" for run in ("a", "absent", "t.json")]


@pytest.mark.parametrize(
    "run",
    [
        *(".", "run", "run/inner", "latest", "latest/inner", "linked", "linked/sub", "second"),
        *("cache/run", ".git", "run/", "./run", "../elsewhere", "/", "", "absent", "top.json"),
        *(r"caf\xe9", "a\0b", "x" * 5000, "self", "run/loop", "run/above"),
    ],
    ids=lambda run: ascii(run[:20]),
)
def test_a_run_has_the_files_and_problems_that_a_full_search_gives_it(tmp_path, run):
    logs = tmp_path / "logs"
    folders = (".", "run", "run/inner", "peer", "cache/run", ".git", os.fsdecode(b"caf\xe9"))
    for folder in (*folders, "../elsewhere", "../elsewhere/sub"):
        write(logs, f"{folder}/top.json")
        write(logs, f"{folder}/empty.json", b"")
    write(logs, "cache/CACHEDIR.TAG", b"")
    links = {"latest": "run", "linked": "../elsewhere", "second": "../elsewhere", "self": "self"}
    for link, target in (
        links | {"run/loop": "..", "run/above": "../..", "run/p": "../peer"}
    ).items():
        (logs / link).symlink_to(target)

    def of_run(found):
        problems = [p for p in found.problems if concerns(p, Selection(run=(run,)))]
        return [trace for trace in found.files if trace.run == run], problems

    assert of_run(discover(str(logs), [run])) == of_run(discover(str(logs)))


@pytest.mark.parametrize("flags", ["--run typo", "--run a --worker typo"])
def test_a_mismatch_still_lists_every_run(logdir, capsys, flags):
    assert main(["steps", "logs", *flags.split()]) != 0
    assert "Its runs are: a, exp/b, exp/other." in capsys.readouterr().err
