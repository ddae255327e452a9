PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE messages (
    number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, thread TEXT NOT NULL, content TEXT NOT NULL,
    due INTEGER NOT NULL DEFAULT 1, ts TEXT NOT NULL DEFAULT '', unsure INTEGER NOT NULL DEFAULT 0);
INSERT INTO "messages" VALUES(1,'m1','C1:1.5','{"text": "The plan"}',1,'',0);
CREATE TABLE notes (name TEXT PRIMARY KEY, value REAL NOT NULL);
INSERT INTO "notes" VALUES('heard',1800000000.5);
CREATE TABLE requests (
    id TEXT PRIMARY KEY, thread TEXT NOT NULL, time REAL NOT NULL, stage TEXT NOT NULL, record TEXT NOT NULL);
INSERT INTO "requests" VALUES('r2','C1:1.5',2.0,'running','{"id": "r2", "thread": "C1:1.5", "time": 2.0, "user": "U1", "action": "ask", "arguments": {"text": "request 2"}}');
INSERT INTO "requests" VALUES('r3','C1:1.5',3.0,'waiting','{"id": "r3", "thread": "C1:1.5", "time": 3.0, "user": "U1", "action": "ask", "arguments": {"text": "request 3"}}');
INSERT INTO "requests" VALUES('r1','C1:1.5',1.0,'done','');
CREATE TABLE threads (id TEXT PRIMARY KEY, record TEXT NOT NULL);
INSERT INTO "threads" VALUES('C1:1.5','{"id": "C1:1.5", "began": 1798764977.5955472, "active": 1798764977.595558, "recap": "Asked for a cart", "draft": {"name": "cart", "goal": "A cart", "text": "- [ ] One\n", "message": "m1"}, "sprint": "s", "following": true}');
CREATE INDEX open_requests ON requests (stage, thread, time);
CREATE INDEX due_messages ON messages (due);
CREATE INDEX messages_by_thread ON messages (thread);
COMMIT;
PRAGMA user_version = 1;
