import html
import json
import re

import mistune
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfutils.report import Finding, charts, tables
from perfutils.report.charts.canvas import as_image, figure, label, labels
from perfutils.words import count, listing, number, percent, quantity


@pytest.mark.parametrize(
    ("given_text", "expected"),
    [
        (number(12345.6), "12,346"),
        (number(0.012345), "0.0123"),
        (number(99.96), "100"),
        (number(4.2e-11), "4.2e-11"),
        (quantity(0.9, "ms"), "900 µs"),
        (quantity(999.9, "us"), "1 ms"),
        (quantity(-23289.5, "ms"), "-23.3 s"),
        (quantity(1536, "MiB"), "1.5 GiB"),
        (quantity(np.nan, "ms"), "n/a"),
        (percent(4.23, signed=True), "+4.2%"),
        (percent(99.96), "99.9%"),
        (percent(-0.001, signed=True), "0%"),
        (count(1200, "run") + count(2, "series") + count(1, "run"), "1,200 runs2 series1 run"),
        (listing("abcdef"), "a, b, c and 3 more"),
        (listing("ab"), "a and b"),
    ],
)
def test_numbers_read_well(given_text, expected):
    assert given_text == expected


@given(st.text("_*`[]()!<>&|~$#+-=\\1.a ", min_size=1, max_size=14).map(str.strip).filter(bool))
def test_any_text_survives_markdown(text):
    rendered = mistune.create_markdown(escape=False, plugins=["strikethrough", "math"])(tables.markdown(text))
    assert html.unescape(re.fullmatch(r"<p>([^<]*)</p>\n", rendered)[1].replace("\u200b", "")) == text.replace(
        "\u200b", ""
    )


def test_a_table_keeps_small_numbers_identifiers_and_pivoted_names():
    frame = pd.DataFrame({"job_id": [43991248116, 1], "self_us": [1e-7, 5000.0], "my_ep": [1, 2]})
    assert tables.as_markdown(frame).splitlines()[::2] == [
        "| job id | self (µs) | my ep |",
        "| 43991248116 | 1e-07 | 1 |",
    ]
    assert ">my_ep</th>" in tables.as_html(frame.rename_axis(columns="backend"), 5)[0]


def test_records_are_strict_json_with_every_digit():
    frame = pd.DataFrame({"v": [0.1 + 0.2, np.nan, np.inf], "t": pd.to_datetime(["2025-01-01", None, None], utc=True)})
    rows = json.loads(json.dumps(tables.as_records(frame), allow_nan=False))
    assert rows == [{"v": 0.1 + 0.2, "t": "2025-01-01T00:00:00+00:00"}] + [{"v": None, "t": None}] * 2


def test_names_are_drawn_as_typed_beside_a_log_axis():
    names = ["a$_$b", "_first", "<b>x</b>", r"c:\$d", "模型"]
    chart, axes = figure()
    for name in names:
        axes.semilogy([1, 1000], label=label(name))
    axes.legend()
    texts = re.findall(r"<text[^>]*>([^<]*)</text>", as_image(chart)[1])
    assert [html.unescape(text).lstrip("\u200b") for text in texts[-5:]] == names
    assert not any("mathdefault" in text for text in texts)


@given(
    st.lists(st.lists(st.sampled_from(["alpha_", "beta ", "x" * 30, "1", "2"]), min_size=1, max_size=12).map("".join))
)
def test_names_that_differ_stay_different_when_shortened(middles):
    names = list(dict.fromkeys(f"a long shared beginning {middle} and a long shared ending" for middle in middles))
    short = labels(names, 30)
    assert len(set(short)) == len(names)
    assert all(len(text) <= len(name) for text, name in zip(short, names, strict=True))


def test_a_dense_chart_becomes_a_png():
    chart, axes = figure()
    axes.scatter(*np.random.default_rng(0).random((2, 5000)))
    assert as_image(chart)[0] == "image/png"


def test_general_charts_bound_their_rows_and_bear_gaps():
    frame = pd.DataFrame({"name": map(str, range(40)), "change_pct": np.r_[np.nan, np.inf, 2:40]})
    frame = frame.assign(ci_low_pct=-np.inf, ci_high_pct=np.nan, verdict="inconclusive")
    assert "The first 25 of 40" in as_image(charts.bars(frame, "name", "change_pct"))[1]
    assert "The first 30 of 38" in as_image(charts.forest(frame, "name"))[1]
    assert "The first 25 of 40" in as_image(charts.heatmap(frame[["change_pct"]]))[1]
    assert charts.bars(frame[:0], "name", "change_pct") is charts.forest(frame, "name", count=0) is None


def test_a_users_headline_stays_as_typed():
    assert Finding("info", "all of the models load.").headline == "all of the models load."
