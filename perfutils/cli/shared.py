"""Flags that several commands have. A command's `Flags` class inherits them."""


class TableFlags:
    tag_columns: list[str] | None = None  # Columns of a plain table that are settings, not metrics.
    metric_columns: list[str] | None = None  # The columns of a plain table that are metrics. Other numbers are context.
    day_first: bool = False  # Read 03/04/2025 as 3 April.
    month_first: bool = False  # Read 03/04/2025 as 4 March.
    # Whether 1,234 has a decimal comma or a thousands comma, where a table leaves it open.
    decimal_comma: bool | None = None
    strict: bool = False  # Stop at a file in a folder that cannot be read, instead of skipping it.


class LabelFlags:
    model: str | None = None  # The benchmark's name. Like each label below, it overrides the results' own.
    backend: str | None = None  # The backend or execution provider.
    device: str | None = None  # The device, where one history holds several.
    os: str | None = None  # The device's operating system.
    pool: str | None = None  # The device's pool, such as private or public.
    commit: str | None = None  # The commit that is measured. By default the results' own, else the CI job's.
    commit_time: str | None = None  # When that commit was made, in ISO 8601. It orders the history.
    branch: str | None = None  # The branch. By default the results' own, else the CI job's.
    repo: str | None = None  # A git repository, whose checkout gives the commit, its time and the branch.
    tag: dict[str, str] | None = None  # A setting that makes it a different benchmark, as k=v. Repeatable.
