import pytest

from synth.errors import InputError
from synth.traffic.counts import read_counts

NAMES = ["a", "b", "c"]


def read(tmp_path, text, square):
    (tmp_path / "counts.txt").write_bytes(text.encode())
    return read_counts(tmp_path / "counts.txt", NAMES, square=square)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n30,0,5\n6,7,0\n",
        "\ufeffTokens at step 100\r\n\r\n;a;b;c\r\na;0;1;2\r\n;;;\r\nb;30;0;5\r\nc;6;7;0",
        ",0,1,2\n0,0,1,2\n1,30,0,5\n2,6,7,0\n",
        "$ cat counts\n0\t1\t2\n30\t0\t5  # busy\n6\t7\t0\n",
        "array([[ 0.,  1.,  2.],\n       [30.,  0.,  5.],\n       [ 6.,  7.,  0.]], dtype=float32)",
        "[[0, 1, 2], [30, 0, 5], [6, 7, 0]]",
        "| | a | b | c |\n|---|---|---|---|\n| a | 0 | 1 | 2 |\n| b | 30 | 0 | 5 |\n| c | 6 | 7 | 0 |",
        '"0","1","2"\n"3e1","0","5"\n"6","7","0"',
    ],
)
def test_a_table_reads_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text, square=True) == [0, 1, 2, 30, 0, 5, 6, 7, 0]


@pytest.mark.parametrize(
    "text", ["4 0 9", "count\n4\n0\n9\n", "rank,count\n0,4\n1,0\n2,9", "a,b,c\n4,0,9", "[4, 0, 9]"]
)
def test_a_list_reads_as_a_row_or_a_column(tmp_path, text):
    assert read(tmp_path, text, square=False) == [4, 0, 9]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no counts"),
        ("1,2,3\n4,5,6", "has 2 rows"),
        ("1,2,3\n4,5\n7,8,9", "line 2 has 2 cells"),
        ("1,2,3\n4,-5,6\n7,8,9", "line 2: '-5' is not a count"),
        ("1,2,3\n4,,6\n7,8,9", "line 2: '' is not a count"),
        ("1;2;3\n4;5.000;6\n7;8;9", "could be 5 or 5000"),
        ("b,1,2,3\na,4,5,6\nc,7,8,9", "first column.*not the ranks in order"),
        ("c,b,a\n1,2,3\n4,5,6\n7,8,9", "header.*not the ranks in order"),
        ("9,1,2,3\n9,4,5,6\n9,7,8,9", "first column"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, square=True)
