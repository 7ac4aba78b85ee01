import pytest

from gkjax import InvalidInput
from gkjax.core.yaml_io import dump_yaml, read_yaml

BOMB = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 8)}]\n" for i in range(1, 12)
)


def read(tmp_path, content):
    path = tmp_path / "é config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_yaml(path, "contract")


@pytest.mark.parametrize(
    "content",
    [
        "a: 0.001\nb: [10, 0.00001]\n",
        "a: 1e-3\r\nb: [010, 1.e-5]\r\n",
        "\ufeff# comment\na: .001\t\nb: [+10,\t1E-5]\t# more\n",
        "a: 0.001\nb: !!python/tuple [10, 0.00001]".encode("utf-16"),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    assert read(tmp_path, content) == {"a": 0.001, "b": [10, 0.00001]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: a is given twice"),
        ("z: [1, {y: 2}]\na: {k: 1, b: [!!python/object/apply:os.getcwd []]}", " a.b: line 2: the tag .* is not data"),
        ("a: {b: {}, c: {d: 1, d: 2}}", " a.c.d: line 1: d is given twice"),
        ("a: [1, 2", "line 2"),
        ("a:\n\tb: 1", "indented with a tab"),
        ("a:\u00a01\nb: 2", "no-break space"),
        ("a: !!int twelve", "does not fit its YAML tag"),
        (b"a: caf\xe9 x", "UTF-8"),
        ("a: &a [*a]", "contains itself"),
        pytest.param(BOMB, " a6: line 7: .*remove the aliases", id="bomb"),
        pytest.param("[" * 40 + "]" * 40, "levels deep", id="deep"),
        pytest.param("[" * 500_000, "deep|depth", id="very deep"),
        pytest.param("#" * 5_000_000, "limit", id="large"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InvalidInput, match=f"é config.yaml.*({cause})"):
        read(tmp_path, content)


def test_text_that_looks_like_a_number_stays_text(tmp_path):
    data = {"names": ["1e3", "010", "no", "é"], "small": 1e-7}
    assert read(tmp_path, dump_yaml(data)) == data
