package dispatch

import (
	"errors"
	"fmt"
	"slices"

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

// finishApart finishes each row of a batch as if it had run alone. The successes
// come first, or they would end an outage that a failure began.
func (w *worker) finishApart(each RowErrors) {
	failed := func(row *lanes.Row) bool { return each[row.ID] != nil }
	if succeeded := slices.DeleteFunc(slices.Clone(w.rows), failed); len(succeeded) > 0 {
		w.succeed(succeeded)
	}
	for _, row := range w.rows {
		if failed(row) {
			w.fail([]*lanes.Row{row}, each[row.ID])
		}
	}
}
