"""TOML that would take gigabytes is refused before it is parsed, and no other TOML is."""

import tomllib

import pytest

import liftwise as lw
from liftwise.experiments.file import parse_toml

KEYS = ["a" + ".a" * 2_000, '"a"' + ' . "a"' * 2_000, "'a'" + ".'#'" * 2_000, "1" + ".1" * 2_000]
PLACES = ["\ufeff{} = 1", "[{}]", "[[ {} ]]", "x = {{ y = '\"', {} = 1 }}", 'x = """\\""""\r\n{} = 1', "{}"]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:7])
@pytest.mark.parametrize("place", PLACES)
def test_a_key_of_thousands_of_parts(key, place):
    with pytest.raises(lw.InputError, match="more than 16 parts"):
        parse_toml(place.format(key))


@pytest.mark.parametrize(
    "line", ["k{}.a.a.a.a.a.a.a.a.a.a = 1\n", "k{} = [{{}}, [], [], [], [], [], [], [], [], []]\n"]
)
def test_very_many_tables(line):
    with pytest.raises(lw.InputError, match="more than 100,000 tables"):
        parse_toml("".join(map(line.format, range(11_000))))


def test_an_endless_number():
    with pytest.raises(lw.InputError, match="5,000 characters"):
        parse_toml("x = 0." + "1" * 5_000)


@pytest.mark.parametrize("place", ['x = "\\",{}"', "x = ',{}'", 'x = """\n{}"""', "x = '''\n{}'''", "# ,{}"])
def test_dots_in_text_are_text(place):
    text = place.format(KEYS[0]) + "\nshares = [" + "0.5, " * 100 + "]"
    assert parse_toml(text) == tomllib.loads(text)
