package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// hiddenCommands are in no help text, so a new one must be added here.
var hiddenCommands = []string{"probe-helper"}

func TestCommandsAndFlags(t *testing.T) {
	today := slices.Concat(describeCommand(t, nil), describeCommand(t, []string{pluginProgram}))
	for _, name := range hiddenCommands {
		today = append(today, describeCommand(t, []string{name})...)
	}
	keepPromises(t, "commands.txt", today)
}

var (
	commandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  +.*?(?: \(default (.*)\))?$`)
	// Any other word after a flag's name is a placeholder for a string, and may change.
	flagTypes = []string{"amount", "duration", "float", "int", "regexp", "strings", "thresholds"}
)

// describeCommand reads the help of a command, and of those beneath it.
func describeCommand(t *testing.T, words []string) []string {
	help := run(t, slices.Concat(words, []string{"--help"})...)
	if help.code != 0 {
		return nil
	}
	name := strings.Join(slices.Concat([]string{"plimsoll"}, words), " ")
	name = strings.Replace(name, "plimsoll "+pluginProgram, pluginProgram, 1)
	lines := []string{name + ": is a command"}
	for _, match := range flagLine.FindAllStringSubmatch(help.stdout, -1) {
		shorthand, subject, kind, standard := match[1], name+" "+match[2]+": ", match[3], match[4]
		switch {
		case kind == "":
			kind = "bool"
		case !strings.Contains(kind, "|") && !slices.Contains(flagTypes, kind):
			kind = "string"
		}
		for choice := range strings.SplitSeq(kind, "|") {
			lines = append(lines, subject+"takes "+choice)
		}
		if standard == "" {
			standard = "is zero"
		}
		lines = append(lines, subject+"default "+standard)
		if shorthand != "" {
			lines = append(lines, subject+"shorthand "+shorthand)
		}
	}
	if list := commandList.FindStringSubmatch(help.stdout); list != nil {
		for line := range strings.SplitSeq(list[1], "\n") {
			lines = append(lines, describeCommand(t, slices.Concat(words, strings.Fields(line)[:1]))...)
		}
	}
	return lines
}
