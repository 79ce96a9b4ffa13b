// Package loopback reserves ports for servers that restart.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Host is the only address that the temporary servers listen on.
const Host = "127.0.0.1"

// Port is a TCP port that [Reserve] gives to nobody else, in any process, until it is released.
type Port struct {
	Number int
	claim  net.PacketConn // the UDP port of the same number, which the system gives out only once
}

// Reserve returns a port that nothing listens on. It lies below the range
// that the system hands out by itself, so no outgoing connection takes it
// while its server is down.
func Reserve() (port Port, err error) {
	const first, count, tries = 20000, 12000, 100
	for range tries {
		if port, err = reserve(first + rand.IntN(count)); err == nil {
			return port, nil
		}
	}
	return Port{}, fmt.Errorf("find a free port: %w", err)
}

func reserve(number int) (p Port, err error) {
	p.Number = number
	if p.claim, err = net.ListenPacket("udp", p.Address()); err != nil {
		return Port{}, err
	}
	l, err := net.Listen("tcp", p.Address())
	if err != nil {
		p.Release()
		return Port{}, err
	}
	return p, l.Close()
}

// Address returns the host and the port.
func (p Port) Address() string { return net.JoinHostPort(Host, strconv.Itoa(p.Number)) }

// Release ends the reservation, if there still is one.
func (p Port) Release() {
	if p.claim != nil {
		_ = p.claim.Close() // fails only the second time
	}
}
