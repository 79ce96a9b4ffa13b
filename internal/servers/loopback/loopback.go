// Package loopback finds ports for servers that restart.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Host is the only address that the temporary servers listen on.
const Host = "127.0.0.1"

// FreePort returns a port that nothing listens on. It lies below the range
// that the system hands out by itself, so no outgoing connection takes it
// while its server is down.
func FreePort() (int, error) {
	const first, count, tries = 20000, 12000, 100
	var err error
	for range tries {
		port := first + rand.IntN(count)
		var l net.Listener
		if l, err = net.Listen("tcp", net.JoinHostPort(Host, strconv.Itoa(port))); err == nil {
			return port, l.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}
