package fleet

import (
	"cmp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

// Health is the result of "kubectl plimsoll doctor": the state of an install. The plugin calls Add or AddSilent for
// each node, AddProblem for what it finds wrong itself, and Finish at the end.
type Health struct {
	Version int `json:"version"`
	Coverage
	// Agents has one entry for all the nodes that are alike, the commonest first.
	Agents []Alike `json:"agents"`
	// Observer and Rights each say in a clause how it is with the observer, and with the asker's rights.
	Observer string    `json:"observer"`
	Rights   string    `json:"rights"`
	Problems []Problem `json:"problems"`
	// Rehearsal compares what the agents in observe mode would have evicted with what the kubelet did. It is absent if
	// no agent is in that mode.
	Rehearsal *Rehearsal `json:"rehearsal,omitempty"`
}

// Alike is a group of nodes whose agents all have the same Setup.
type Alike struct {
	Setup
	Nodes []string `json:"nodes"`
}

// Setup is how an agent runs. Method is how it measures pods, and Cap whether it can refuse a pod's writes. The fields
// are copies of those in api.Checkup.
type Setup struct {
	Version      string           `json:"version"`
	Mode         api.EvictionMode `json:"mode"`
	Paused       bool             `json:"paused,omitempty"`
	Method       string           `json:"method"`
	MethodReason string           `json:"methodReason,omitempty"`
	Cap          api.CapState     `json:"cap"`
	CapReason    string           `json:"capReason,omitempty"`
	// Missing has the names of the sources that it lacks, with commas.
	Missing string `json:"missing,omitempty"`
}

// Problem is something to mend. Where it is on several nodes, Detail and Command are for the first.
type Problem struct {
	What    string   `json:"what"`
	Nodes   []string `json:"nodes,omitempty"`
	Detail  string   `json:"detail,omitempty"`
	Mend    string   `json:"mend"`
	Command string   `json:"command,omitempty"`
}

// Agent names the pod of a node's agent. A node with none has only Node.
type Agent struct{ Node, Namespace, Pod string }

func (a Agent) logCommand() string {
	return text.Shell("kubectl", "logs", "-n", a.Namespace, a.Pod, "--tail=50")
}

// upgradeCommand is the command that sets some of the chart's values.
func upgradeCommand(namespace string, values ...string) string {
	return text.Shell("helm", "upgrade", "plimsoll", "deploy/chart", "-n", namespace, "--reuse-values", "--set", strings.Join(values, ","))
}

// AddProblem records a problem on a node, or of the whole install if node is empty. Problems with the same What are
// merged into one, which lists all their nodes.
func (h *Health) AddProblem(node string, p Problem) {
	i := slices.IndexFunc(h.Problems, func(known Problem) bool { return known.What == p.What })
	if i < 0 {
		i, h.Problems = len(h.Problems), append(h.Problems, p)
	}
	if node == "" {
		return
	}
	// Detail and Command can be about only one node. They are kept for the node whose name sorts first, since that node
	// is shown first, in whatever order the answers came.
	if known := &h.Problems[i]; len(known.Nodes) > 0 && node < known.Nodes[0] {
		p.Nodes = slices.Insert(known.Nodes, 0, node)
		*known = p
	} else {
		known.Nodes = append(known.Nodes, node)
	}
}

// AddSilent takes a node whose agent gave no answer.
func (h *Health) AddSilent(agent Agent, reason string) {
	p := Problem{What: "No answer: " + reason, Mend: "See whether the node or the agent's pod is at fault.", Command: text.Shell("kubectl", "plimsoll", "why", "pod/"+agent.Pod, "-n", agent.Namespace)}
	if agent.Pod == "" {
		p.Mend, p.Command = "Check that the chart is installed, and that agent.nodeSelector and agent.tolerations admit the node.", text.Shell("kubectl", "get", "daemonsets", "-A", "-l", "app.kubernetes.io/name=plimsoll")
	}
	h.AddProblem(agent.Node, p)
}

// mendOfSource says what to do about each source that an agent can lack.
var mendOfSource = map[string]string{
	api.SourceAPIServer: "Check the agent's rights, by applying the chart again, and any network policy between it and the API server.",
	api.SourceKubelet:   "If the kubelet runs, set the chart's distribution or kubeletRoot. Where it hides its settings, set kubeletConfigz=true.",
	api.SourceRoot:      "Run the agent as root, in a privileged container.",
	api.SourceSocket:    "Make room in /run on the node.",
	api.SourceHistory:   "Make room for 16 MiB in the chart's stateDir, or name another folder.",
}

// Add takes the answer of one node's agent.
func (h *Health) Add(agent Agent, c api.Checkup) {
	setup := Setup{Version: c.Version, Mode: c.Mode, Paused: c.Paused, Method: c.Method, MethodReason: c.MethodReason, Cap: c.Cap, CapReason: c.CapReason}
	for _, m := range c.Missing {
		setup.Missing = strings.TrimPrefix(setup.Missing+", "+m.Source, ", ")
		h.AddProblem(agent.Node, Problem{
			What: "The agent lacks the source " + m.Source, Detail: m.Reason, Mend: cmp.Or(mendOfSource[m.Source], "Read its log."), Command: agent.logCommand(),
		})
	}
	i := slices.IndexFunc(h.Agents, func(a Alike) bool { return a.Setup == setup })
	if i < 0 {
		i, h.Agents = len(h.Agents), append(h.Agents, Alike{Setup: setup})
	}
	h.Agents[i].Nodes = append(h.Agents[i].Nodes, agent.Node)
	for _, p := range problemsOfEviction(agent, c) {
		h.AddProblem(agent.Node, p)
	}
	if c.Mode == api.EvictionObserve {
		h.Rehearsal = cmp.Or(h.Rehearsal, &Rehearsal{})
		h.Rehearsal.add(agent, c)
	}
}

func problemsOfEviction(agent Agent, c api.Checkup) (problems []Problem) {
	if c.Paused {
		problems = append(problems, Problem{
			What: "The node is paused, so its agent writes no condition and takes no act", Mend: "Once the reason has passed, lift the pause.",
			Command: text.Shell("kubectl", "annotate", "node", agent.Node, "plimsoll.io/paused-"),
		})
	}
	if c.MayNotEvict {
		problems = append(problems, Problem{
			What: "The agent enforces, and has no right to evict", Mend: "Apply deploy/enforce.yaml, or set the mode through the chart, which grants the right.",
			Command: upgradeCommand(agent.Namespace, "eviction.mode=enforce"),
		})
	}
	lacksCap := c.CapWrites && c.Cap == api.CapUnavailable
	if lacksCap {
		problems = append(problems, Problem{
			What: "The cap is turned on, and does not work", Detail: c.CapReason, Mend: "Give the node a kernel that has what it needs, or turn it off.",
			Command: upgradeCommand(agent.Namespace, "eviction.capWrites=false"),
		})
	}
	// The agent may report the broken cap as its problem too, which has been listed above.
	repeatsCapProblem := lacksCap && strings.HasSuffix(c.Problem, c.CapReason)
	if c.Problem != "" && !repeatsCapProblem {
		problems = append(problems, Problem{What: "Eviction may not work as intended", Detail: c.Problem, Mend: "Mend what that names.", Command: agent.logCommand()})
	}
	return problems
}

// Finish sorts the lists, and adds the one problem that shows only across nodes: agents whose version differs from that
// of most.
func (h *Health) Finish() {
	for _, alike := range h.Agents {
		slices.Sort(alike.Nodes)
	}
	slices.SortFunc(h.Agents, func(a, b Alike) int { return cmp.Or(len(b.Nodes)-len(a.Nodes), cmp.Compare(a.Nodes[0], b.Nodes[0])) })
	usual, nodesWith := "", map[string]int{}
	for _, alike := range h.Agents {
		if nodesWith[alike.Version] += len(alike.Nodes); nodesWith[alike.Version] > nodesWith[usual] {
			usual = alike.Version
		}
	}
	for _, alike := range h.Agents {
		if alike.Version != usual {
			for _, node := range alike.Nodes {
				h.AddProblem(node, Problem{
					What: "The agent has another version than most, which have " + usual, Mend: "If no rollout is under way, see what holds it up.",
					Command: text.Shell("kubectl", "get", "daemonsets", "-A", "-l", "app.kubernetes.io/name=plimsoll", "-o", "wide"),
				})
			}
		}
	}
	for _, p := range h.Problems {
		slices.Sort(p.Nodes)
	}
	slices.SortStableFunc(h.Problems, func(a, b Problem) int { return cmp.Or(len(b.Nodes)-len(a.Nodes), cmp.Compare(a.What, b.What)) })
	if h.Rehearsal != nil {
		h.Rehearsal.finish()
	}
}
