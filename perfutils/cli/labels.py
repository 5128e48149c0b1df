"""What the commands that record results take from their flags and from the CI job around them."""

import os
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfutils.stores import Store

DEFAULT_STORE = "perf-history"

_LABEL_FLAGS = ("model", "backend", "device", "os", "pool", "commit", "commit_time", "branch")

# Each service's commit, then its branch. A pull request's own branch comes before the branch that it targets.
_CI_SERVICES = {
    "GITHUB_SHA": ("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "GITHUB_REF"),
    "CI_COMMIT_SHA": ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_REF_NAME", "CI_COMMIT_BRANCH"),
    "BUILD_SOURCEVERSION": ("SYSTEM_PULLREQUEST_SOURCEBRANCH", "BUILD_SOURCEBRANCH", "BUILD_SOURCEBRANCHNAME"),
    "BUILDKITE_COMMIT": ("BUILDKITE_BRANCH",),
    "CIRCLE_SHA1": ("CIRCLE_BRANCH",),
    "BITBUCKET_COMMIT": ("BITBUCKET_BRANCH",),
    "TRAVIS_COMMIT": ("TRAVIS_PULL_REQUEST_BRANCH", "TRAVIS_BRANCH"),
    "GIT_COMMIT": ("CHANGE_BRANCH", "BRANCH_NAME", "GIT_BRANCH"),
}


def store_location(flag: str | None) -> str:
    """The `--store` flag, else `PERFUTILS_STORE`, else `./perf-history`."""
    return flag if flag is not None else os.environ.get("PERFUTILS_STORE") or DEFAULT_STORE


def connected_store(location: str | None) -> "Store | None":
    """The store that `--store` names, signed in to before the long work whose results it is to take."""
    from perfutils.stores import open_store

    if location is None:
        return None
    store = open_store(location)
    store.connect()
    return store


def flag_labels(flags: object) -> dict[str, Any]:
    """The labels that the user gave, which override a file's own, as keyword arguments for `read_results`.

    `flags` may have any of model, backend, device, os, pool, commit, commit_time, branch, tag (a dict), and repo,
    whose checked-out commit, or else the one named, gives those that are not stated.
    """
    labels = {name: value for name in _LABEL_FLAGS if (value := getattr(flags, name, None)) is not None}
    if tags := getattr(flags, "tag", None):
        labels["tags"] = dict(tags)
    if repo := getattr(flags, "repo", None):
        from perfutils.sources.git import commit_labels

        labels = commit_labels(repo, labels.pop("commit", "")) | labels
    return labels


def ci_labels() -> dict[str, str]:
    """The `commit` and `branch` that the CI job is building, each only if the environment says."""
    known = {name: text for name, value in os.environ.items() if (text := value.strip())}
    for commit, branches in sorted(_CI_SERVICES.items(), key=lambda service: service[0] not in known):
        labels = {"commit": known[commit]} if known.get(commit, "HEAD") != "HEAD" else {}  # Buildkite may say HEAD.
        if branch := next((name for name in branches if name in known), None):
            prefix = "(refs/remotes/)?origin/" if branch == "GIT_BRANCH" else "refs/(heads|tags)/"
            labels["branch"] = re.sub(f"^{prefix}", "", known[branch])
        if labels:
            return labels
    return {}
