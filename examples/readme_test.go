package examples

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// unindented returns a file's lines without the space around them.
func unindented(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`[ \t\r]*\n[ \t]*`).ReplaceAllString(string(data), "\n")
}

func TestReadmeCodeComesFromThePrograms(t *testing.T) {
	paths, _ := filepath.Glob("*/*.go") // the pattern is valid
	var programs []string
	for _, path := range paths {
		programs = append(programs, unindented(t, path))
	}
	blocks := regexp.MustCompile("(?s)```go(\n.*?)```").FindAllStringSubmatch(unindented(t, "../README.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("README.md has no Go code")
	}
	for _, block := range blocks {
		if !slices.ContainsFunc(programs, func(program string) bool { return strings.Contains(program, block[1]) }) {
			t.Errorf("no program in examples has these lines of README.md:%s", block[1])
		}
	}
}
