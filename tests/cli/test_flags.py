import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils import InputError
from perfutils.cli.flags import parse
from perfutils.cli.usage import describe
from perfutils.runner.parameters import read_parameters

CELL = """
source: list[str] = ["sample:history"]  # Results to read. [positional]
start_time: str | None = None  # From when.
commit: str = "a=b # c"  # A commit.
# Rows to show,
# at most. [-c, --top]
count: int = 40
share: float = 0.5
kind: Literal["excel", "csv"] = "excel"
silent: bool = True
tag: dict[str, str] = {}
models: Optional[list[str]] = None
ignore_tags: list[str] | None = None  # [bare]
sizes = [1, 2]
where: Path = Path("x")
"""
PARAMETERS = read_parameters(CELL, "cell")


def values(line):
    return parse(PARAMETERS, shlex.split(line), "demo")


def test_defaults_keep_equals_and_hash_and_help_comes_from_comments():
    by_name = {parameter.name: parameter for parameter in PARAMETERS}
    assert (by_name["commit"].default, by_name["commit"].help) == ("a=b # c", "A commit.")
    assert (by_name["count"].help, by_name["count"].aliases) == ("Rows to show, at most.", ["-c", "--top"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--startTime t", {"start_time": "t"}),
        ("--START_time=t", {"start_time": "t"}),
        ("--commit 1234e56", {"commit": "1234e56"}),
        ("--commit 1.10", {"commit": "1.10"}),
        ("--commit=--odd", {"commit": "--odd"}),
        ("-c -3", {"count": -3}),
        ("-c10", {"count": 10}),
        ("--top 2 --share 1", {"count": 2, "share": 1.0}),
        ("--kind CSV", {"kind": "csv"}),
        ("--no-silent", {"silent": False}),
        ("--silent False", {"silent": False}),
        ("--models a b --models c", {"models": ["a", "b", "c"]}),
        ("--ignore-tags", {"ignore_tags": []}),
        ("--tag a=1 b=x=y --tag '{\"c\": 1.10}'", {"tag": {"a": "1", "b": "x=y", "c": "1.10"}}),
        ("--sizes 4 8", {"sizes": [4, 8]}),
    ],
)
def test_flags_are_converted_by_their_declared_type(line, expected):
    assert values(f"f {line}") == {"source": ["f"], **expected}


@pytest.mark.parametrize(
    "line", ["a b", "--source a b", "a --silent b", "--tag k=v a b", "--source a -c 1 b", "-- a b"]
)
def test_the_input_may_stand_anywhere(line):
    assert values(line)["source"] == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("f --modles a", "no flag --modles. Did you mean --models"),
        ("f --start t", "no flag --start"),
        ("f -c many", "--count: 'many' is not a whole number"),
        ("f --share nan", "not a number"),
        ("f --kind pdf", "not one of excel, csv"),
        ("f --models", "--models needs a value"),
        ("f --commit a --commit b", "one value"),
        ("f --tag a", "name=value"),
        ("f --where x", "no flag can give its type"),
        ("", "needs SOURCE. Results to read"),
        ("--models a f", "Put it before --models"),
    ],
)
def test_a_bad_command_line_names_its_fault(line, message):
    with pytest.raises(InputError, match=message):
        values(line)


@pytest.mark.parametrize("address", ["https://me:hunter2@127.0.0.1/x", "az://c/x?sv=1&sig=hunter2"])
def test_a_credential_in_an_address_is_refused_and_not_repeated(address):
    with pytest.raises(InputError, match="credential") as raised:
        values(shlex.quote(address))
    assert "hunter2" not in str(raised.value)


def test_two_positionals_fill_in_order_around_a_flag():
    sides = read_parameters('a: list[str] = []  # [positional]\nb: str = ""  # [positional]', "cell")
    assert parse(sides, ["1", "2", "3"], "x") == {"a": ["1", "2"], "b": "3"}
    assert parse(sides, ["--a=1", "3"], "x") == {"a": ["1"], "b": "3"}
    with pytest.raises(InputError, match="needs B"):
        parse(sides, ["1"], "x")


@given(
    st.lists(st.sampled_from(["f", "-c", "--tag", "--models", "--", "-", "--silent"]) | st.text("-=ac{1", max_size=5))
)
def test_any_command_line_is_parsed_or_refused(words):
    try:
        assert parse(PARAMETERS, words, "demo")["source"]
    except InputError as error:
        assert "\n" not in str(error)


def test_help_lists_every_flag_with_its_default():
    text = " ".join(describe(PARAMETERS, "demo", "Does it.").split())
    assert text.startswith("usage: perfutils demo SOURCE... [flags] Does it.")
    assert "-c, --count, --top N Rows to show, at most. Default: 40" in text
    assert "--no-silent" in text
