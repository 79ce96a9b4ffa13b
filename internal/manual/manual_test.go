package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	snippet = regexp.MustCompile("(?s)(?:<!-- from: (\\S+) -->\\s*)?```go\n(.*?)```")
	fenced  = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	link    = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	noise   = regexp.MustCompile(`[^\w -]`)
)

var root = os.DirFS("../..")

func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "*/*.md"} {
		names, err := fs.Glob(root, pattern)
		require.NoError(t, err)
		for _, name := range names {
			texts[name] = read(t, name)
		}
	}
	require.Contains(t, texts, "README.md")
	return texts
}

func read(t *testing.T, name string) string {
	text, err := fs.ReadFile(root, name)
	require.NoError(t, err)
	return string(text)
}

func words(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoSnippetIsCopiedFromCodeThatHasATest(t *testing.T) {
	for page, text := range pages(t) {
		for _, match := range snippet.FindAllStringSubmatch(text, -1) {
			source, code := match[1], match[2]
			if !assert.NotEmpty(t, source, "%s: put <!-- from: FILE --> before\n%s", page, code) {
				continue
			}
			assert.True(t, strings.Contains(words(read(t, source)), words(code)), "%s: %s no longer has\n%s", page, source, code)
			tests, _ := fs.Glob(root, path.Join(path.Dir(source), "*_test.go"))
			assert.NotEmpty(t, tests, "%s: nothing runs %s", page, source)
		}
	}
}

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	for page, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			target := page
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(root, target); !assert.NoError(t, err, page) || match[2] == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(read(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(noise.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, match[2], page)
		}
	}
}
