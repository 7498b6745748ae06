package render

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/plimsoll-io/plimsoll/cmd/internal/fleet"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// FleetSource is where a live view of all nodes gets what it shows.
type FleetSource struct {
	// Read reads all nodes, and Rest is the time between two calls of it.
	Read func() ([]fleet.Node, error)
	Rest time.Duration
	// Open returns the source of one node's top, and the function that closes it.
	Open func(node string) (TopSource, func())
}

// LiveFleet fills the terminal with the disks of all nodes until the user quits or ctx ends. Enter opens a node's own top.
func LiveFleet(ctx context.Context, first []fleet.Node, order Order, source FleetSource) error {
	walks, stopWalks := context.WithCancel(ctx)
	defer stopWalks()
	return runLive(ctx, fleetModel{fleetReading: fleetReading{nodes: first, at: time.Now()}, ctx: walks, order: order, source: source})
}

type fleetReading struct {
	nodes []fleet.Node
	at    time.Time
	err   error
}

// fleetModel is the Bubble Tea model of LiveFleet.
type fleetModel struct {
	fleetReading
	ctx           context.Context
	order         Order
	source        FleetSource
	width, height int
	// cursor is the name of the chosen node, so that it stays on that node when the order changes.
	cursor string
	// opened is that node's top while it is open, and close ends its connection.
	opened *topModel
	close  func()
	// openings counts the times that a node was opened, and so numbers the present opening. See fromOpened.
	openings int
}

// fromOpened wraps a message for the top of an opened node. If the user closes n1 and opens n2, a report of n1 may
// still be on its way. It carries the number of its opening, so that Update can drop it.
type fromOpened struct {
	opening int
	msg     tea.Msg
}

// Init schedules the next reading. Update calls it again after each one.
func (m fleetModel) Init() tea.Cmd {
	return tea.Tick(m.source.Rest, func(at time.Time) tea.Msg {
		nodes, err := m.source.Read()
		return fleetReading{nodes, at, err}
	})
}

func (m fleetModel) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case fleetReading:
		// After a failure the last reading stays on the screen, under its own time.
		m.err = msg.err
		if msg.err == nil {
			m.fleetReading = msg
		}
		return m, m.Init()
	case fromOpened:
		if m.opened != nil && msg.opening == m.openings {
			return m.passOn(msg.msg)
		}
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
		if m.opened != nil {
			return m.passOn(msg)
		}
	case tea.KeyPressMsg:
		return m.press(msg)
	}
	return m, nil
}

func (m fleetModel) press(msg tea.KeyPressMsg) (tea.Model, tea.Cmd) {
	switch key := msg.String(); {
	case key == "q", key == "ctrl+c", key == "esc" && m.opened == nil:
		return m, tea.Quit
	case key == "esc" && m.opened.inside == nil && !m.opened.showsIO:
		// The node's top is at its first screen. On a deeper one it handles Escape itself.
		m.close()
		m.opened = nil
	case m.opened != nil:
		return m.passOn(msg)
	case len(m.nodes) == 0:
	case key == "enter":
		m.cursor = m.nodes[m.cursorAt()].Name
		source, closeSource := m.source.Open(m.cursor)
		top := newTopModel(m.ctx, m.order, source)
		top.width, top.height, top.isNested = m.width, m.height, true
		m.opened, m.close, m.openings = &top, closeSource, m.openings+1
		return m, m.forOpened(top.Init())
	case moves[key] != 0:
		m.cursor = m.nodes[min(max(m.cursorAt()+moves[key], 0), len(m.nodes)-1)].Name
	}
	return m, nil
}

// passOn hands a message to the top of the opened node.
func (m fleetModel) passOn(msg tea.Msg) (tea.Model, tea.Cmd) {
	top, cmd := m.opened.Update(msg)
	m.opened = new(top.(topModel))
	return m, m.forOpened(cmd)
}

// forOpened wraps a command of the opened node's top, so that its result comes back as a fromOpened.
func (m fleetModel) forOpened(cmd tea.Cmd) tea.Cmd {
	if cmd == nil {
		return nil
	}
	return func() tea.Msg { return fromOpened{m.openings, cmd()} }
}

// cursorAt returns the index of the chosen node. It is 0 until the cursor is moved, and if that node has gone.
func (m fleetModel) cursorAt() int {
	return max(slices.IndexFunc(m.nodes, func(n fleet.Node) bool { return n.Name == m.cursor }), 0)
}

// lines returns the lines of the page, starting with the node at the index first.
func (m fleetModel) lines(first int) []string {
	p := newPage(m.at, m.width)
	p.styled = true
	t := fleetTable(p, m.nodes[first:min(first+m.height, len(m.nodes))], nil, false)
	if at := m.cursorAt() - first; at < len(t.rows) {
		t.rows[at].style = slices.Clone(t.rows[at].style).Reverse(true)
	}
	p.table(t)
	printUnanswered(p, fleet.CoverageOf(m.nodes))
	return strings.Split(p.String(), "\n")
}

// firstShown returns the index of the node at the top of the screen. It goes up from the cursor for as long as the rows
// still fit. Each try lays the table out, since a node's notes take lines too.
func (m fleetModel) firstShown() int {
	first := m.cursorAt()
	for ; first > 0; first-- {
		p := newPage(m.at, m.width)
		p.styled = true
		p.table(fleetTable(p, m.nodes[first-1:m.cursorAt()+1], nil, false))
		if p.lines() >= m.height {
			break
		}
	}
	return first
}

func (m fleetModel) View() tea.View {
	if m.opened != nil {
		return m.opened.View()
	}
	head := fmt.Sprintf("%s at %s, the worst first  ↑↓ choose  enter open  q quit", counted(len(m.nodes), "node"), m.at.Format("15:04:05 MST"))
	if m.err != nil {
		head = red.Styled("Not updated since " + m.at.Format("15:04:05 MST") + ": " + text.Line(m.err.Error()))
	}
	lines := append([]string{head}, m.lines(m.firstShown())...)
	lines = lines[:min(len(lines), m.height)]
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, m.width, "")
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	return view
}
