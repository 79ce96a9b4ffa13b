package loopback

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPortStaysReservedWhileItsServerIsDown(t *testing.T) {
	port, err := Reserve()
	require.NoError(t, err)
	defer port.Release()
	server, err := net.Listen("tcp", port.Address())
	require.NoError(t, err)
	require.NoError(t, server.Close())

	_, err = reserve(port.Number)
	require.Error(t, err)
}
