package store

import (
	"encoding/binary"
	"time"
)

// records is what remains to be read of records in PostgreSQL's binary form, as
// record_send writes them: the number of fields, then each one's type, length and value.
type records []byte

// next begins a record, and reports whether there is one.
func (r *records) next() bool {
	if len(*r) == 0 {
		return false
	}
	*r = (*r)[4:]
	return true
}

// field returns the next field's bytes, or nil for NULL.
func (r *records) field() []byte {
	length := int32(binary.BigEndian.Uint32((*r)[4:]))
	if *r = (*r)[8:]; length < 0 {
		return nil
	}
	value := (*r)[:length]
	*r = (*r)[length:]
	return value
}

// integer returns the next field, a smallint, int or bigint that is not NULL.
func (r *records) integer() int64 {
	value := r.field()
	n := int64(int8(value[0]))
	for _, b := range value[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

// time returns the next field, a timestamptz that is not NULL.
func (r *records) time() time.Time {
	const year2000 = 946_684_800 * 1e6 // PostgreSQL's epoch, in microseconds since 1970
	return time.UnixMicro(r.integer() + year2000)
}
