package text

import (
	"fmt"
	"strings"
)

// ShellWord returns s as one printable word of a shell command: a/b as it is, "a b" as 'a b', and a string with a
// newline as $'a\012b'.
func ShellWord(s string) string {
	// A shell gives none of these a meaning inside a word. Others need '...', or $'...' if not printable.
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:=@%+,"
	if s != "" && strings.Trim(s, bare) == "" {
		return s
	}
	if Line(s) == s {
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	var out strings.Builder
	out.WriteString("$'")
	for _, b := range []byte(s) {
		if strings.IndexByte(bare, b) >= 0 {
			out.WriteByte(b)
		} else {
			fmt.Fprintf(&out, `\%03o`, b)
		}
	}
	return out.String() + "'"
}

// Shell returns one command for a person to paste, with each word quoted.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

// FromDesk returns the kubectl plugin's command line that runs one of the agent's commands on a node, for a person at a
// workstation. name is the command's argument, and may be empty. The plugin's commands take the node in different
// places:
//
//	kubectl plimsoll du node/n1
//	kubectl plimsoll status n1
//	kubectl plimsoll explain n1 NAME
//	kubectl plimsoll why NAME --node n1
func FromDesk(command, name, node string) string {
	switch {
	case name == "" && command == "du":
		return Shell("kubectl", "plimsoll", command, "node/"+node)
	case name == "":
		return Shell("kubectl", "plimsoll", command, node)
	case command == "explain" || command == "history":
		return Shell("kubectl", "plimsoll", command, node, name)
	}
	return Shell("kubectl", "plimsoll", command, name, "--node", node)
}
