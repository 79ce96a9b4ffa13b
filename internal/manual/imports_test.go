package manual

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/modulith/modulith" // so that a change to the core voids the cached result
)

// linked returns, one a line, the import paths that a program links if it imports these folders.
func linked(t *testing.T, folders ...string) string {
	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, folders...)...)
	list.Dir, list.Stderr = "../..", &stderr
	paths, err := list.Output()
	require.NoError(t, err, stderr.String())
	return string(paths)
}

func TestAProgramThatOnlyPublishesAndListensLinksNoOptionalPart(t *testing.T) {
	core := linked(t, ".", "./modules", "./listener")
	everything := linked(t, "./cmd/...")
	for part, pattern := range map[string]string{
		"a Kafka client":  `sarama|franz-go|watermill-kafka`,
		"a web page":      `html/template|modulith/console`,
		"the Go analyser": `golang.org/x/tools`,
		"a test server":   `embedded-postgres|modulith/internal/servers`,
	} {
		paths := regexp.MustCompile(`.*(` + pattern + `).*`)
		assert.Empty(t, paths.FindAllString(core, -1), "the core links %s", part)
		assert.True(t, paths.MatchString(everything), "%q no longer finds %s, even in the commands", pattern, part)
	}
}
