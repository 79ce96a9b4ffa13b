package lanes

// A Grouping tells which keys may share a batch: those of one group. A key
// whose group is not known goes alone. It must not block.
type Grouping func(key string) (group int, known bool)

// membership is a lane's group, kept from one Take to the next while the lane waits.
type membership struct {
	group int
	known bool
}

// GroupBy makes each batch hold the keys of one group, and one row of each key, so that
// its rows can run at once and fail apart. With nil, a batch is any rows in their order.
func (s *Set) GroupBy(grouping Grouping) *Set {
	s.grouping = grouping
	return s
}

// takeGroup takes the first ready lane's row, and those of the later lanes in its group.
func (s *Set) takeGroup(rows []*Row, from *class) []*Row {
	first := from.next()
	if first == nil {
		return rows
	}
	from.pop()
	own, limit := s.membership(first), first.rows[0].Limit
	rows = from.start(rows, first)
	if !own.known || from == &s.held {
		return rows
	}
	waiting := from.ready[:0]
	for _, l := range from.ready {
		if len(rows) < limit && len(l.rows) > 0 && s.membership(l) == own && len(rows) < l.rows[0].Limit {
			rows, limit = from.start(rows, l), min(limit, l.rows[0].Limit)
		} else {
			waiting = append(waiting, l)
		}
	}
	clear(from.ready[len(waiting):])
	from.ready = waiting
	return rows
}

func (s *Set) membership(l *lane) membership {
	if !l.member.known {
		l.member.group, l.member.known = s.grouping(l.rows[0].Key)
	}
	return l.member
}

// start appends the first row of a lane that has left the ready queue, and marks it running.
func (c *class) start(rows []*Row, l *lane) []*Row {
	l.ready, l.running, l.member = false, 1, membership{}
	c.running++
	return append(rows, l.rows[0])
}
