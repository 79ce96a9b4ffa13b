-- Who gets a row for an event. The planner inlines it.
CREATE FUNCTION {schema}.subscribers(p_event text, p_only int, p_skip int[])
RETURNS SETOF int LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT listener FROM {schema}.subscription
  WHERE event = p_event AND (p_only = 0 OR listener = p_only) AND listener <> ALL (p_skip);
END;

-- Returns a transaction's id for a receipt. Until it ends, it holds a lock that readers can await.
CREATE FUNCTION {schema}.awaitable(p_writer text) RETURNS text LANGUAGE sql VOLATILE
RETURN CASE WHEN pg_try_advisory_xact_lock(hashtext('{schema}.writer'), hashtext(p_writer)) IS NOT NULL THEN p_writer END;

-- Records an event for a driver that keeps no prepared statements, because a function keeps its plan.
CREATE FUNCTION {schema}.record_one(p_id uuid, p_event text, p_version int, p_key bytea, p_shard int, p_payload bytea,
  p_metadata text, p_only int, p_skip int[]) RETURNS TABLE (o_listener int, o_xid text) LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY
  INSERT INTO {schema}.publication (event_id, event, version, key, shard, payload, metadata, listener)
  SELECT p_id, p_event, p_version, p_key, p_shard, p_payload, nullif(p_metadata, ''), listener
  FROM {schema}.subscribers(p_event, p_only, p_skip) listener
  RETURNING listener, {schema}.awaitable(xid::text);
END $$;

-- Records many events. Their payloads come as one value, because an array literal would double
-- their size. Ids are drawn after ORDER BY, so they follow the order of the events. Left to itself,
-- the server would compile a large call with LLVM, which takes longer than it saves.
CREATE FUNCTION {schema}.record_many(p_ids uuid[], p_events text[], p_versions int[], p_keys bytea[], p_shards int[],
  p_starts int[], p_sizes int[], p_metadata text[], p_only int[], p_skip text[], p_payloads bytea)
RETURNS TABLE (o_listener int, o_xid text) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY
  WITH recorded AS (
    INSERT INTO {schema}.publication (event_id, event, version, key, shard, payload, metadata, listener)
    SELECT e.id, e.event, e.version, e.key, e.shard, substr(p_payloads, e.start, e.size), nullif(e.metadata, ''), s.listener
    FROM unnest(p_ids, p_events, p_versions, p_keys, p_shards, p_starts, p_sizes, p_metadata, p_only, p_skip)
      WITH ORDINALITY e(id, event, version, key, shard, start, size, metadata, only_listener, skip, n),
      LATERAL (SELECT * FROM {schema}.subscribers(e.event, e.only_listener, e.skip::int[]) OFFSET 0) s(listener)
    ORDER BY e.n
    RETURNING listener)
  SELECT listener, {schema}.awaitable(pg_current_xact_id()::text) FROM recorded GROUP BY listener;
END $$;

