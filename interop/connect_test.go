//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/internal/servers/postgres"
)

// A worker is Kafka Connect with Debezium's plug-in, and the database that its connectors read.
type worker struct {
	address  string
	database *url.URL
}

const workerSettings = `
bootstrap.servers=%s
listeners=http://%s
plugin.path=%s
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
offset.storage.file.filename=%s/offsets
offset.flush.interval.ms=500
`

func startConnect(t *testing.T, c *cluster, server *postgres.Server) *worker {
	w := &worker{address: freeAddress(t), database: must(url.Parse(server.URL))(t)}
	settings := file(t, workerSettings, c.address, w.address, jars(t, "debezium"), t.TempDir())
	serve(t, w.address, c.java("org.apache.kafka.connect.cli.ConnectStandalone", settings)...)
	await(t, "Kafka Connect answers", func() bool {
		status, _ := w.call(t, http.MethodGet, "/health", nil)
		return status == http.StatusOK
	})
	return w
}

func (w *worker) call(t *testing.T, method, path string, body any) (status int, answer string) {
	request := must(http.NewRequestWithContext(t.Context(), method, "http://"+w.address+path, bytes.NewReader(must(json.Marshal(body))(t))))(t)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body))(t))
}

// connect starts a connector with the shipped settings and a login, and returns its name.
func (w *worker) connect(t *testing.T, schema string, login *url.Userinfo) string {
	settings := must(debezium.Connector(schema, debezium.Config{}))(t)
	password, _ := login.Password()
	maps.Copy(settings, map[string]string{
		"database.hostname": w.database.Hostname(), "database.port": w.database.Port(), "database.dbname": "postgres",
		"database.user": login.Username(), "database.password": password,
	})
	w.put(t, settings["name"], "config", settings)
	return settings["name"]
}

func (w *worker) put(t *testing.T, connector, resource string, body any) {
	t.Helper()
	status, answer := w.call(t, http.MethodPut, "/connectors/"+connector+"/"+resource, body)
	require.Less(t, status, http.StatusMultipleChoices, answer)
}
