package eviction

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Signal names what a threshold watches, in the kubelet's spelling.
type Signal string

// The signals of a disk.
const (
	NodeBytes       Signal = "nodefs.available"
	NodeInodes      Signal = "nodefs.inodesFree"
	ImageBytes      Signal = "imagefs.available"
	ImageInodes     Signal = "imagefs.inodesFree"
	ContainerBytes  Signal = "containerfs.available"
	ContainerInodes Signal = "containerfs.inodesFree"
)

var diskSignals = []Signal{NodeBytes, NodeInodes, ImageBytes, ImageInodes, ContainerBytes, ContainerInodes}

// otherSignals are accepted and left out, so that a kubelet's whole flag can be pasted.
var otherSignals = []Signal{"memory.available", "allocatableMemory.available", "pid.available"}

// Thresholds holds, for each signal, the least that must stay free. A signal that is switched off,
// by 0% or 100%, is present with the zero Amount.
type Thresholds map[Signal]Amount

// ParseThresholds reads the syntax of the kubelet's --eviction-hard flag, such as
// "nodefs.available<10%,imagefs.inodesFree<50k". Spacing and letter case do not matter. The signals
// of memory and processes are left out. An empty string gives nil.
func ParseThresholds(s string) (Thresholds, error) {
	var thresholds Thresholds
	for statement := range strings.SplitSeq(s, ",") {
		statement = strings.TrimSpace(statement)
		if statement == "" {
			continue
		}
		if thresholds == nil {
			thresholds = Thresholds{}
		}
		name, value, found := strings.Cut(statement, "<")
		if !found || strings.HasPrefix(value, "=") {
			return nil, fmt.Errorf(`threshold %q must be a signal, "<" and an amount, as in nodefs.available<10%%`, statement)
		}
		if err := thresholds.add(name, value); err != nil {
			return nil, fmt.Errorf("threshold %q: %w", statement, err)
		}
	}
	return thresholds, nil
}

// ThresholdsFromMap reads a map such as evictionHard in the kubelet's config file. Beside an error
// it returns the entries that it could read.
func ThresholdsFromMap(settings map[string]string) (Thresholds, error) {
	thresholds := Thresholds{}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := thresholds.add(name, settings[name]); err != nil {
			problems = append(problems, fmt.Errorf("threshold %q: %w", name, err))
		}
	}
	return thresholds, errors.Join(problems...)
}

func (t Thresholds) add(name, value string) error {
	name = strings.TrimSpace(name)
	matches := func(s Signal) bool { return strings.EqualFold(string(s), name) }
	i := slices.IndexFunc(diskSignals, matches)
	if i < 0 {
		if slices.ContainsFunc(otherSignals, matches) {
			return nil
		}
		return fmt.Errorf("unknown signal %q; use nodefs, imagefs or containerfs with .available or .inodesFree", name)
	}
	if _, twice := t[diskSignals[i]]; twice {
		return fmt.Errorf("%s is given twice", diskSignals[i])
	}
	amount, err := ParseAmount(value)
	if err != nil {
		return err
	}
	// No disk is ever wholly free. The kubelet reads 100% as switching the signal off, like 0%.
	if amount.Percent == 100 {
		amount = Amount{}
	}
	t[diskSignals[i]] = amount
	return nil
}

// String returns the thresholds in a form that ParseThresholds reads.
func (t Thresholds) String() string {
	var statements []string
	for _, signal := range diskSignals {
		if amount, set := t[signal]; set {
			statements = append(statements, string(signal)+"<"+amount.String())
		}
	}
	return strings.Join(statements, ",")
}
