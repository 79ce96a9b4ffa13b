-- The ids of the events that each consumer has taken. The primary key makes the second of two
-- transactions with one id wait for the first.
CREATE TABLE {schema}.inbox (
  event_id    uuid NOT NULL,
  received_at timestamptz NOT NULL DEFAULT {schema}.clock(),
  consumer    text COLLATE "C" NOT NULL,
  PRIMARY KEY (consumer, event_id)
);
CREATE INDEX inbox_age ON {schema}.inbox (consumer, received_at);

-- Records that a consumer could not read. Their ids are not in the ledger, so a mended copy gets in.
CREATE TABLE {schema}.inbox_rejected (
  id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  rejected_at timestamptz NOT NULL DEFAULT {schema}.clock(),
  event_id    uuid, -- NULL if the record had nothing to know it by
  consumer    text COLLATE "C" NOT NULL,
  topic       text NOT NULL,
  key         bytea,
  payload     bytea NOT NULL,
  headers     text NOT NULL, -- URL-encoded pairs
  reason      text NOT NULL
);
CREATE UNIQUE INDEX inbox_rejected_once ON {schema}.inbox_rejected (event_id, consumer, sha256(payload));
CREATE INDEX inbox_rejected_consumer ON {schema}.inbox_rejected (consumer, id);
