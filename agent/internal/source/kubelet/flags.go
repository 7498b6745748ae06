package kubelet

import (
	"os"
	"strings"
)

// flags holds each value given to each flag, in order.
type flags map[string][]string

// parseFlags reads "--name=value" and "--name value". Like the kubelet, it takes "_" for "-".
func parseFlags(args []string) flags {
	f := flags{}
	for i, arg := range args {
		arg, isFlag := strings.CutPrefix(arg, "--")
		if !isFlag {
			continue
		}
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		name = strings.ReplaceAll(name, "_", "-")
		f[name] = append(f[name], value)
	}
	return f
}

// parseFlagsFile reads MicroK8s's file of flags: one a line, with comments, optional quotes and
// variables such as ${SNAP_COMMON}.
func parseFlagsFile(content string, environment []string) flags {
	variables := map[string]string{}
	for _, pair := range environment {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	var args []string
	for line := range strings.Lines(content) {
		line = os.Expand(strings.TrimSpace(line), func(name string) string { return variables[name] })
		if cut := strings.IndexAny(line, "= "); cut > 0 {
			line = line[:cut] + "=" + strings.Trim(line[cut+1:], `"' `)
		}
		args = append(args, line)
	}
	return parseFlags(args)
}

func (f flags) last(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// pairs reads a flag that holds a map, such as --eviction-hard=nodefs.available<10%,imagefs.available<15% with the
// separator "<". Repeats of the flag add up. It also reports whether the flag was given at all.
func (f flags) pairs(name, separator string) (map[string]string, bool) {
	values, set := f[name]
	pairs := map[string]string{}
	for pair := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if key, value, ok := strings.Cut(pair, separator); ok {
			pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return pairs, set
}
