package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/cmd/internal/render"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

// incidentID matches the ways to name an incident: "last", "DiskPressure" for the latest of that kind, or an ID such as
// 20260102-150405 or 20260102-150405-2.
var incidentID = regexp.MustCompile(`^((?i)last|DiskPressure|\d{8}-\d{6}(-\d+)?)$`)

// IsIncidentID reports whether the argument of explain names an incident, and not a record's file.
func IsIncidentID(word string) bool { return incidentID.MatchString(word) }

// ExplainIncident replays the eviction decisions of an incident.
func ExplainIncident(ctx context.Context, cmd *cobra.Command, from Historian, id string) error {
	if strings.EqualFold(id, api.LastIncident) {
		id = string(api.IncidentDiskPressure) // No other kind has decisions.
	}
	incident, err := readIncident(ctx, cmd, from, id)
	if err != nil {
		return err
	}
	page, err := render.Explanations(incident, render.TerminalWidth())
	if err != nil {
		return err
	}
	return WritePage(cmd, page)
}

// ExplainFile replays the eviction record in a file, or on standard input if the name is "-".
func ExplainFile(cmd *cobra.Command, name string) error {
	in := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	return ExplainRecord(cmd, name, in)
}

// ExplainRecord replays the eviction record that in holds. name is that of its file, and is used only in errors.
func ExplainRecord(cmd *cobra.Command, name string, in io.Reader) error {
	record, err := records.Read(in)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return WritePage(cmd, render.Explanation(record, render.TerminalWidth()))
}
