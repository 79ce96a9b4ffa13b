-- IF NOT EXISTS would demand the right to create schemas even where this one was made in advance.
DO $$ BEGIN
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{name}') THEN CREATE SCHEMA {schema}; END IF;
END $$;

-- A build may run on this schema if it knows migration oldest_build of every row here.
CREATE TABLE {schema}.migration (
  version      int PRIMARY KEY,
  oldest_build int NOT NULL,
  applied_at   timestamptz NOT NULL DEFAULT now()
);
INSERT INTO {schema}.migration (version, oldest_build) VALUES (1, 1);

-- The time of publications, retries and delays. The test kit moves it; leases use the real clock.
CREATE FUNCTION {schema}.clock() RETURNS timestamptz LANGUAGE sql VOLATILE RETURN clock_timestamp();

CREATE TABLE {schema}.listener (
  id             int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  name           text NOT NULL UNIQUE,
  unordered      boolean NOT NULL DEFAULT false, -- in the build that started last; only for reports
  last_run_at    timestamptz,              -- when an instance last took or left its shards
  crashed_shards bigint NOT NULL DEFAULT 0 -- shards whose owner vanished, until somebody takes them
);

-- Every name that a listener has had, the current one included.
CREATE TABLE {schema}.listener_name (
  name     text PRIMARY KEY,
  listener int NOT NULL REFERENCES {schema}.listener
);

CREATE TABLE {schema}.former_event_name (
  former text NOT NULL,
  name   text NOT NULL,
  PRIMARY KEY (former, name)
);

CREATE TABLE {schema}.subscription (
  event    text COLLATE "C" NOT NULL,
  listener int NOT NULL REFERENCES {schema}.listener,
  PRIMARY KEY (event, listener)
);

