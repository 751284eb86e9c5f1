-- A database of format 1. It never changes: every later release must open it whole.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE outputs (uid TEXT PRIMARY KEY REFERENCES records (uid) ON DELETE CASCADE, output BLOB NOT NULL);
INSERT INTO "outputs" VALUES('529f6c63709146164324e050',X'68656C6C6F0A');
CREATE TABLE records (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL UNIQUE,
    id TEXT NOT NULL, pod TEXT, container_id TEXT,
    owner TEXT NOT NULL, workload TEXT NOT NULL, phase TEXT NOT NULL, reason TEXT,
    written_at REAL NOT NULL,
    lease TEXT, cgroup TEXT,
    document TEXT NOT NULL
);
INSERT INTO "records" VALUES(1,'529f6c63709146164324e050','sbx-999096b8c1cfd984',NULL,NULL,'default','swe','terminated','Exited',1.79888163276330614089e+09,'sbx-999096b8c1cfd984',NULL,'{"id":"sbx-999096b8c1cfd984","uid":"529f6c63709146164324e050","owner":"default","workload":"swe","task":"t1","phase":"terminated","reason":"Exited","reason_source":"supervisor","exit_code":0,"message":"Its main process exited.","started_at":"2027-01-02T09:20:32.748Z","ended_at":"2027-01-02T09:20:32.757Z","source":{"runtime":"run"},"labels":{},"size":{"cpu":null,"memory_bytes":null,"pids":null,"visible_cpus":2},"usage":{"cpu_seconds":0.003155,"cpu_throttled_seconds":null,"cpu_mean_cores":0.356786,"cpu_peak_cores":0.356786,"memory_peak_bytes":null,"memory_peak_sampled":false,"memory_unreclaimable_peak_bytes":null,"memory_cache_peak_bytes":null,"oom_kills":null,"exact":true,"source":"psutil"},"findings":[]}');
CREATE TABLE runs (seq INTEGER PRIMARY KEY REFERENCES records (seq) ON DELETE CASCADE, progress BLOB NOT NULL);
CREATE INDEX by_id ON records (id);
CREATE INDEX by_pod ON records (pod) WHERE pod IS NOT NULL;
CREATE INDEX by_container ON records (container_id) WHERE container_id IS NOT NULL;
CREATE INDEX by_owner ON records (owner);
CREATE INDEX by_workload ON records (workload);
CREATE INDEX by_reason ON records (reason);
CREATE INDEX by_owner_workload ON records (owner, workload);
CREATE INDEX by_owner_reason ON records (owner, reason);
CREATE INDEX by_workload_reason ON records (workload, reason);
CREATE INDEX unended ON records (seq) WHERE phase != 'terminated';
CREATE INDEX by_age ON records (written_at) WHERE phase = 'terminated'
;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('records',3);
COMMIT;
