package dispatch

import (
	"errors"
	"fmt"

	"github.com/modulith/modulith/internal/lanes"
)

// RowErrors is the error of a grouped batch whose rows fared differently. It has
// the error of each row that failed, by its id. Every other row has succeeded.
type RowErrors map[int64]error

func (e RowErrors) Error() string { return fmt.Sprintf("%d publications failed", len(e)) }

// ErrorOf returns what a batch's error means for one of its rows.
func ErrorOf(err error, id int64) error {
	if each, ok := errors.AsType[RowErrors](err); ok {
		return each[id]
	}
	return err
}

// failApart finishes each row of a batch as if it had run alone, and reports whether err
// allows that. The successes come first, or they would end an outage that a failure began.
func (w *worker) failApart(err error) bool {
	each, ok := errors.AsType[RowErrors](err)
	if !ok || w.Group == nil {
		return false
	}
	all := w.rows
	var succeeded, failed []*lanes.Row
	for _, row := range all {
		if each[row.ID] == nil {
			succeeded = append(succeeded, row)
		} else {
			failed = append(failed, row)
		}
	}
	if w.rows = succeeded; len(succeeded) > 0 {
		w.succeed()
	}
	for i, row := range failed {
		w.rows = failed[i : i+1]
		w.fail(each[row.ID])
	}
	w.rows = all
	return true
}
