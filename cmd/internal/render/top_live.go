package render

import (
	"cmp"
	"context"
	"errors"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

const (
	// refreshInterval is the time between two frames of top.
	refreshInterval = 500 * time.Millisecond
	// pageRows is how far Page Up and Page Down move the cursor.
	pageRows = 10
)

// moves has the number of rows by which each key moves down.
var moves = map[string]int{"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -pageRows, "pgdown": pageRows}

// TopSource is where a live top gets what it shows.
type TopSource struct {
	// Report may return no report and no error while the first is being measured.
	Report func() (*api.Report, error)
	// Du walks a pod, a claim or a path, and returns when ctx ends.
	Du func(ctx context.Context, name string, progress func(api.Contents)) (api.Contents, error)
	// IO measures the I/O of the node.
	IO func(ctx context.Context, name string) (api.IO, error)
	// Now returns the present by the node's clock.
	Now func() time.Time
	// NoAgent is shown in the heading.
	NoAgent bool
}

// LiveTop fills the terminal with top until the user quits or ctx ends.
func LiveTop(ctx context.Context, order Order, source TopSource) error {
	walks, stopWalks := context.WithCancel(ctx)
	defer stopWalks()
	return runLive(ctx, newTopModel(walks, order, source))
}

func runLive(ctx context.Context, model tea.Model) error {
	_, err := tea.NewProgram(model, tea.WithContext(ctx)).Run()
	if ctx.Err() != nil || errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

// topReading is the outcome of one try at a report.
type topReading struct {
	report *api.Report
	// io is measured only while the screen shows it.
	io  *api.IO
	err error
}

// walkUpdate is the progress or the outcome of the walk (a du) that Enter starts on a row. Each walk has a channel of
// its own, and from is that channel. Update uses it to drop the late updates of a walk that the user has left.
type walkUpdate struct {
	from     chan walkUpdate
	contents api.Contents
	err      error
}

// topModel is the Bubble Tea model of top. It updates the screen on each reading, key press and resize.
type topModel struct {
	topScreen
	ctx    context.Context
	source TopSource
	// updates is the channel of the walk that the screen shows, or nil if there is none. stopWalk ends that walk.
	updates  chan walkUpdate
	stopWalk context.CancelFunc
}

func newTopModel(ctx context.Context, order Order, source TopSource) topModel {
	return topModel{topScreen: topScreen{order: order, live: true, noAgent: source.NoAgent}, ctx: ctx, source: source, stopWalk: func() {}}
}

func (m topModel) takeReading() tea.Msg {
	report, err := m.source.Report()
	if err != nil || !m.showsIO {
		return topReading{report: report, err: err}
	}
	io, err := m.source.IO(m.ctx, "")
	if err != nil {
		return topReading{report: report, err: err}
	}
	return topReading{report: report, io: &io}
}

func (m topModel) Init() tea.Cmd { return m.takeReading }

func (m topModel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case topReading:
		// Without a new report the last one stays on the screen, where its ages grow.
		m.report, m.io, m.problem = cmp.Or(msg.report, m.report), cmp.Or(msg.io, m.io), msg.err
		return m, tea.Tick(refreshInterval, func(time.Time) tea.Msg { return m.takeReading() })
	case walkUpdate:
		if msg.from == m.updates && m.updates != nil {
			m.inside = &inside{m.inside.row, msg.contents, msg.err}
			return m, awaitUpdate(m.updates)
		}
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		return m.press(msg.String())
	}
	return m, nil
}

func (m topModel) press(key string) (tea.Model, tea.Cmd) {
	orders := map[string]Order{"s": BySize, "i": ByInodes, "g": ByGrowth}
	rows := m.rows(newPage(m.source.Now(), m.width))
	togglesIO := key == "o" && m.inside == nil
	leavesIO := key == "esc" && m.showsIO
	switch {
	case togglesIO, leavesIO:
		m.showsIO, m.io = !m.showsIO, nil
	case key == "q", key == "ctrl+c", key == "esc" && m.inside == nil:
		return m, tea.Quit
	case m.showsIO:
		// The view of I/O has no other keys.
	case key == "esc":
		m.stopWalk()
		m.inside, m.updates = nil, nil
	case orders[key] != "":
		m.order = orders[key]
	case key == "enter" && m.inside != nil:
		return m.open(m.inside.row)
	case key == "enter" && len(rows) > 0:
		return m.open(rows[m.cursorIn(rows)])
	case moves[key] != 0 && m.inside == nil && len(rows) > 0:
		m.cursor = rows[min(max(m.cursorIn(rows)+moves[key], 0), len(rows)-1)].key
	}
	return m, nil
}

// open shows the inside of a row, and starts its walk if it has a folder.
func (m topModel) open(row topRow) (tea.Model, tea.Cmd) {
	m.stopWalk()
	m.inside, m.updates = &inside{row: row}, nil
	if row.walk == "" {
		return m, nil
	}
	ctx, stop := context.WithCancel(m.ctx)
	updates := make(chan walkUpdate)
	m.updates, m.stopWalk, m.inside.contents = updates, stop, api.Contents{Walking: true, Time: m.source.Now()}
	tell := func(contents api.Contents, err error) {
		select {
		case updates <- walkUpdate{updates, contents, err}:
		case <-ctx.Done():
		}
	}
	go func() {
		defer close(updates)
		tell(m.source.Du(ctx, row.walk, func(sofar api.Contents) { tell(sofar, nil) }))
	}()
	return m, awaitUpdate(updates)
}

// awaitUpdate waits for a walk's next update. Once the channel is closed it gives the zero walkUpdate, whose from
// matches no walk, so Update ignores it and stops waiting.
func awaitUpdate(updates chan walkUpdate) tea.Cmd { return func() tea.Msg { return <-updates } }

func (m topModel) View() tea.View {
	view := tea.NewView(m.render(m.source.Now()))
	view.AltScreen = true
	return view
}
