-- A database of format 2. It never changes: every later release must open it whole.
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE names (kind TEXT, name TEXT, seq INTEGER, PRIMARY KEY (kind, name, seq)) WITHOUT ROWID;
INSERT INTO "names" VALUES('i','sbx-999096b8c1cfd984',1);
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
CREATE TABLE swept_to(kind,name,seq);
INSERT INTO "swept_to" VALUES('','',0);
CREATE INDEX by_owner ON records (owner);
CREATE INDEX by_workload ON records (workload);
CREATE INDEX by_reason ON records (reason);
CREATE INDEX by_owner_workload ON records (owner, workload);
CREATE INDEX by_owner_reason ON records (owner, reason);
CREATE INDEX by_workload_reason ON records (workload, reason);
CREATE INDEX unended ON records (seq) WHERE phase != 'terminated';
CREATE INDEX by_age ON records (written_at) WHERE phase = 'terminated'
;
CREATE VIEW names_of_records (kind, name, seq) AS
    SELECT 'i', id, seq FROM records
    UNION ALL SELECT 'p', pod, seq FROM records WHERE pod IS NOT NULL
    UNION ALL SELECT 'c', substr(container_id, 1, 12), seq FROM records WHERE container_id IS NOT NULL;
CREATE TRIGGER named AFTER INSERT ON records BEGIN INSERT INTO names SELECT * FROM names_of_records WHERE seq = new.seq ON CONFLICT DO NOTHING; END;
CREATE TRIGGER renamed AFTER UPDATE ON records
        WHEN (old.id, old.pod, old.container_id) IS NOT (new.id, new.pod, new.container_id) BEGIN INSERT INTO names SELECT * FROM names_of_records WHERE seq = new.seq ON CONFLICT DO NOTHING; END;
CREATE INDEX by_owner_workload_reason ON records (owner, workload, reason);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('records',3);
COMMIT;
