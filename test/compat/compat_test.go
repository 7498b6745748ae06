// Package compat holds the tree to what earlier releases promised: what follows one's user docs
// keeps working, and what one stored still opens.
//
// Each release has a folder in testdata, which `make record-release` writes and nobody edits. Most
// of its files are lists of promises, one a line, in the form "subject: fact". A test makes the same
// list from today's tree, and every released line must be in it. So an addition passes, and a
// removal or a change fails.
package compat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// forEachRelease runs check as a subtest for the folder of each release.
func forEachRelease(t *testing.T, check func(t *testing.T, dir string)) {
	t.Helper()
	for _, dir := range glob(t, "testdata/*") {
		t.Run(filepath.Base(dir), func(t *testing.T) { check(t, dir) })
	}
}

// record writes a file of the release that `make record-release` is recording, if it is.
func record(t *testing.T, name, content string) {
	t.Helper()
	if dir := os.Getenv("RECORD_RELEASE"); dir != "" {
		write(t, filepath.Join(dir, name), content)
	}
}

// upgradeSteps has the end of each promise that is broken on purpose, and the words by which the changelog tells users what to do.
var upgradeSteps = map[string]string{"--eviction-horizon: default 5m0s": "**Review `--eviction-horizon`**", "observer.enabled: default false": "**Set `observer.enabled=false`**"}

func hasUpgradeStep(t *testing.T, promise string) bool {
	for end, step := range upgradeSteps {
		if strings.HasSuffix(promise, end) {
			return strings.Contains(read(t, "../../CHANGELOG.md"), step)
		}
	}
	return false
}

// keepPromises fails for each line in a release's file that today lacks.
func keepPromises(t *testing.T, file string, today []string) {
	t.Helper()
	today = slices.Compact(slices.Sorted(slices.Values(today)))
	record(t, file, strings.Join(today, "\n")+"\n")
	forEachRelease(t, func(t *testing.T, dir string) {
		for promise := range strings.SplitSeq(strings.TrimSpace(read(t, filepath.Join(dir, file))), "\n") {
			if !slices.Contains(today, promise) && !hasUpgradeStep(t, promise) {
				t.Errorf("broken promise: %s (today: %s)", promise, factsAbout(promise, today))
			}
		}
	})
}

// factsAbout returns what lines say about the subject of a promise.
func factsAbout(promise string, lines []string) string {
	subject, _, _ := strings.Cut(promise, ": ")
	var facts []string
	for _, line := range lines {
		if fact, found := strings.CutPrefix(line, subject+": "); found {
			facts = append(facts, fact)
		}
	}
	if len(facts) == 0 {
		return "gone"
	}
	return strings.Join(facts, "; ")
}

// glob fails unless something matches, so that no loop over fixtures passes on nothing.
func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
