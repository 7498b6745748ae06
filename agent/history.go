package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/history"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
)

var errNoHistory = errors.New("no history is kept, because the agent has no --state-dir")

// startHistory starts recording incidents, if there is a state folder. earlier is the run folder, which has the
// eviction records of the agents that ran before this one.
func (a *agent) startHistory(earlier *store.Store) {
	if a.config.StateDir == "" {
		a.config.Log.Info("Keeping no history, because there is no --state-dir")
		return
	}
	a.history = history.NewRecorder(history.NewArchive(a.config.StateDir), a.config.Log.With("node", a.config.NodeName))
	a.workers.start("history", func(ctx context.Context) { a.history.Run(ctx, earlier) })
}

func (a *agent) listIncidents() (api.History, error) {
	if a.history == nil {
		return api.History{}, errNoHistory
	}
	return api.History{Node: a.config.NodeName, Problem: a.history.Problem(), Unread: a.history.Unread(), Incidents: a.history.List()}, nil
}

func (a *agent) searchIncidents(ctx context.Context, s api.Search) (api.History, error) {
	if a.history == nil {
		return api.History{}, errNoHistory
	}
	found := a.history.Search(ctx, s, time.Now())
	found.Node = a.config.NodeName
	return found, nil
}

func (a *agent) incident(ctx context.Context, id string) (api.Incident, error) {
	if a.history == nil {
		return api.Incident{}, errNoHistory
	}
	return a.history.Incident(ctx, id)
}

// Historian reads this node's incidents for a command. It asks the running agent, and without one reads Config.StateDir.
type Historian struct{ Config Config }

// History lists the incidents.
func (h Historian) History(ctx context.Context) (api.History, error) {
	c := h.Config
	listed, err := api.NewClient(c.RunDir).History(ctx)
	if !errors.Is(err, api.ErrNoAgent) {
		return listed, err
	}
	archive, err := readArchive(c, err)
	if err != nil {
		return api.History{}, err
	}
	return api.History{Node: c.NodeName, Problem: "no agent is running", Unread: archive.Unread(), Incidents: archive.List()}, nil
}

// Incident returns one incident of the History, by its ID or as api.LastIncident.
func (h Historian) Incident(ctx context.Context, id string) (api.Incident, error) {
	c := h.Config
	incident, err := api.NewClient(c.RunDir).Incident(ctx, id)
	if !errors.Is(err, api.ErrNoAgent) {
		return incident, err
	}
	archive, err := readArchive(c, err)
	if err != nil {
		return api.Incident{}, err
	}
	return archive.Incident(ctx, id)
}

// readArchive reads the incidents from the state folder. noAgent is the error from asking the agent.
func readArchive(c Config, noAgent error) (*history.Archive, error) {
	if c.StateDir == "" {
		return nil, fmt.Errorf("%w; to read its history without it, give its --state-dir", noAgent)
	}
	archive, err := history.ReadArchive(c.StateDir)
	if err != nil {
		return nil, fmt.Errorf("no agent answers, and there is no history to read: %w", err)
	}
	return archive, nil
}