-- One row for each event and listener. The id gives the order, so its sequence caches nothing.
CREATE TABLE {schema}.publication (
  id              bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
  xid             xid8 DEFAULT pg_current_xact_id(), -- the writer; NULL once marked complete
  published_at    timestamptz NOT NULL DEFAULT {schema}.clock(),
  event_id        uuid NOT NULL,
  listener        int NOT NULL,
  version         int NOT NULL,
  attempts        int NOT NULL DEFAULT 0,      -- attempts that failed and were charged
  shard           smallint NOT NULL,           -- 0 to 63, from the key
  starts          smallint NOT NULL DEFAULT 0, -- starts that never returned, counted after a crash
  state           text NOT NULL DEFAULT 'pending', -- pending, failed or dead
  event           text COLLATE "C" NOT NULL,
  key             bytea,
  payload         bytea NOT NULL,
  metadata        text,   -- URL-encoded pairs
  -- A row with a hold is set aside. It runs only when due, and later rows of its key wait for it.
  --   error: an attempt failed     asked: its handler asked to wait
  --   unknown: a build could not read it     handover: it was running when its shard moved
  hold            text,
  due_at          timestamptz,
  pinned_by       bigint, -- the instance that is still running it, whoever owns its shard
  first_failed_at timestamptz,
  last_failed_at  timestamptz,
  last_error      text,
  completed_at    timestamptz -- only in the Mark completion mode
) WITH (
  -- Truncation would lock publishers out, and the space is about to be used again.
  vacuum_truncate = false, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_scale_factor = 0.05
);
-- Each hot query names one index's predicate and no other's, so that it has one possible plan.
CREATE INDEX publication_order ON {schema}.publication (listener, id) WHERE completed_at IS NULL;
CREATE INDEX publication_writer ON {schema}.publication (listener, xid) WHERE xid IS NOT NULL;
CREATE INDEX publication_held ON {schema}.publication (listener, key, id) WHERE hold IS NOT NULL;
CREATE INDEX publication_due ON {schema}.publication (listener, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX publication_marked_event ON {schema}.publication (event_id) WHERE completed_at IS NOT NULL;
CREATE INDEX publication_marked_key ON {schema}.publication ((id >> 16), key) WHERE completed_at IS NOT NULL;

CREATE TABLE {schema}.archive (
  id           bigint PRIMARY KEY,
  published_at timestamptz NOT NULL,
  completed_at timestamptz NOT NULL,
  event_id     uuid NOT NULL,
  listener     int NOT NULL,
  version      int NOT NULL,
  attempts     int NOT NULL,
  event        text COLLATE "C" NOT NULL,
  key          bytea,
  payload      bytea NOT NULL,
  metadata     text
);
CREATE INDEX archive_event ON {schema}.archive (event_id);
-- Keys are indexed by era, which is 65,536 ids. New entries then share a few pages. In an index
-- of keys alone, each would read a page of its own, and write all of it to the WAL.
CREATE INDEX archive_key ON {schema}.archive ((id >> 16), key);

-- The eras that have rows. A search by key adds: id >> 16 = ANY (ARRAY(SELECT eras()))
CREATE FUNCTION {schema}.eras() RETURNS SETOF bigint LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH RECURSIVE era(n) AS (
    SELECT -1::bigint
    UNION ALL
    SELECT least((SELECT min(id) FROM {schema}.archive WHERE id >= (n + 1) << 16),
      (SELECT min(id) FROM {schema}.publication WHERE id >= (n + 1) << 16)) >> 16 FROM era WHERE n IS NOT NULL)
  SELECT n FROM era WHERE n >= 0;
END;

-- Completed publications, whichever completion mode stored them.
CREATE VIEW {schema}.completed AS
  SELECT id, published_at, completed_at, event_id, listener, version, attempts, event, key, payload, metadata
  FROM {schema}.archive
  UNION ALL
  SELECT id, published_at, completed_at, event_id, listener, version, attempts, event, key, payload, metadata
  FROM {schema}.publication WHERE completed_at IS NOT NULL;

-- The record of every incomplete publication that was given up on purpose.
CREATE TABLE {schema}.discarded (
  id           bigint PRIMARY KEY,
  published_at timestamptz NOT NULL,
  discarded_at timestamptz NOT NULL DEFAULT {schema}.clock(),
  event_id     uuid NOT NULL,
  listener     int NOT NULL,
  version      int NOT NULL,
  attempts     int NOT NULL,
  event        text COLLATE "C" NOT NULL,
  key          bytea,
  payload      bytea NOT NULL,
  metadata     text,
  last_error   text,
  reason       text NOT NULL,
  discarded_by text NOT NULL DEFAULT session_user
);
CREATE INDEX discarded_event ON {schema}.discarded (event_id);

-- Events that are not due yet. They get their rows, and their place in the order, when they are.
CREATE TABLE {schema}.delayed (
  id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  due_at        timestamptz NOT NULL,
  event_id      uuid NOT NULL,
  version       int NOT NULL,
  only_listener int NOT NULL, -- 0: every subscriber that is not in skip
  shard         smallint NOT NULL,
  skip          int[] NOT NULL,
  event         text COLLATE "C" NOT NULL,
  key           bytea,
  payload       bytea NOT NULL,
  metadata      text
);
CREATE INDEX delayed_due ON {schema}.delayed (due_at, id);
CREATE INDEX delayed_event ON {schema}.delayed (event_id);

-- Tells a listener's owners to read again from a publication id, in the transaction that made it
-- necessary. With forget, they also drop what they have queued, because some of it was deleted.
CREATE TABLE {schema}.rewind (
  listener int NOT NULL,
  forget   boolean NOT NULL DEFAULT false,
  id       bigint NOT NULL,
  xid      xid8 NOT NULL DEFAULT pg_current_xact_id(),
  at       timestamptz NOT NULL DEFAULT clock_timestamp()
);
ALTER TABLE {schema}.rewind REPLICA IDENTITY FULL;
CREATE INDEX rewind_writer ON {schema}.rewind (listener, xid);

-- However a held row goes (completed, discarded or deleted by hand), no snapshot shows its key
-- free without also showing the rewind. So newer rows can't overtake those that waited.
CREATE FUNCTION {schema}.rewind_to_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO {schema}.rewind (listener, id) VALUES (OLD.listener, OLD.id);
  RETURN NULL;
END $$;
CREATE TRIGGER held_row_deleted AFTER DELETE ON {schema}.publication FOR EACH ROW
  WHEN (OLD.hold IS NOT NULL AND OLD.key IS NOT NULL) EXECUTE FUNCTION {schema}.rewind_to_row();
CREATE TRIGGER held_row_released AFTER UPDATE OF hold ON {schema}.publication FOR EACH ROW
  WHEN (OLD.hold IS NOT NULL AND NEW.hold IS NULL AND OLD.key IS NOT NULL) EXECUTE FUNCTION {schema}.rewind_to_row();

-- Nobody takes an instance's shards before its time here has passed.
CREATE TABLE {schema}.instance (
  id    bigint PRIMARY KEY,
  until timestamptz NOT NULL
);

-- An instance reads and settles only while it is also here. A crash or failover can take back
-- rows and ids that it remembers, and it empties this table too, so the instance starts afresh.
CREATE UNLOGGED TABLE {schema}.lease (
  instance bigint PRIMARY KEY,
  until    timestamptz NOT NULL,
  beat     bigint NOT NULL DEFAULT 0
);

CREATE TABLE {schema}.member (
  instance bigint NOT NULL,
  listener int NOT NULL,
  staying  boolean NOT NULL DEFAULT true, -- false while the instance stops
  shards   bigint NOT NULL DEFAULT 0,     -- a bitmap
  PRIMARY KEY (instance, listener)
);

-- Outcomes by the minute, for the last day. Each instance adds to rows of its own.
CREATE TABLE {schema}.throughput (
  minute    timestamptz NOT NULL,
  instance  bigint NOT NULL,
  listener  int NOT NULL,
  completed bigint NOT NULL,
  failed    bigint NOT NULL,
  PRIMARY KEY (minute, instance, listener)
);

-- The default compression takes several times as long as the rest of a large event's journey.
DO $$ BEGIN
  ALTER TABLE {schema}.publication ALTER payload SET COMPRESSION lz4;
  ALTER TABLE {schema}.archive ALTER payload SET COMPRESSION lz4;
  ALTER TABLE {schema}.discarded ALTER payload SET COMPRESSION lz4;
  ALTER TABLE {schema}.delayed ALTER payload SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN -- the server was built without it
END $$;
