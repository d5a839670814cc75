-- A store of format 1, as pg_dump wrote it. fixture.rs says what is in it.
CREATE TABLE public.airside_dead_letters (
    type text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    entity bytea NOT NULL,
    sequence bigint NOT NULL,
    sender_type text NOT NULL COLLATE pg_catalog."C",
    sender_shard integer NOT NULL,
    sent_at bigint NOT NULL,
    version bigint NOT NULL,
    value bytea NOT NULL,
    cause bytea NOT NULL
);
CREATE TABLE public.airside_events (
    type text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    number bigint NOT NULL,
    entity bytea NOT NULL,
    "time" bigint NOT NULL,
    version bigint NOT NULL,
    value bytea NOT NULL
);
CREATE TABLE public.airside_messages (
    type text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    entity bytea NOT NULL,
    sequence bigint NOT NULL,
    sender_type text NOT NULL COLLATE pg_catalog."C",
    sender_shard integer NOT NULL,
    sent_at bigint NOT NULL,
    version bigint NOT NULL,
    value bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
CREATE TABLE public.airside_positions (
    projection text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    number bigint NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE public.airside_reminders (
    type text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    entity bytea NOT NULL,
    name bytea NOT NULL,
    due bigint NOT NULL,
    period bigint,
    sequence bigint NOT NULL,
    version bigint NOT NULL,
    value bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02');
CREATE TABLE public.airside_requests (
    key bytea NOT NULL,
    fingerprint bytea,
    reply bytea,
    expires bigint NOT NULL
);
CREATE TABLE public.airside_shards (
    type text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    fence bigint NOT NULL,
    version bigint NOT NULL,
    last_event bigint NOT NULL,
    last_batch bigint
)
WITH (fillfactor='20');
CREATE TABLE public.airside_states (
    type text NOT NULL COLLATE pg_catalog."C",
    entity bytea NOT NULL,
    version bigint NOT NULL,
    value bytea NOT NULL
)
WITH (fillfactor='80');
CREATE TABLE public.airside_store (
    format bigint NOT NULL,
    id text NOT NULL,
    quorum bigint
);
INSERT INTO public.airside_dead_letters VALUES ('account', 82, '\x616e6e', 6, 'account', 82, 1790000000000, 1, '\xa16643726564697405', '\x6974206661696c6564');
INSERT INTO public.airside_events VALUES ('account', 82, 1, '\x616e6e', 1790000000000, 1, '\xf6');
INSERT INTO public.airside_messages VALUES ('account', 82, '\x616e6e', 5, 'account', 82, 1790000000000, 1, '\xa16643726564697405');
INSERT INTO public.airside_positions VALUES ('totals', 'account', 82, 1);
INSERT INTO public.airside_reminders VALUES ('account', 82, '\x616e6e', '\x6465706f7369742d31', 1790000000000, NULL, 3, 1, '\xa16643726564697405');
INSERT INTO public.airside_reminders VALUES ('account', 82, '\x616e6e', '\x796561726c79', 7160000000000, 1790000000000, 4, 1, '\xa16643726564697405');
INSERT INTO public.airside_requests VALUES ('\x0101010101010101010101010101010101010101010101010101010101010101', '\x0202020202020202020202020202020202020202020202020202020202020202', '\x0100000000f6', 7160000000000);
INSERT INTO public.airside_shards VALUES ('account', 82, 1, 6, 1, 7340675925591017660);
INSERT INTO public.airside_states VALUES ('account', '\x616e6e', 1, '\xa26762616c616e636518466e6c617465725f6465706f7369747301');
INSERT INTO public.airside_store VALUES (1, '862e390796fe2605f94ded444b098887', -8);
ALTER TABLE ONLY public.airside_dead_letters
    ADD CONSTRAINT airside_dead_letters_pkey PRIMARY KEY (sequence, sender_type, sender_shard);
ALTER TABLE ONLY public.airside_events
    ADD CONSTRAINT airside_events_pkey PRIMARY KEY (type, shard, number);
ALTER TABLE ONLY public.airside_messages
    ADD CONSTRAINT airside_messages_pkey PRIMARY KEY (type, shard, entity, sequence, sender_type, sender_shard);
ALTER TABLE ONLY public.airside_positions
    ADD CONSTRAINT airside_positions_pkey PRIMARY KEY (projection, type, shard);
ALTER TABLE ONLY public.airside_reminders
    ADD CONSTRAINT airside_reminders_pkey PRIMARY KEY (type, entity, name);
ALTER TABLE ONLY public.airside_requests
    ADD CONSTRAINT airside_requests_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.airside_shards
    ADD CONSTRAINT airside_shards_pkey PRIMARY KEY (type, shard);
ALTER TABLE ONLY public.airside_states
    ADD CONSTRAINT airside_states_pkey PRIMARY KEY (type, entity);
CREATE INDEX airside_reminders_by_due ON public.airside_reminders USING btree (type, shard, due, entity, name);
CREATE INDEX airside_requests_by_expiry ON public.airside_requests USING btree (expires);
ALTER TABLE ONLY public.airside_store
    ADD CONSTRAINT airside_store_pkey PRIMARY KEY (id);
