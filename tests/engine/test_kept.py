"""Sums that stay in the database between queries."""

import gc
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from tb_kernel_plugin.engine import database
from tb_kernel_plugin.engine.kept import MOST_ROWS, Kept


def read(kept, what="*"):
    return database.fetch(f"SELECT {what} FROM given", {"given": kept})


def crowd_out(name):
    for number in range(70):
        read(Kept(f"SELECT {number} AS {name}"))
    gc.collect()
    read(Kept(f"SELECT -1 AS {name}"))


def test_queries_share_one_result_even_at_the_same_time():
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(read, [Kept("SELECT uuid() AS shared") for _ in range(8)]))
    assert found == found[:1] * 8


def test_the_same_text_on_other_inputs_is_another_result():
    doubled = [Kept("SELECT 2 * n FROM one", {"one": Kept(f"SELECT {n} AS n")}) for n in (1, 2)]
    assert list(map(read, doubled)) == [[(2,)], [(4,)]]


def test_a_long_result_is_whole_and_is_not_kept():
    count = Kept(f"SELECT {2 * MOST_ROWS} AS n")
    long = Kept("SELECT unnest(range(n)), uuid() AS id FROM size", {"size": count})
    assert read(long, "count(*)") == [(2 * MOST_ROWS,)]
    assert read(long, "min(id)") != read(long, "min(id)")


def test_old_results_are_dropped_but_not_from_under_a_query():
    with database.cursor({"given": Kept("SELECT 7 AS held")}) as connection:
        crowd_out("first")
        assert connection.execute("FROM given").fetchall() == [(7,)]
    crowd_out("second")
    ((count,),) = database.fetch("SELECT count(*) FROM duckdb_tables()")
    assert count < 70
    assert read(Kept("SELECT 7 AS held")) == [(7,)]


def test_a_failure_is_not_kept(tmp_path):
    kept = Kept(f"FROM read_csv('{tmp_path / 'late.csv'}')")
    with pytest.raises(duckdb.Error):
        read(kept)
    (tmp_path / "late.csv").write_text("n\n1\n")
    assert read(kept) == [(1,)]
