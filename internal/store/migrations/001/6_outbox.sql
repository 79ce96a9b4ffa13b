-- Records for Debezium's Outbox Event Router. Rows are inserted and, much later, deleted.
CREATE TABLE {schema}.outbox (
  seq           bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY, -- the order of a snapshot
  xid           bigint NOT NULL DEFAULT pg_current_xact_id()::text::bigint, -- the writer
  created_at    timestamptz NOT NULL DEFAULT {schema}.clock(),
  id            uuid NOT NULL, -- the event's: a second topic or a replay repeats it
  aggregatetype text NOT NULL, -- the topic
  aggregateid   text,          -- the key as text, for people and for the router's default settings
  key           bytea,
  payload       bytea NOT NULL,
  -- The router can only make a header of a column.
  type          text,
  version       text,
  content_type  text,
  traceparent   text,
  tracestate    text,
  baggage       text,
  more_headers  text -- URL-encoded pairs
) WITH (vacuum_truncate = false);
CREATE INDEX outbox_event ON {schema}.outbox (id);

-- Whether a record with one of these keys, in hex, could pass an incomplete publication of its topic.
-- No index finds a key, so a long backlog means yes. So does a transaction above READ COMMITTED:
-- its snapshot may be too old to tell, and its predicate locks would make other publishers fail.
CREATE FUNCTION {schema}.outbox_would_pass(p_listener int, p_keys text[]) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  IF cardinality(p_keys) = 0 THEN RETURN false; END IF;
  IF current_setting('transaction_isolation') <> 'read committed' THEN RETURN true; END IF;
  RETURN (SELECT count(*) = 1000 OR bool_or(encode(key, 'hex') = ANY (p_keys)) IS TRUE FROM (
    SELECT key FROM {schema}.publication WHERE listener = ANY (ARRAY[p_listener]) AND completed_at IS NULL
    ORDER BY listener, id LIMIT 1000) waiting);
END $$;

-- A replication slot moves only when a table that it reads changes, and holds back the whole
-- server's log until then. The connector updates this row, so that a quiet outbox fills no disk.
CREATE TABLE {schema}.outbox_heartbeat (
  one boolean PRIMARY KEY DEFAULT true CHECK (one),
  at  timestamptz NOT NULL DEFAULT now()
);
INSERT INTO {schema}.outbox_heartbeat DEFAULT VALUES;

-- How far each connector has got, in writers' ids.
CREATE TABLE {schema}.outbox_progress (
  slot        text PRIMARY KEY,
  probe_lsn   pg_lsn NOT NULL,           -- a place in the log for the slot to pass
  probe_xid   bigint NOT NULL,           -- the writers below it had ended by that place
  passed_xid  bigint NOT NULL DEFAULT 0, -- probe_xid of the previous probe
  relayed_xid bigint NOT NULL DEFAULT 0  -- and of the one before: the rows below it are in Kafka
);
