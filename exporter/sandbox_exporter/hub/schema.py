"""The formats of the hub's database, each as the statements that make it from the last.

A released one never changes.
"""

from typing import NamedTuple

# For any other row, the position is within half an hour of both its start and its end.
IS_LONG_RUN = "(phase != 'terminated' OR seen_at > started_at + 1800)"


class Dialect(NamedTuple):
    integer: str
    name: str  # text that sorts by its bytes, so that a prefix is a range
    blob: str
    partitioned: str
    random_id: str
    as_time: str
    as_json: str


SQLITE = Dialect("INTEGER", "TEXT", "BLOB", "", "lower(hex(randomblob(16)))", "datetime({}, 'unixepoch')", "{}")
POSTGRESQL = Dialect(
    "BIGINT", 'TEXT COLLATE "C"', "BYTEA", "PARTITION BY RANGE (position)", "gen_random_uuid()::text",
    "to_timestamp({})", "{}::jsonb",
)  # fmt: skip


def formats(sql: Dialect) -> list[list[str]]:
    return [_format_1(sql)]


def _format_1(sql: Dialect) -> list[str]:
    real = "DOUBLE PRECISION"
    figures = ["cpu_limit", "memory_limit_bytes", "cpu_seconds", "cpu_throttled_seconds", "memory_peak_bytes"]
    return [
        f"CREATE TABLE hub AS SELECT {sql.random_id} AS id",
        # The document is the record as it was sent. The columns before `seen_at` are of the record as it is shown.
        f"""CREATE TABLE records (
            position {sql.integer} PRIMARY KEY,
            uid {sql.name} NOT NULL, id {sql.name} NOT NULL, pod {sql.name}, container_id {sql.name}, task {sql.name},
            owner {sql.name} NOT NULL, workload {sql.name} NOT NULL, node {sql.name},
            phase TEXT NOT NULL, reason {sql.name}, cause {sql.name}, outcome TEXT, labels TEXT NOT NULL,
            started_at {real}, ended_at {real}, exit_code {sql.integer}, oom_kills {sql.integer},
            {", ".join(f"{name} {real}" for name in figures)},
            seen_at {real} NOT NULL, lost_at {real}, sender TEXT NOT NULL, origin TEXT NOT NULL,
            annotations TEXT, is_newer BOOLEAN NOT NULL, document TEXT NOT NULL, history {sql.blob}
        ) {sql.partitioned}""",
        "CREATE INDEX records_by_uid ON records (uid)",
        *(f"CREATE INDEX records_by_{name} ON records ({name}, position)" for name in ("id", "owner", "workload")),
        *(
            f"CREATE INDEX records_by_{name} ON records ({name}, position) WHERE {name} IS NOT NULL"
            for name in ("pod", "container_id", "task", "node", "reason", "cause")
        ),
        "CREATE INDEX records_unended ON records (phase, position) WHERE phase != 'terminated'",
        f"CREATE INDEX records_long ON records (position) WHERE {IS_LONG_RUN}",
        "CREATE INDEX records_by_end ON records (seen_at) WHERE phase = 'terminated'",
        "CREATE INDEX records_lost ON records (origin) WHERE lost_at IS NOT NULL",
        f"CREATE TABLE events (number {sql.integer} PRIMARY KEY, kind TEXT NOT NULL, uid TEXT NOT NULL)",
        f"CREATE TABLE deleted (uid TEXT PRIMARY KEY, deleted_at {real} NOT NULL)",
        f"CREATE TABLE nodes (origin TEXT PRIMARY KEY, sender TEXT NOT NULL, url TEXT, key TEXT, seen_at {real})",
        f"""CREATE VIEW sandboxes AS SELECT
            uid, id, pod, container_id, node, owner, workload, task, phase, reason, cause, outcome,
            {sql.as_json.format("labels")} AS labels,
            {sql.as_time.format("started_at")} AS started_at, {sql.as_time.format("ended_at")} AS ended_at,
            exit_code, oom_kills, {", ".join(figures)}, document
        FROM records""",
    ]