-- Folds a listener into the one that says it was formerly called so. While both were subscribed,
-- an event got a row for each; the former's twin is discarded, and its other rows keep their ids.
CREATE FUNCTION {schema}.merge_listener(p_former int, p_into int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM {schema}.subscription WHERE listener = p_former;
  WITH twin AS (
    DELETE FROM {schema}.publication WHERE listener = p_former AND completed_at IS NULL AND event_id IN (
      SELECT event_id FROM {schema}.publication WHERE listener = p_into
      UNION ALL SELECT event_id FROM {schema}.archive WHERE listener = p_into
      UNION ALL SELECT event_id FROM {schema}.discarded WHERE listener = p_into)
    RETURNING *)
  INSERT INTO {schema}.discarded (id, published_at, event_id, listener, version, attempts, event, key, payload, metadata, last_error, reason)
  SELECT id, published_at, event_id, listener, version, attempts, event, key, payload, metadata, last_error,
    'the renamed listener has a publication of the same event' FROM twin;
  UPDATE {schema}.publication SET listener = p_into WHERE listener = p_former AND completed_at IS NULL;
  UPDATE {schema}.delayed SET only_listener = p_into WHERE only_listener = p_former;
  UPDATE {schema}.listener_name SET listener = p_into WHERE listener = p_former;
  INSERT INTO {schema}.rewind (listener, id, forget) VALUES (p_into, 0, true);
END $$;

-- Registers listeners and adds their subscriptions, in one statement, so that a frozen client
-- holds no lock. It never removes one: another build may need it. A listener that could not be
-- registered comes back with the id 0.
CREATE FUNCTION {schema}.subscribe(p_listeners json, p_renames json) RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE l record; v_id int; v_other int;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('{schema}'), 1);
  <<listeners>>
  FOR l IN SELECT * FROM json_to_recordset(p_listeners) AS x(name text, formerly text[], events text[], unordered boolean) LOOP
    SELECT listener INTO v_id FROM {schema}.listener_name WHERE name = l.name OR name = ANY (l.formerly)
    ORDER BY name = l.name DESC, listener DESC LIMIT 1;
    IF v_id IS NULL THEN
      INSERT INTO {schema}.listener (name) VALUES (l.name) RETURNING id INTO v_id;
    END IF;
    FOR v_other IN SELECT DISTINCT listener FROM {schema}.listener_name WHERE name = ANY (l.formerly) AND listener <> v_id LOOP
      IF EXISTS (SELECT FROM {schema}.member m JOIN {schema}.instance i ON i.id = m.instance
                 WHERE m.listener = v_other AND i.until > clock_timestamp()) THEN
        RETURN NEXT 0;
        CONTINUE listeners;
      END IF;
      PERFORM {schema}.merge_listener(v_other, v_id);
    END LOOP;
    UPDATE {schema}.listener SET name = l.name WHERE id = v_id AND name = ANY (l.formerly)
      AND NOT EXISTS (SELECT FROM {schema}.listener WHERE name = l.name);
    UPDATE {schema}.listener SET unordered = l.unordered WHERE id = v_id AND unordered <> l.unordered;
    INSERT INTO {schema}.listener_name SELECT unnest(l.name || l.formerly), v_id ON CONFLICT DO NOTHING;
    INSERT INTO {schema}.subscription SELECT unnest(l.events), v_id ON CONFLICT DO NOTHING;
    RETURN NEXT v_id;
  END LOOP;

  -- Old and new builds publish one event under different names. Its subscribers get both.
  INSERT INTO {schema}.former_event_name
  SELECT * FROM json_to_recordset(p_renames) AS x(former text, name text) ON CONFLICT DO NOTHING;
  LOOP
    INSERT INTO {schema}.subscription
    SELECT unnest(ARRAY[f.former, f.name]), s.listener
    FROM {schema}.former_event_name f JOIN {schema}.subscription s ON s.event IN (f.former, f.name)
    ON CONFLICT DO NOTHING;
    EXIT WHEN NOT FOUND;
  END LOOP;
END $$;

-- Gives due delayed events their rows. The lock keeps two instances from interleaving one key's
-- events. An event that is being cancelled is skipped, and its canceller decides.
CREATE FUNCTION {schema}.promote(p_rows int, p_bytes bigint) RETURNS TABLE (o_listener int, o_xid bigint) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE ts timestamptz := {schema}.clock();
BEGIN
  IF NOT pg_try_advisory_xact_lock(hashtext('{schema}'), 3) THEN RETURN; END IF;
  RETURN QUERY
  WITH due AS (
    DELETE FROM {schema}.delayed WHERE event_id = ANY (ARRAY( -- all of an event's rows, so that none is left to cancel
      SELECT event_id FROM (
        SELECT event_id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before FROM (
          SELECT event_id, octet_length(payload) AS size FROM {schema}.delayed
          WHERE due_at <= ts ORDER BY due_at, id LIMIT p_rows FOR UPDATE SKIP LOCKED) w) w
      WHERE bytes_before < p_bytes))
    RETURNING *),
  recorded AS (
    INSERT INTO {schema}.publication (event_id, event, version, key, shard, payload, metadata, listener)
    SELECT event_id, event, version, key, shard, payload, metadata, s.listener
    FROM due, {schema}.subscribers(event, only_listener, skip) s(listener) ORDER BY due_at, id
    RETURNING listener, xid)
  SELECT DISTINCT listener, xid::text::bigint FROM recorded;
END $$;
