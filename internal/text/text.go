// Package text makes strings that come from pods, paths and processes safe to show, and formats
// numbers for people.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Clean returns s as printable UTF-8. Control characters, invalid bytes and backslashes become Go
// escapes, so that two different strings never look the same.
func Clean(s string) string { return escape(s, true) }

// Line is Clean for a sentence whose parts may be clean already: it leaves backslashes alone.
func Line(s string) string { return escape(s, false) }

// Unclean undoes Clean. It returns s itself if that is no result of Clean.
func Unclean(s string) string {
	if raw, err := strconv.Unquote(`"` + strings.ReplaceAll(s, `"`, `\"`) + `"`); err == nil && Clean(raw) == s {
		return raw
	}
	return s
}

// escape replaces each character that is not printable with its Go escape, and backslashes too if asked.
func escape(s string, backslashes bool) string {
	plain := func(r rune) bool {
		isEscapedBackslash := backslashes && r == '\\'
		return r != utf8.RuneError && strconv.IsPrint(r) && !isEscapedBackslash
	}
	if !strings.ContainsFunc(s, func(r rune) bool { return !plain(r) }) {
		return s
	}
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if plain(r) {
			out.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// Truncate cuts s to at most limit bytes, between two characters, and ends what it cut with "...".
func Truncate(s string, limit int) string {
	const mark = "..."
	if len(s) <= limit {
		return s
	}
	cut := max(limit-len(mark), 0)
	for cut > 0 && !utf8.RuneStart(s[cut]) {
		cut--
	}
	return s[:cut] + mark[:min(len(mark), limit)]
}

// CutMiddle is Truncate for an error, whose cause comes last. It keeps both ends.
func CutMiddle(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := strings.ToValidUTF8(s[len(s)-limit/2:], "")
	return Truncate(s, limit-len(end)) + end
}

// Join is strings.Join for a named string type.
func Join[T ~string](names []T, separator string) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = string(name)
	}
	return strings.Join(words, separator)
}

// Some lists the first few names, and counts the rest.
func Some(names []string, limit int) string {
	list := strings.Join(names[:min(len(names), limit)], ", ")
	if more := len(names) - limit; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return list
}
