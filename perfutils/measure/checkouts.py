"""Revisions of a git repository, each in a temporary worktree. The user's own checkout is only read."""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from perfutils.errors import InputError, ServiceError
from perfutils.files import require_space
from perfutils.processes import holder, identify
from perfutils.sources.git import git
from perfutils.words import short_commit

WORKING_TREE = "."

_PREFIX = "perfutils-measure-"


@dataclass(frozen=True)
class Revision:
    """`copy` tells apart the checkouts of a commit that is named twice."""

    commit: str
    subject: str = ""
    time: str = ""
    branch: str = ""
    in_place: bool = False
    copy: int = 0

    def __str__(self) -> str:
        return "the working tree" if self.in_place else short_commit(self.commit)

    @property
    def key(self) -> str:
        """Of one length for all, since even the length of a path can move a benchmark."""
        return f"{'working-tree' if self.in_place else self.commit[:12]}-{self.copy}"


def log(repo: Path, *arguments: str) -> list[Revision]:
    lines = git(repo, "log", "--no-show-signature", "--format=%H%x00%s%x00%cI", *arguments, "--").split("\n")
    return [Revision(commit, subject, time) for commit, subject, time in (line.split("\0") for line in lines if line)]


def resolve(repo: Path, name: str, copy: int = 0) -> Revision:
    """The commit that git knows by `name`. The working tree has its commit's, with -dirty if a tracked file differs."""
    if name == WORKING_TREE:
        with suppress(InputError):
            head = resolve(repo, "HEAD")
            dirty = "-dirty" if git(repo, "status", "--porcelain", "--untracked-files=no") else ""
            return Revision(head.commit + dirty, head.subject, head.time, head.branch, True, copy)
        return Revision("", in_place=True, copy=copy)
    shallow = git(repo, "rev-parse", "--is-shallow-repository") == "true"
    try:
        commit = git(repo, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except InputError:
        hint = (
            "The clone is shallow: fetch more of it, as with git fetch --unshallow." if shallow else "Check the name."
        )
        raise InputError(f"{repo.absolute()}: there is no commit {name}. {hint}") from None
    (found,) = log(repo, "-1", commit)
    kind, _, branch = git(repo, "rev-parse", "--symbolic-full-name", name).removeprefix("refs/").partition("/")
    branch = {"heads": branch, "remotes": branch.partition("/")[2]}.get(kind, "")
    return Revision(found.commit, found.subject, found.time, branch, copy=copy)


class Checkouts:
    """A scratch folder and the worktrees in it. `close` leaves no trace of either."""

    def __init__(self, repo: Path) -> None:
        self.repo = repo
        for path in self._worktrees():  # Those of a run that was killed outright.
            if path.parent.name.startswith(_PREFIX) and (lock := path.parent / "lock").exists() and not holder(lock):
                self._remove(path.parent)
        self._scratch = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name).resolve()
        (self.scratch / "lock").write_text(identify(), "utf-8")

    def folder(self, revision: Revision) -> Path:
        """The folder that stands for `repo` at this revision, checked out on first use."""
        if revision.in_place:
            return self.repo
        if not (path := self.scratch / revision.key).exists():
            try:
                git(self.repo, "worktree", "add", "--quiet", "--detach", str(path), revision.commit)
            except InputError as error:
                require_space(self.repo, self.scratch)
                raise ServiceError(str(error)) from error
        return path / git(self.repo, "rev-parse", "--show-prefix")

    def release(self, revision: Revision) -> None:
        self._remove(self.scratch / revision.key)

    def close(self) -> None:
        self._scratch.cleanup()
        self._remove(self.scratch)

    def _remove(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for path in self._worktrees():
            if path.is_relative_to(folder):
                with suppress(InputError):
                    git(self.repo, "worktree", "remove", "--force", "--force", str(path))

    def _worktrees(self) -> list[Path]:
        with suppress(InputError):  # The working tree needs no repository.
            lines = git(self.repo, "worktree", "list", "--porcelain").split("\n")
            return [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]
        return []
