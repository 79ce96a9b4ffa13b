-- When an instance last looked for what stays stuck. Instances take turns, so that many log no more than one.
CREATE TABLE {schema}.stuck_check (
  one boolean PRIMARY KEY DEFAULT true CHECK (one),
  at  timestamptz NOT NULL
);
INSERT INTO {schema}.stuck_check (at) VALUES ('epoch');
