import os
from types import SimpleNamespace

import pytest

from perfutils.cli.labels import ci_labels, flag_labels, store_location


@pytest.mark.parametrize(
    ("variables", "commit", "branch"),
    [
        ({}, None, None),
        ({"GITHUB_SHA": "a1", "GITHUB_HEAD_REF": "", "GITHUB_REF_NAME": "main"}, "a1", "main"),
        ({"GITHUB_SHA": "a1", "GITHUB_HEAD_REF": "fix/x", "GITHUB_REF_NAME": "7/merge"}, "a1", "fix/x"),
        ({"GITHUB_REF": "refs/heads/origin/x"}, None, "origin/x"),
        ({"CI_COMMIT_SHA": "a1", "CI_COMMIT_REF_NAME": "dev"}, "a1", "dev"),
        (
            {"BUILD_SOURCEVERSION": "a1", "BUILD_SOURCEBRANCH": "refs/heads/rel/1", "BUILD_SOURCEBRANCHNAME": "1"},
            "a1",
            "rel/1",
        ),
        ({"TRAVIS_COMMIT": "a1", "TRAVIS_BRANCH": "main", "TRAVIS_PULL_REQUEST_BRANCH": "fix"}, "a1", "fix"),
        ({"BUILDKITE_COMMIT": "HEAD", "BUILDKITE_BRANCH": "main"}, None, "main"),
        ({"GIT_COMMIT": "a1", "GIT_BRANCH": "origin/main", "CIRCLE_BRANCH": "stray"}, "a1", "main"),
    ],
)
def test_each_services_variables(monkeypatch, variables, commit, branch):
    monkeypatch.setattr(os, "environ", variables)
    assert ci_labels() == {name: value for name, value in {"commit": commit, "branch": branch}.items() if value}


def test_only_given_flags_are_labels():
    flags = SimpleNamespace(model="m", backend=None, tag={"n": "4"}, store="s")
    assert flag_labels(flags) == {"model": "m", "tags": {"n": "4"}}


def test_the_store_is_the_flag_then_the_variable_then_the_default(monkeypatch):
    monkeypatch.setenv("PERFUTILS_STORE", "shared")
    assert [store_location("mine"), store_location(None)] == ["mine", "shared"]
    monkeypatch.setenv("PERFUTILS_STORE", "")
    assert store_location(None) == "perf-history"
