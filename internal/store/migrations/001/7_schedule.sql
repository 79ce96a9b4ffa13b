-- How far each schedule has got. This row alone decides what is published, under its lock. An alarm
-- is a delayed event that says "look now", so losing or repeating one loses or repeats no tick.
CREATE TABLE {schema}.schedule (
  name    text PRIMARY KEY,
  spec    text NOT NULL,        -- the timetable that has been in force since through
  through timestamptz NOT NULL, -- every tick up to this moment has been dealt with
  alarm   uuid                  -- the event id of the alarm for the next tick
);
