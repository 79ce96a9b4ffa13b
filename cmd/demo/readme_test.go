package main

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/cmd/demo/shop"
	"github.com/modulith/modulith/document"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/kafka"
)

func TestTheReadmeShowsTheShopsDiagram(t *testing.T) {
	const readme, begin, end = "../../README.md", "<!-- diagram -->\n", "<!-- /diagram -->"
	neverDialled := kafka.Publisher(kafka.Config{Brokers: []string{"localhost:9092"}})
	bus := modulith.New(nil, modulith.Config{Externalize: externalize.To(neverDialled)})
	shop.New(nil, bus, shop.Config{})
	diagram, err := document.Diagram(bus)
	require.NoError(t, err)
	want := "```mermaid\n" + diagram + "```\n"

	text, err := os.ReadFile(readme)
	require.NoError(t, err)
	before, rest, _ := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), begin)
	has, after, found := strings.Cut(rest, end)
	require.True(t, found, "README.md lacks the lines %q and %q", begin, end)

	if update, _ := strconv.ParseBool(os.Getenv("UPDATE_DOCS")); update {
		require.NoError(t, os.WriteFile(readme, []byte(before+begin+want+end+after), 0o666))
		return
	}
	require.Equal(t, want, has, "the diagram is out of date; run this test with UPDATE_DOCS=1")
}
