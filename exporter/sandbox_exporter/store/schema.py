"""The formats of `records.db`, each as the statements that make it from the last. A released one never changes."""

_FORMAT_1 = (
    """CREATE TABLE records (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        uid TEXT NOT NULL UNIQUE,
        id TEXT NOT NULL, pod TEXT, container_id TEXT,
        owner TEXT NOT NULL, workload TEXT NOT NULL, phase TEXT NOT NULL, reason TEXT,
        written_at REAL NOT NULL,
        lease TEXT, cgroup TEXT,
        document TEXT NOT NULL
    )""",
    "CREATE TABLE outputs (uid TEXT PRIMARY KEY REFERENCES records (uid) ON DELETE CASCADE, output BLOB NOT NULL)",
    "CREATE TABLE runs (seq INTEGER PRIMARY KEY REFERENCES records (seq) ON DELETE CASCADE, progress BLOB NOT NULL)",
    "CREATE INDEX by_id ON records (id)",
    "CREATE INDEX by_pod ON records (pod) WHERE pod IS NOT NULL",
    "CREATE INDEX by_container ON records (container_id) WHERE container_id IS NOT NULL",
    "CREATE INDEX by_owner ON records (owner)",
    "CREATE INDEX by_workload ON records (workload)",
    "CREATE INDEX by_reason ON records (reason)",
    "CREATE INDEX by_owner_workload ON records (owner, workload)",
    "CREATE INDEX by_owner_reason ON records (owner, reason)",
    "CREATE INDEX by_workload_reason ON records (workload, reason)",
    "CREATE INDEX unended ON records (seq) WHERE phase != 'terminated'",
    "CREATE INDEX by_age ON records (written_at) WHERE phase = 'terminated'",
)

SHORT_CONTAINER_ID = 12
_NAMES_OF_RECORDS = f"""(kind, name, seq) AS
    SELECT 'i', id, seq FROM records
    UNION ALL SELECT 'p', pod, seq FROM records WHERE pod IS NOT NULL
    UNION ALL SELECT 'c', substr(container_id, 1, {SHORT_CONTAINER_ID}), seq FROM records WHERE container_id IS NOT NULL
"""
_ADD_NAMES = "BEGIN INSERT INTO names SELECT * FROM names_of_records WHERE seq = new.seq ON CONFLICT DO NOTHING; END"

# Names are random, so in a large index each removal would rewrite a page of its own. `names` is an index that may
# lag: pruning leaves its entries behind, and clears them in the order of the pages, from the place in `swept_to`.
_FORMAT_2 = (
    "CREATE TABLE names (kind TEXT, name TEXT, seq INTEGER, PRIMARY KEY (kind, name, seq)) WITHOUT ROWID",
    "CREATE TABLE swept_to AS SELECT '' AS kind, '' AS name, 0 AS seq",
    f"CREATE VIEW names_of_records {_NAMES_OF_RECORDS}",
    "INSERT INTO names SELECT * FROM names_of_records",  # in order, from the indexes that it replaces
    "DROP INDEX by_id",
    "DROP INDEX by_pod",
    "DROP INDEX by_container",
    f"CREATE TRIGGER named AFTER INSERT ON records {_ADD_NAMES}",
    f"""CREATE TRIGGER renamed AFTER UPDATE ON records
        WHEN (old.id, old.pod, old.container_id) IS NOT (new.id, new.pod, new.container_id) {_ADD_NAMES}""",
    "CREATE INDEX by_owner_workload_reason ON records (owner, workload, reason)",
)

_NOTE_CHANGE = "BEGIN DELETE FROM changes WHERE seq = new.seq; INSERT INTO changes (seq) VALUES (new.seq); END"

# A supervisor of an older release may still be writing, so every new column has a default and triggers do the rest.
_FORMAT_3 = (
    *(f"ALTER TABLE records ADD COLUMN {name} TEXT" for name in ("cause", "node", "task")),
    "ALTER TABLE records ADD COLUMN revision INTEGER NOT NULL DEFAULT 1",
    "ALTER TABLE records ADD COLUMN state BLOB",
    # What a harness has said of a run. It is kept apart, so that the record's own writer cannot undo it.
    "ALTER TABLE records ADD COLUMN annotations TEXT",
    """UPDATE records SET task = json_extract(document, '$.task')
        WHERE instr(document, '"task":"') AND json_valid(document)""",
    "INSERT INTO names SELECT 't', task, seq FROM records WHERE task IS NOT NULL ORDER BY 2, 3",
    "DROP VIEW names_of_records",
    f"""CREATE VIEW names_of_records {_NAMES_OF_RECORDS}
        UNION ALL SELECT 't', task, seq FROM records WHERE task IS NOT NULL""",
    f"CREATE TRIGGER task_named AFTER UPDATE OF task ON records WHEN old.task IS NOT new.task {_ADD_NAMES}",
    "CREATE INDEX by_cause ON records (cause) WHERE cause IS NOT NULL",
    # The order in which records last changed, for whoever copies them elsewhere.
    """CREATE TABLE changes (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        seq INTEGER NOT NULL UNIQUE REFERENCES records (seq) ON DELETE CASCADE
    )""",
    "INSERT INTO changes (seq) SELECT seq FROM records ORDER BY seq",
    f"CREATE TRIGGER added AFTER INSERT ON records {_NOTE_CHANGE}",
    f"CREATE TRIGGER changed AFTER UPDATE OF document, annotations ON records {_NOTE_CHANGE}",
    # The last minutes of a sandbox that ended in trouble.
    "CREATE TABLE histories (uid TEXT PRIMARY KEY REFERENCES records (uid) ON DELETE CASCADE, history BLOB NOT NULL)",
    # What an exporter must remember across a restart, apart from records.
    "CREATE TABLE notes (scope TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (scope, name)) WITHOUT ROWID",
    # Tells the hub this database from another, or from an earlier one of the same node.
    "CREATE TABLE identity AS SELECT lower(hex(randomblob(16))) AS id",
    "CREATE TABLE damaged (seq INTEGER PRIMARY KEY, uid TEXT, document BLOB, output BLOB)",
)

FORMATS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
