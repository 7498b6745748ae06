package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// This file has the flag types that check their values, and the "did you mean" for a mistyped flag or value.

// fold gives the same result for names that differ only in letter case, spacing or dashes.
func fold(s string) string {
	return strings.ToLower(strings.NewReplacer(" ", "", "\t", "", "-", "", "_", "").Replace(s))
}

// nearest returns the name that word is most likely a typo of, or "" if none is close.
func nearest[T ~string](word string, names []T) T {
	var best T
	// A typo may be wrong in two letters, or in a third of a long word: four letters of a word of twelve. A word of
	// four letters or more that begins a name, such as "time" for "timeout", counts as two letters wrong.
	const typoEdits, shortestPrefix = 2, 4
	// A name must be nearer than this: at first one more than a typo may be, and then the best distance so far.
	distanceToBeat := max(typoEdits, len(word)/3) + 1
	for _, name := range names {
		distance := levenshtein.ComputeDistance(fold(word), fold(string(name)))
		if len(word) >= shortestPrefix && strings.HasPrefix(fold(string(name)), fold(word)) {
			distance = min(distance, typoEdits)
		}
		if distance < distanceToBeat {
			best, distanceToBeat = name, distance
		}
	}
	return best
}

// Pick returns the name that word spells, or an error that says what would be valid.
func Pick[T ~string](word string, names []T) (T, error) {
	for _, name := range names {
		if fold(word) == fold(string(name)) {
			return name, nil
		}
	}
	if near := nearest(word, names); near != "" {
		return "", fmt.Errorf("did you mean %q?", near)
	}
	return "", fmt.Errorf("use one of %s", text.Join(names, ", "))
}

// suggestFlag adds the nearest valid flag to the error about an unknown one.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	// pflag reads a long flag with one dash, such as -timeout=5s, as a run of short ones, and reports it as such.
	word, _, _ := strings.Cut(unknown.GetSpecifiedShortnames(), "=")
	if word == "" {
		word = unknown.GetSpecifiedName()
	}
	if near := nearest(word, names); near != "" && len(word) > 1 {
		return fmt.Errorf("%w; did you mean --%s?", err, near)
	}
	return err
}

// parsedFlag is a flag whose value a parse function makes. Help shows kind as its type.
type parsedFlag[T any] struct {
	kind  string
	value *T
	parse func(string) (T, error)
}

func (f parsedFlag[T]) Type() string   { return f.kind }
func (f parsedFlag[T]) String() string { return fmt.Sprint(*f.value) }

func (f parsedFlag[T]) Set(s string) (err error) {
	*f.value, err = f.parse(s)
	return err
}

// NewParsed returns a flag whose value parse makes.
func NewParsed[T any](kind string, value *T, parse func(string) (T, error)) pflag.Value {
	return parsedFlag[T]{kind, value, parse}
}

// NewChoice returns a flag that takes one of a few names.
func NewChoice[T ~string](value *T, names ...T) pflag.Value {
	return parsedFlag[T]{text.Join(names, "|"), value, func(word string) (T, error) { return Pick(word, names) }}
}

// NewPattern returns a flag that takes a regular expression. An empty value sets nil, which excludes
// nothing, where an empty expression would match everything.
func NewPattern(value **regexp.Regexp) pflag.Value {
	return parsedFlag[*regexp.Regexp]{"regexp", value, func(pattern string) (*regexp.Regexp, error) {
		if pattern == "" {
			return nil, nil
		}
		return regexp.Compile(pattern)
	}}
}

// completeChoices lets the shell complete the value of every choice flag, whose type lists the names.
func completeChoices(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if names := strings.Split(f.Value.Type(), "|"); len(names) > 1 {
				_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
			}
		})
	}
}
