CREATE FUNCTION {schema}.enter(p_me bigint, p_lease_ms bigint, p_listeners int[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE v_until timestamptz := clock_timestamp() + p_lease_ms * interval '1ms';
BEGIN
  INSERT INTO {schema}.instance VALUES (p_me, v_until);
  INSERT INTO {schema}.lease VALUES (p_me, v_until);
  INSERT INTO {schema}.member (instance, listener) SELECT p_me, unnest(p_listeners);
  PERFORM pg_notify('{name}', 'beat');
END $$;

-- Frees an instance's shards. Every settle holds the shared half of this lock until it commits,
-- so once the instance is gone, no outcome of its own can still appear.
CREATE FUNCTION {schema}.leave(p_instance bigint, p_crashed boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF NOT pg_try_advisory_xact_lock(p_instance) THEN RETURN false; END IF;
  PERFORM pg_advisory_xact_lock(hashtext('{schema}'), 2);
  DELETE FROM {schema}.lease WHERE instance = p_instance;
  DELETE FROM {schema}.instance WHERE id = p_instance;
  WITH gone AS (DELETE FROM {schema}.member WHERE instance = p_instance RETURNING listener, shards)
  UPDATE {schema}.listener l
  SET last_run_at = clock_timestamp(), crashed_shards = crashed_shards | CASE WHEN p_crashed THEN gone.shards ELSE 0 END
  FROM gone WHERE l.id = gone.listener;
  PERFORM pg_notify('{name}', 'beat');
  -- Its handlers' transactions can't commit any more. If their client is frozen or cut off, their
  -- locks would stay in the way of the next owner's handlers.
  BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = ~p_instance;
  EXCEPTION WHEN insufficient_privilege THEN -- another role's sessions end at their handler's timeout
  END;
  RETURN true;
END $$;

-- How the shards of an instance's listeners are spread.
CREATE FUNCTION {schema}.shares(p_me bigint)
RETURNS TABLE (listener int, mine bigint, free bigint, fair int, most int) LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT m.listener, bit_or(m.shards) FILTER (WHERE m.instance = p_me), ~bit_or(m.shards),
    ceil(64.0 / greatest(1, count(*) FILTER (WHERE m.staying)))::int, max(bit_count(m.shards::bit(64)))::int
  FROM {schema}.member m GROUP BY m.listener HAVING bool_or(m.instance = p_me);
END;

-- Renews a live lease, gives up the shards that are not in p_keep, and takes free ones up to a
-- fair share. It returns no row if the lease is lost. p_beat rises with each call, so that a call
-- which was held up in the network can't undo a later one.
CREATE FUNCTION {schema}.beat(p_me bigint, p_beat bigint, p_lease_ms bigint, p_staying boolean,
  p_listeners int[], p_keep bigint[], p_completed bigint[], p_failed bigint[])
RETURNS TABLE (o_listener int, o_shards bigint, o_fair int, o_crashed boolean, o_uneven boolean)
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
  ts timestamptz := clock_timestamp(); v_until timestamptz := ts + p_lease_ms * interval '1ms';
  s record; v_take bigint; v_crashed int[] := '{}';
BEGIN
  UPDATE {schema}.lease SET until = v_until, beat = p_beat WHERE instance = p_me AND until > ts AND beat < p_beat;
  IF NOT FOUND THEN RETURN; END IF;
  UPDATE {schema}.instance SET until = v_until WHERE id = p_me;

  UPDATE {schema}.member m SET shards = m.shards & k.keep, staying = p_staying
  FROM unnest(p_listeners, p_keep) k(listener, keep)
  WHERE m.instance = p_me AND m.listener = k.listener AND (m.shards & ~k.keep <> 0 OR m.staying <> p_staying);
  IF FOUND THEN PERFORM pg_notify('{name}', 'beat'); END IF;

  INSERT INTO {schema}.throughput AS t
  SELECT date_bin('1 minute', ts, 'epoch'), p_me, k.* FROM unnest(p_listeners, p_completed, p_failed) k(listener, completed, failed)
  WHERE k.completed + k.failed > 0
  ON CONFLICT (minute, instance, listener) DO UPDATE SET completed = t.completed + excluded.completed, failed = t.failed + excluded.failed;

  -- One instance at a time takes shards. The others don't wait for it: renewal must not queue.
  IF p_staying AND pg_try_advisory_xact_lock(hashtext('{schema}'), 2) THEN
    FOR s IN SELECT id FROM {schema}.instance WHERE until <= ts LOOP
      -- A renewal in flight has locked its lease row. Leave that instance alone.
      PERFORM FROM {schema}.lease WHERE instance = s.id AND until <= ts FOR UPDATE SKIP LOCKED;
      IF FOUND OR NOT EXISTS (SELECT FROM {schema}.lease WHERE instance = s.id) THEN
        PERFORM {schema}.leave(s.id, true);
      END IF;
    END LOOP;
    FOR s IN SELECT *, fair - bit_count(mine::bit(64)) AS wanted FROM {schema}.shares(p_me)
             WHERE free <> 0 AND fair > bit_count(mine::bit(64)) LOOP
      SELECT bit_or(b) INTO v_take FROM (
        SELECT 1::bigint << i FROM generate_series(0, 63) i WHERE s.free & (1::bigint << i) <> 0 LIMIT s.wanted) x(b);
      v_crashed := v_crashed || ARRAY(SELECT id FROM {schema}.listener WHERE id = s.listener AND crashed_shards & v_take <> 0);
      -- Where the default isolation is stricter than READ COMMITTED, this write is also what
      -- makes the second of two takers fail.
      UPDATE {schema}.listener SET last_run_at = ts, crashed_shards = crashed_shards & ~v_take WHERE id = s.listener;
      UPDATE {schema}.member SET shards = shards | v_take WHERE instance = p_me AND listener = s.listener;
    END LOOP;
  END IF;
  RETURN QUERY SELECT listener, mine, fair, listener = ANY (v_crashed), free <> 0 OR most > fair FROM {schema}.shares(p_me);
END $$;
