"""The SQLite export of Nsight Systems: kernels, copies, the runtime's calls, and NVTX ranges, which stand as nodes."""

import re
import shlex
import sqlite3
from contextlib import closing

import pandas as pd

from perfutils.errors import InputError
from perfutils.files import read_bytes
from perfutils.profiles.format import Format
from perfutils.profiles.reading.events import Input, Role
from perfutils.profiles.reading.timeline.assemble import assemble_table
from perfutils.profiles.trace import Trace

FORMAT = Format("Nsight Systems", eager=True, open_ended=True, run_marker="mark of a run")

_ON_DEVICE = f"{Role.KERNEL} role, deviceId device, streamId stream, globalPid >> 24 process, correlationId id"
_NAME = "(select value from StringIds where StringIds.id = {})"
_QUERIES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{_ON_DEVICE}, {_NAME.format('demangledName')} name, "
    "printf('b%dx%dx%d,g%dx%dx%d', blockX, blockY, blockZ, gridX, gridY, gridZ) dimensions",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": f"{_ON_DEVICE}, 'CUDA graph' name",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{_ON_DEVICE}, 'copy' activity, 'Memcpy ' || case copyKind when 1 then 'HtoD' "
    "when 2 then 'DtoH' when 8 then 'DtoD' when 10 then 'PtoP' else 'of another kind' end name",
    "CUPTI_ACTIVITY_KIND_MEMSET": f"{_ON_DEVICE}, 'copy' activity, 'Memset' name",
    "CUPTI_ACTIVITY_KIND_RUNTIME": f"{Role.CALL} role, globalTid, correlationId id, {_NAME.format('nameId')} name",
    "NVTX_EVENTS": f"{Role.NODE} role, globalTid, coalesce(text, {_NAME.format('textId')}) name",
}


def read(file: Input) -> Trace | None:
    if file.head.startswith(b"NVIDIA Tegra Profiler Report") or file.path.suffix in (".nsys-rep", ".qdrep"):
        command = f"nsys export --type sqlite {shlex.quote(str(file.path))}"
        raise InputError(f"{file.path}: is Nsight's own format. Export it, and pass the .sqlite file: {command}")
    if not file.head.startswith(b"SQLite format 3"):
        return None
    try:
        with closing(_connect(file)) as database:
            tables = {name for (name,) in database.execute("select name from sqlite_master where type = 'table'")}
            queries = {table: columns for table, columns in _QUERIES.items() if table in tables}
            if not any(name.startswith("CUPTI") for name in queries):
                raise InputError(
                    f"{file.path}: is a database with no CUDA activity. Record with nsys profile -t cuda,nvtx."
                )
            file.check_events(sum(database.execute(f"select count(*) from {name}").fetchone()[0] for name in queries))
            sql = (
                f"select start, end, {columns} from {name} where end is not null" for name, columns in queries.items()
            )
            events = pd.concat([_rows(database, query) for query in sql], ignore_index=True)
            named = database.execute("select id, name from TARGET_INFO_GPU") if "TARGET_INFO_GPU" in tables else []
            names = {str(device): str(name) for device, name in named}
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        raise InputError(f"{file.path}: is a damaged database ({str(error)[-80:]}). Export it again.") from None
    # Each process numbers its own launches.
    events["correlation"] = (pd.factorize(events["process"])[0] * 2**32 + events["id"].astype(float)).fillna(0)
    events["op"], events["provider"] = events["name"], "NVTX"
    return assemble_table(file.path, FORMAT, events.drop(columns=["process", "id"]), device_names=names)


def _connect(file: Input) -> sqlite3.Connection:
    with file.path.open("rb") as raw:
        if raw.read(6) == b"SQLite":
            return sqlite3.connect(f"{file.path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
    database = sqlite3.connect(":memory:")
    database.deserialize(read_bytes(file.path))
    return database


def _rows(database: sqlite3.Connection, query: str) -> pd.DataFrame:
    rows = pd.read_sql(query, database)
    # PyTorch adds each call's numbers to its range's name, and CUPTI a version to a function's.
    names = {name: re.sub(r", (op_id|seq|sizes) = .*|_v\d{4,5}$", "", name) for name in rows["name"].dropna().unique()}
    rows["name"] = rows["name"].map(names)
    if "globalTid" in rows:
        threads = rows.pop("globalTid").fillna(0).astype("int64")
        rows["process"] = threads // 2**24
        rows["thread"] = (rows["process"] % 2**24).astype(str) + "/" + (threads % 2**24).astype(str)
    return rows.astype({name: str for name in ("device", "stream") if name in rows}).assign(id=rows.get("id"))
