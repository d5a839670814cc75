-- Format 1. docs/stored-format.md describes the columns.
CREATE TABLE airside_store (
  format INTEGER NOT NULL, id TEXT NOT NULL, quorum INTEGER
) STRICT;

CREATE TABLE airside_shards (
  type TEXT NOT NULL, shard INTEGER NOT NULL,
  fence INTEGER NOT NULL, version INTEGER NOT NULL, last_event INTEGER NOT NULL, last_batch INTEGER,
  PRIMARY KEY (type, shard)
) STRICT, WITHOUT ROWID;

CREATE TABLE airside_states (
  type TEXT NOT NULL, entity TEXT NOT NULL, version INTEGER NOT NULL, value BLOB NOT NULL,
  PRIMARY KEY (type, entity)
) STRICT, WITHOUT ROWID;

CREATE TABLE airside_messages (
  type TEXT NOT NULL, shard INTEGER NOT NULL, entity TEXT NOT NULL,
  sequence INTEGER NOT NULL, sender_type TEXT NOT NULL, sender_shard INTEGER NOT NULL,
  sent_at INTEGER NOT NULL, version INTEGER NOT NULL, value BLOB NOT NULL,
  PRIMARY KEY (type, shard, entity, sequence, sender_type, sender_shard)
) STRICT, WITHOUT ROWID;

CREATE TABLE airside_dead_letters (
  type TEXT NOT NULL, shard INTEGER NOT NULL, entity TEXT NOT NULL,
  sequence INTEGER NOT NULL, sender_type TEXT NOT NULL, sender_shard INTEGER NOT NULL,
  sent_at INTEGER NOT NULL, version INTEGER NOT NULL, value BLOB NOT NULL, cause TEXT NOT NULL,
  PRIMARY KEY (sequence, sender_type, sender_shard)
) STRICT;

CREATE TABLE airside_reminders (
  type TEXT NOT NULL, shard INTEGER NOT NULL, entity TEXT NOT NULL, name TEXT NOT NULL,
  due INTEGER NOT NULL, period INTEGER, sequence INTEGER NOT NULL,
  version INTEGER NOT NULL, value BLOB NOT NULL,
  PRIMARY KEY (type, entity, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX airside_reminders_by_due ON airside_reminders (type, shard, due, entity, name);

CREATE TABLE airside_events (
  type TEXT NOT NULL, shard INTEGER NOT NULL, number INTEGER NOT NULL,
  entity TEXT NOT NULL, time INTEGER NOT NULL, version INTEGER NOT NULL, value BLOB NOT NULL,
  PRIMARY KEY (type, shard, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE airside_positions (
  projection TEXT NOT NULL, type TEXT NOT NULL, shard INTEGER NOT NULL, number INTEGER NOT NULL,
  PRIMARY KEY (projection, type, shard)
) STRICT, WITHOUT ROWID;

CREATE TABLE airside_requests (
  key BLOB NOT NULL PRIMARY KEY, fingerprint BLOB, reply BLOB, expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX airside_requests_by_expiry ON airside_requests (expires);
