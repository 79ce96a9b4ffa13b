package registry

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/modulith/modulith/internal/search"
)

// position is a place in a list that is ordered by two columns. As text it is safe in a URL.
type position struct {
	number int64
	bytes  string
}

func (p position) String() string {
	return strconv.FormatInt(p.number, 10) + "." + hex.EncodeToString([]byte(p.bytes))
}

// parse reads the place that a page begins after. It leaves p alone for the first page.
func (p *position) parse(page Page) error {
	if page.After == "" {
		return nil
	}
	first, second, both := strings.Cut(page.After, ".")
	number, numberErr := strconv.ParseInt(first, 10, 64)
	bytes, bytesErr := hex.DecodeString(second)
	if !both || numberErr != nil || bytesErr != nil {
		return search.Page(page).BadCursor()
	}
	p.number, p.bytes = number, string(bytes)
	return nil
}
