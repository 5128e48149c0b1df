"""What a git repository knows of the measured commits: their order, subjects and links, and what lies between them."""

import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from perfutils.errors import InputError
from perfutils.notes import warn
from perfutils.words import count, listing, short_commit

Folder = str | os.PathLike[str]

# By a word of the host's name: the paths of a commit, and of a range.
_FORGES = {
    "github": ("commit/{new}", "compare/{old}...{new}"),
    "gitlab": ("-/commit/{new}", "-/compare/{old}...{new}"),
    "codeberg": ("commit/{new}", "compare/{old}...{new}"),
    "gitea": ("commit/{new}", "compare/{old}...{new}"),
    "bitbucket": ("commits/{new}", "branches/compare/{new}%0D{old}"),
}
_REMOTE = re.compile(r"(?:(\w+)://)?(?:[^/]*@)?([\w.-]+)(:\d+(?=/))?[:/](.+?)(?:\.git)?/*")


def environment() -> dict[str, str]:
    """Ours, without what a git hook sets: that would point every git command at the user's checkout."""
    local = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
    return {name: value for name, value in os.environ.items() if name not in local}


def git(repo: Folder, *arguments: str, given: str = "", check: bool = True) -> str:
    """What a git command prints, run in `repo` with `given` as its input, and with no hooks."""
    command = ["git", "--no-optional-locks", "-c", f"core.hooksPath={os.devnull}", "-C", str(Path(repo).expanduser())]
    try:
        done = subprocess.run(
            [*command, *arguments],
            input=given,
            env=environment(),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        raise InputError("this needs the program git, which is not installed.") from None
    if check and done.returncode:
        raise InputError(f"{repo}: git {arguments[0]} failed. {done.stderr.strip().removeprefix('fatal: ')}")
    return done.stdout.strip()


def commit_labels(repo: Folder, revision: str = "") -> dict[str, str]:
    """The `commit` and `commit_time` of a revision, or of what is checked out, with its `branch` if it is on one."""
    arguments = ["log", "-1", "--no-show-signature", "--format=%H %cI", "--end-of-options", revision or "HEAD", "--"]
    commit, when = git(repo, *arguments).split()
    if revision:
        return {"commit": commit, "commit_time": when}
    if git(repo, "status", "--porcelain", "--untracked-files=no", check=False):
        warn(f"{repo} has uncommitted changes, yet the results are labelled with commit {short_commit(commit)}.")
    branch = git(repo, "symbolic-ref", "--quiet", "--short", "HEAD", check=False)
    return {"commit": commit, "commit_time": when} | ({"branch": branch} if branch else {})


def with_ancestry(runs: pd.DataFrame, repo: Folder) -> pd.DataFrame:
    """`runs` with `ancestry` (larger for a descendant, NaN where unknown), `commit_subject` and `commit_url`."""
    names = [name for name in runs["commit"].unique() if name]
    hashes = full_hashes(repo, names)
    if not names:
        warn("The results name no commit, so --repo cannot place them.")
    elif unknown := [short_commit(name) for name in names if name not in hashes]:
        advice = "If it is a shallow clone, fetch its whole history."
        if not hashes:
            raise InputError(f"{repo}: has none of the measured commits, such as {listing(unknown)}. {advice}")
        warn(f"{repo} lacks {count(len(unknown), 'commit')}, placed by time instead: {listing(unknown)}. {advice}")
    log = _log(repo, hashes.values()).reset_index(names="ancestry").set_index("commit")
    rows = log.reindex(runs["commit"].astype(str).map(hashes).fillna(""))
    return runs.assign(
        ancestry=rows["ancestry"].to_numpy(float),
        commit_subject=rows["subject"].fillna("").astype(str).array,
        commit_url=rows["commit_url"].fillna("").astype(str).array,
    )


def commits_between(repo: Folder | None, old: Iterable[str], new: Iterable[str]) -> pd.DataFrame:
    """The commits that any of `new` has and none of `old` has, oldest first: `commit`, `subject` and `commit_url`.

    It is empty without a repository, or where that knows no commit of one side.
    """
    olds, news = (full_hashes(repo, side) if repo else {} for side in (old, new))
    if not (repo and olds and news):
        return pd.DataFrame(columns=["commit", "subject", "commit_url"], dtype=str)
    return _log(repo, [*news.values(), *(f"^{commit}" for commit in olds.values())])


def with_commits(alerts: pd.DataFrame, repo: Folder | None) -> pd.DataFrame:
    """Changes, drifts or outages, with `suspects` widened to the commits that were never measured.

    New columns: `unmeasured` counts those, `commit_subject` is that of a lone suspect, and `commit_url` leads to the
    suspects where the remote is a known forge. Without a repository the table comes back as it is.
    """
    if not repo:
        return alerts
    good, bad = (
        alerts.get(own, alerts[other]) for own, other in (("last_good", "commit_before"), ("first_bad", "commit_after"))
    )
    logs = {(old, new): commits_between(repo, [old], [new]) for old, new in set(zip(good, bad, strict=True))}
    patterns, facts = _link_patterns(repo), []
    for old, new, suspects in zip(good, bad, alerts.get("suspects", bad), strict=True):
        log, measured = logs[old, new], suspects.split()
        known = {full: name for name, full in full_hashes(repo, measured).items()} if len(log) > 1 else {}
        names = [known.get(commit, commit) for commit in log["commit"]] if len(log) > 1 else measured
        url = patterns[len(log) > 1].format(old=quote(old, safe=""), new=quote(new, safe="")) if len(log) else ""
        facts.append(
            (" ".join(names), len({*names} - {*measured}), log["subject"].iloc[0] if len(log) == 1 else "", url)
        )
    types = {"suspects": str, "unmeasured": int, "commit_subject": str, "commit_url": str}
    return alerts.assign(**pd.DataFrame(facts, alerts.index, list(types)).astype(types))


def full_hashes(repo: Folder, names: Iterable[str]) -> dict[str, str]:
    """The full hash of each name that is a commit there."""
    words = [name for name in dict.fromkeys(names) if name.split() == [name]]
    lines = git(repo, "cat-file", "--batch-check", given="".join(f"{name}^{{commit}}\n" for name in words))
    found = zip(words, map(str.split, lines.splitlines()), strict=True)
    return {name: fields[0] for name, fields in found if fields[1] == "commit"}


def _log(repo: Folder, revisions: Iterable[str]) -> pd.DataFrame:
    """Parents come before their children, whatever the clocks said."""
    arguments = ["rev-list", "--date-order", "--reverse", "--format=oneline", "--stdin"]
    wanted = "".join(f"{revision}\n" for revision in revisions)
    entries = re.findall(r"^(\w+) ?(.*)", git(repo, *arguments, given=wanted) if wanted else "", re.M)
    log, pattern = pd.DataFrame(entries, columns=["commit", "subject"], dtype=str), _link_patterns(repo)[0]
    return log.assign(commit_url=pd.array([pattern.format(new=commit) for commit in log["commit"]], "str"))


def _link_patterns(repo: Folder) -> tuple[str, str]:
    """A remote's address may hold a token, so only its host and path are kept."""
    remotes = git(repo, "remote").split()
    name = "origin" if "origin" in remotes or not remotes else remotes[0]
    if remote := _REMOTE.fullmatch(git(repo, "config", "--get", f"remote.{name}.url", check=False)):
        scheme, host, port, path = remote.groups("")
        home = f"https://{host}{port * scheme.startswith('http')}/{quote(path, safe='/%')}/"
        for word in re.split(r"[.-]", host.casefold()):
            if word in _FORGES:
                return home + _FORGES[word][0], home + _FORGES[word][1]
    return "", ""
