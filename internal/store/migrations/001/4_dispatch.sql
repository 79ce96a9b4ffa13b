-- The functions here pin their plans. A queue's statistics are always stale, and a plan made for
-- an empty table is hundreds of times too slow for a backlog.

-- The ranges of transaction ids that were unfinished in an earlier snapshot and may be finished now.
CREATE FUNCTION {schema}.finished_since(p_previous pg_snapshot) RETURNS TABLE (low xid8, high xid8) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT pg_snapshot_xmax(p_previous), pg_snapshot_xmax(pg_current_snapshot())
  UNION ALL
  SELECT x, x FROM pg_snapshot_xip(p_previous) x WHERE pg_visible_in_snapshot(x, pg_current_snapshot());
END;

-- A listener's rows that were committed since an earlier snapshot.
CREATE FUNCTION {schema}.arrivals(p_listener int, p_shards bigint, p_previous pg_snapshot) RETURNS TABLE (id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT a.id FROM {schema}.finished_since(p_previous) f, LATERAL (
    SELECT p.id FROM {schema}.publication p
    WHERE p.listener = p_listener AND p.xid BETWEEN f.low AND f.high AND p_shards & (1::bigint << p.shard) <> 0 OFFSET 0) a;
END;

-- A listener's rewinds that were committed since an earlier snapshot.
CREATE FUNCTION {schema}.rewinds(p_listener int, p_previous pg_snapshot) RETURNS TABLE (id bigint, forget boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT a.id, a.forget FROM {schema}.finished_since(p_previous) f, LATERAL (
    SELECT r.id, r.forget FROM {schema}.rewind r WHERE r.listener = p_listener AND r.xid BETWEEN f.low AND f.high OFFSET 0) a;
END;

-- The earlier rows of a key that are set aside.
CREATE FUNCTION {schema}.blockers(p_listener int, p_key bytea, p_id bigint) RETURNS TABLE (id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT h.id FROM {schema}.publication h
  WHERE h.listener = p_listener AND h.key = p_key AND h.hold IS NOT NULL AND (h.key, h.id) < (p_key, p_id);
END;

-- A listener's held rows whose time has come, unless a live instance is still running them.
CREATE FUNCTION {schema}.due(p_listener int, p_shards bigint, p_now timestamptz) RETURNS SETOF {schema}.publication LANGUAGE sql STABLE AS $$
  SELECT * FROM {schema}.publication p
  WHERE p.listener = p_listener AND p.due_at <= p_now AND p_shards & (1::bigint << p.shard) <> 0
    AND (p.pinned_by IS NULL OR p.pinned_by NOT IN (SELECT i.id FROM {schema}.instance i))
$$;

CREATE TYPE {schema}.delivery AS (id bigint, event_id bytea, published_at timestamptz, event text, version int,
  key bytea, payload bytea, metadata text, attempts int, starts smallint);

-- Returns the next window of rows that may run, in id order, from one snapshot and without locks.
-- The first row tells where the scan began, and its snapshot, in the event column. The last tells
-- where to go on if the window was not filled: one call looks at no more than p_span ids, however
-- many rows wait behind held keys. It returns nothing if the lease is lost.
--
-- Below p_cursor, the caller has accounted for every row that p_previous shows. A transaction can
-- commit a low id late, but a snapshot that shows an event shows all that must precede it, so
-- going back to the lowest id committed since p_previous keeps the order.
CREATE FUNCTION {schema}.read(p_me bigint, p_listener int, p_shards bigint, p_ordered boolean,
  p_cursor bigint, p_previous pg_snapshot, p_muted bytea[], p_rows int, p_bytes bigint, p_span bigint)
RETURNS SETOF {schema}.delivery LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE the_end CONSTANT bigint := 9223372036854775807; v_leased boolean; v_from bigint; v_last bigint; v_to bigint;
BEGIN
  SELECT EXISTS (SELECT FROM {schema}.lease WHERE instance = p_me),
    least(p_cursor, (SELECT min(id) FROM {schema}.rewinds(p_listener, p_previous))), min(id), max(id)
  INTO v_leased, p_cursor, v_from, v_last FROM {schema}.arrivals(p_listener, p_shards, p_previous) WHERE p_cursor > 0;
  IF NOT v_leased THEN RETURN; END IF;
  v_from := least(v_from, p_cursor);
  v_to := least(v_from, the_end - p_span) + p_span;
  RETURN NEXT (v_from, NULL, 'epoch', pg_current_snapshot()::text, 0, NULL, NULL, NULL, 0, 0)::{schema}.delivery;
  IF v_from < the_end THEN
    RETURN QUERY
    SELECT id, uuid_send(event_id), published_at, event COLLATE "default", version, key, payload, metadata, attempts, starts FROM (
      SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before FROM (
        SELECT id, event_id, published_at, event, version, key, payload, metadata, attempts, starts,
          octet_length(payload) + coalesce(octet_length(metadata), 0) AS size
        FROM {schema}.publication p
        -- With ANY, the planner can't take the listener for a constant and walk the primary key instead.
        WHERE listener = ANY (ARRAY[p_listener]) AND id >= v_from AND id < v_to AND completed_at IS NULL
          AND hold IS NULL AND p_shards & (1::bigint << shard) <> 0
          AND (id >= p_cursor OR NOT pg_visible_in_snapshot(xid, p_previous))
          AND (key = ANY (p_muted)) IS NOT TRUE
          AND (NOT p_ordered OR (SELECT NOT EXISTS (SELECT FROM {schema}.publication h WHERE h.listener = p_listener AND h.hold IS NOT NULL))
            OR NOT EXISTS (SELECT FROM {schema}.blockers(p_listener, p.key, p.id) OFFSET 0))
        ORDER BY listener, id LIMIT p_rows) w) w
    WHERE bytes_before < p_bytes;
  END IF;
  IF p_cursor = the_end AND (v_last >= v_to) IS NOT TRUE THEN -- the usual case: all that arrived was in the span
    v_to := the_end;
  ELSE
    SELECT id INTO v_to FROM {schema}.publication
    WHERE listener = ANY (ARRAY[p_listener]) AND id >= v_to AND completed_at IS NULL ORDER BY listener, id LIMIT 1;
  END IF;
  RETURN NEXT (coalesce(v_to, the_end), NULL, 'epoch', '', 0, NULL, NULL, NULL, 0, 0)::{schema}.delivery;
END $$;

-- Waits for the lock that awaitable took.
CREATE FUNCTION {schema}.await(p_writer text) RETURNS void LANGUAGE plpgsql SET lock_timeout = '5ms' AS $$
BEGIN
  PERFORM pg_advisory_xact_lock_shared(hashtext('{schema}.writer'), hashtext(p_writer));
EXCEPTION WHEN lock_not_available THEN
END $$;

-- Reads once a publisher's transaction has ended, or has been waited for. Only latency depends on it.
CREATE FUNCTION {schema}.read_after(p_writer text, p_me bigint, p_listener int, p_shards bigint, p_ordered boolean,
  p_cursor bigint, p_previous pg_snapshot, p_muted bytea[], p_rows int, p_bytes bigint, p_span bigint)
RETURNS SETOF {schema}.delivery LANGUAGE plpgsql AS $$
BEGIN
  IF NOT pg_try_advisory_xact_lock_shared(hashtext('{schema}.writer'), hashtext(p_writer)) THEN
    -- After a pause, most of a read's time is cache misses. An empty one has them during the commit.
    PERFORM {schema}.read(p_me, p_listener, p_shards, p_ordered, 9223372036854775806, p_previous, p_muted, 1, 1, 1);
    PERFORM {schema}.await(p_writer);
  END IF;
  RETURN QUERY SELECT * FROM {schema}.read(p_me, p_listener, p_shards, p_ordered, p_cursor, p_previous, p_muted, p_rows, p_bytes, p_span);
END $$;

-- Returns due rows that the caller does not have yet, the longest due first.
CREATE FUNCTION {schema}.read_due(p_listener int, p_shards bigint, p_ordered boolean, p_known bigint[], p_rows int, p_bytes bigint)
RETURNS SETOF {schema}.delivery LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE ts timestamptz := {schema}.clock();
BEGIN
  RETURN QUERY
  SELECT id, uuid_send(event_id), published_at, event COLLATE "default", version, key, payload, metadata, attempts, starts FROM (
    SELECT *, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before FROM (
      SELECT *, octet_length(payload) + coalesce(octet_length(metadata), 0) AS size FROM {schema}.due(p_listener, p_shards, ts) p
      WHERE id NOT IN (SELECT unnest(p_known))
        AND (NOT p_ordered OR NOT EXISTS (SELECT FROM {schema}.blockers(p_listener, p.key, p.id) OFFSET 0))
      ORDER BY due_at, id LIMIT p_rows) w) w
  WHERE bytes_before < p_bytes;
END $$;

-- One look for all of an instance's listeners: which have something to read. The first row is the
-- bookmark, and says whether delayed events are due.
CREATE FUNCTION {schema}.sweep(p_me bigint, p_previous pg_snapshot)
RETURNS TABLE (o_listener int, o_snapshot text, o_fresh boolean, o_due boolean, o_forget boolean) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE ts timestamptz := {schema}.clock();
BEGIN
  RETURN QUERY SELECT 0, pg_current_snapshot()::text, false, EXISTS (SELECT FROM {schema}.delayed WHERE due_at <= ts), false;
  RETURN QUERY SELECT * FROM (
    SELECT m.listener, '',
      p_previous IS NULL OR r.forget IS NOT NULL OR EXISTS (SELECT FROM {schema}.arrivals(m.listener, m.shards, p_previous)) AS fresh,
      EXISTS (SELECT FROM {schema}.due(m.listener, m.shards, ts) OFFSET 0) AS due, p_previous IS NULL OR r.forget IS TRUE
    FROM {schema}.member m, LATERAL (SELECT bool_or(forget) AS forget FROM {schema}.rewinds(m.listener, p_previous)) r
    WHERE m.instance = p_me AND m.shards <> 0 OFFSET 0) news
  WHERE fresh OR due;
END $$;

-- Completes rows and returns how many, or -1 if the lease is lost. The shared lock keeps the
-- lease from being taken over until this transaction ends. So that a client which freezes before
-- its commit can't commit late or block the takeover, the server ends its session when the lease does.
CREATE FUNCTION {schema}.complete(p_me bigint, p_ids bigint[], p_completion text) RETURNS int LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE v_count int; v_left_ms numeric; v_setting text; ts timestamptz := {schema}.clock();
BEGIN
  IF NOT pg_try_advisory_xact_lock_shared(p_me) THEN RETURN -1; END IF;
  SELECT ceil(extract(epoch FROM until - clock_timestamp()) * 1000) INTO v_left_ms FROM {schema}.lease WHERE instance = p_me;
  IF (v_left_ms > 0) IS NOT TRUE THEN RETURN -1; END IF;
  v_setting := set_config('idle_in_transaction_session_timeout', v_left_ms::text, true);
  -- "IS NOT TRUE" hides the test for completion from the planner, which then uses the primary key.
  IF p_completion = 'archive' THEN
    WITH done AS (
      DELETE FROM {schema}.publication WHERE id = ANY (p_ids) AND (completed_at IS NOT NULL) IS NOT TRUE
      RETURNING id, published_at, ts, event_id, listener, version, attempts, event, key, payload, metadata)
    INSERT INTO {schema}.archive SELECT * FROM done;
  ELSIF p_completion = 'mark' THEN
    UPDATE {schema}.publication SET completed_at = ts, xid = NULL, hold = NULL, due_at = NULL, pinned_by = NULL
    WHERE id = ANY (p_ids) AND (completed_at IS NOT NULL) IS NOT TRUE;
  ELSE
    DELETE FROM {schema}.publication WHERE id = ANY (p_ids) AND (completed_at IS NOT NULL) IS NOT TRUE;
  END IF;
  GET DIAGNOSTICS v_count = ROW_COUNT;
  RETURN v_count;
END $$;

-- Stores a round of outcomes at once, and returns the ids that went dead, or NULL if the lease is
-- lost. Every value is absolute, so it is safe to repeat after a lost reply.
CREATE FUNCTION {schema}.settle(p_me bigint, p_done bigint[], p_completion text, p_setbacks json,
  p_pin bigint[], p_unpin bigint[], p_give_up_ms bigint) RETURNS bigint[] LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE v_dead bigint[] := '{}'; ts timestamptz := {schema}.clock();
BEGIN
  IF {schema}.complete(p_me, p_done, p_completion) < 0 THEN RETURN NULL; END IF;
  IF p_setbacks IS NOT NULL THEN
    WITH stored AS (
      UPDATE {schema}.publication p SET
        hold = coalesce(s.hold, p.hold), attempts = s.attempts, starts = 0, last_error = s.error, last_failed_at = ts,
        first_failed_at = coalesce(p.first_failed_at, CASE WHEN s.hold = 'error' THEN ts END),
        (state, due_at) = (
          SELECT CASE WHEN given_up THEN 'dead' ELSE coalesce(s.state, p.state) END,
            CASE WHEN s.hold IS NULL THEN p.due_at WHEN NOT given_up THEN ts + s.due_in_ms * interval '1ms' END
          FROM (SELECT (s.hold = 'error' AND p.first_failed_at + p_give_up_ms * interval '1ms' <= ts) IS TRUE) g(given_up))
      FROM json_to_recordset(p_setbacks) s(id bigint, hold text, state text, attempts int, due_in_ms bigint, error text)
      WHERE p.id = ANY (ARRAY[s.id]) AND (p.completed_at IS NOT NULL) IS NOT TRUE
      RETURNING p.id, p.state)
    SELECT coalesce(array_agg(id), '{}') INTO v_dead FROM stored WHERE state = 'dead';
  END IF;
  IF cardinality(p_pin) + cardinality(p_unpin) > 0 THEN
    UPDATE {schema}.publication SET pinned_by = NULL WHERE id = ANY (p_unpin) AND pinned_by = p_me;
    UPDATE {schema}.publication SET pinned_by = p_me, hold = coalesce(hold, 'handover'), due_at = CASE WHEN hold IS NULL THEN ts ELSE due_at END
    WHERE id = ANY (p_pin) AND (completed_at IS NOT NULL) IS NOT TRUE;
  END IF;
  RETURN v_dead;
END $$;

-- Counts a start before it happens, or clears the count of rows whose handler returned.
CREATE FUNCTION {schema}.count_start(p_ids bigint[], p_starting boolean) RETURNS void LANGUAGE sql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
  UPDATE {schema}.publication SET starts = CASE WHEN p_starting THEN starts + 1 ELSE 0 END WHERE id = ANY (p_ids)
$$;
