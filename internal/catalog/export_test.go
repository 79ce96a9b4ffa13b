package catalog

// ReadsWithV2 reports whether json/v2 gives the result for this payload.
func (e *Event) ReadsWithV2(payload []byte) bool {
	if !e.current.exact.suitsV2(payload) {
		return false
	}
	_, err := e.current.exact.readV2(payload)
	return err == nil
}
