-- Format 1. docs/stored-format.md describes the columns. Ids and names from users are bytea, because
-- text cannot hold a NUL.
CREATE TABLE airside_store (
  format bigint NOT NULL, id text PRIMARY KEY, quorum bigint
);

-- Every commit updates these rows, so their pages keep room for the new versions.
CREATE TABLE airside_shards (
  type text COLLATE "C" NOT NULL, shard integer NOT NULL,
  fence bigint NOT NULL, version bigint NOT NULL, last_event bigint NOT NULL, last_batch bigint,
  PRIMARY KEY (type, shard)
) WITH (fillfactor = 20);

CREATE TABLE airside_states (
  type text COLLATE "C" NOT NULL, entity bytea NOT NULL, version bigint NOT NULL, value bytea NOT NULL,
  PRIMARY KEY (type, entity)
) WITH (fillfactor = 80);

-- This table is a queue, whose scans slow down until its deleted rows are vacuumed.
CREATE TABLE airside_messages (
  type text COLLATE "C" NOT NULL, shard integer NOT NULL, entity bytea NOT NULL,
  sequence bigint NOT NULL, sender_type text COLLATE "C" NOT NULL, sender_shard integer NOT NULL,
  sent_at bigint NOT NULL, version bigint NOT NULL, value bytea NOT NULL,
  PRIMARY KEY (type, shard, entity, sequence, sender_type, sender_shard)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);

CREATE TABLE airside_dead_letters (
  type text COLLATE "C" NOT NULL, shard integer NOT NULL, entity bytea NOT NULL,
  sequence bigint NOT NULL, sender_type text COLLATE "C" NOT NULL, sender_shard integer NOT NULL,
  sent_at bigint NOT NULL, version bigint NOT NULL, value bytea NOT NULL, cause bytea NOT NULL,
  PRIMARY KEY (sequence, sender_type, sender_shard)
);

CREATE TABLE airside_reminders (
  type text COLLATE "C" NOT NULL, shard integer NOT NULL, entity bytea NOT NULL, name bytea NOT NULL,
  due bigint NOT NULL, period bigint, sequence bigint NOT NULL,
  version bigint NOT NULL, value bytea NOT NULL,
  PRIMARY KEY (type, entity, name)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX airside_reminders_by_due ON airside_reminders (type, shard, due, entity, name);

CREATE TABLE airside_events (
  type text COLLATE "C" NOT NULL, shard integer NOT NULL, number bigint NOT NULL,
  entity bytea NOT NULL, time bigint NOT NULL, version bigint NOT NULL, value bytea NOT NULL,
  PRIMARY KEY (type, shard, number)
);

CREATE TABLE airside_positions (
  projection text COLLATE "C" NOT NULL, type text COLLATE "C" NOT NULL, shard integer NOT NULL,
  number bigint NOT NULL,
  PRIMARY KEY (projection, type, shard)
) WITH (fillfactor = 20);

CREATE TABLE airside_requests (
  key bytea PRIMARY KEY, fingerprint bytea, reply bytea, expires bigint NOT NULL
);
CREATE INDEX airside_requests_by_expiry ON airside_requests (expires);
