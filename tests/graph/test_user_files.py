import email

import pytest

from trio_agent._config.files import read_toml
from trio_agent._config.user_code import load_object
from trio_agent.actors.errors import ConfigError

TEXT = 'name = "Zoë"\nlong = """a\nb"""\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_toml_is_read_as_editors_save_it(write, encoding, newline):
    path = write("a.toml", TEXT.replace("\n", newline).encode(encoding))
    assert read_toml(path, "graph") == {"name": "Zoë", "long": "a\nb"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a = 1\nb = \n", "not valid TOML.*line 2"),
        (b"a = 1\nb = 'Zo\xeb'", "not UTF-8 text .at line 2"),
        (b"RIFF\0\0\0\0", "not UTF-8"),
        (b"#" * 1_000_001, "at most 1 MB"),
        (b"a = " + b"[" * 5000, "too deep"),
    ],
    ids=["syntax", "latin-1", "binary", "large", "deep"],
)
def test_an_unreadable_file_is_named(write, content, message):
    with pytest.raises(ConfigError, match=rf"a\.toml: .*{message}"):
        read_toml(write("a.toml", content), "graph")


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(ConfigError, match="no such scenario file"):
        read_toml(tmp_path / "none.toml", "scenario")
    with pytest.raises(ConfigError, match="is a folder"):
        read_toml(tmp_path, "scenario")


def test_a_file_loads_once_however_it_is_reached(write, tmp_path):
    write("actors.py", "token = object()")
    write("sibling.py", "from actors import token")
    references = ["actors.py:token", "./actors.py:token", "sibling.py:token", "actors:token"]
    assert len({load_object(each, tmp_path) for each in references}) == 1


def test_files_with_one_name_stay_apart_and_hide_no_module(write, tmp_path):
    for folder in ("one", "two"):
        write(f"{folder}/mine.py", f"where = {folder!r}")
    write("email.py", "import email\nwhere = email")
    write(
        "my odd-name.py", "from dataclasses import dataclass\n@dataclass\nclass A:\n  x: 'int' = 1"
    )
    assert [load_object(f"{f}/mine.py:where", tmp_path) for f in ("one", "two")] == ["one", "two"]
    assert load_object("email.py:where", tmp_path) is email
    assert load_object("my odd-name.py:A.x", tmp_path) == 1


def test_a_package_beside_the_graph(write, tmp_path):
    write("bakery/__init__.py", "")
    write("bakery/prices.py", "SOUP = 4")
    write("bakery/desk.py", "from .prices import SOUP")
    assert load_object("bakery.desk:SOUP", tmp_path) == 4


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("def redact(): ...", "f.py:redcat", "f.py has no 'redcat'. Did you mean 'redact'"),
        ("x = 1\n1 / 0", "f.py:x", "f.py, line 2: ZeroDivisionError"),
        ("x = (", "f.py:x", "f.py, line 1: SyntaxError"),
        ("raise SystemExit(3)", "f.py:x", "f.py, line 1: SystemExit"),
        ("", "g.py:x", "g.py: no such Python file"),
        ("", "f.py", "must look like 'file.py:name'"),
        ("", "no_such.module:x", "cannot import no_such.module"),
    ],
)
def test_a_bad_reference_is_explained(write, tmp_path, source, reference, message):
    write("f.py", source)
    with pytest.raises(ConfigError, match=message):
        load_object(reference, tmp_path)
