// Package why says what keeps a pod, a claim, a volume, a workload or a node from working, or from going away.
//
// It starts from the symptom, in three layers. A later one may sharpen the answer, and cannot turn it into an all-clear.
//
//  1. The object's own state says whether anything is wrong, and at which step.
//  2. What the object waits on is followed to the first thing that is stuck: pod, claim, volume, attachment, node.
//  3. That node's agent is asked for what only the node can see (agent.go).
//
// Each file has one kind of object, or one step. The first two layers need only the API server and the asker's own rights. What
// cannot be read is named in the answer, and a cause that is not known still gets Kubernetes's own words for it (events.go).
package why

import (
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// Answer is all that was found out about one object. Its sentences may hold any text, and its commands are quoted.
type Answer struct {
	State State `json:"state"`
	// Summary is one sentence on the object's own state.
	Summary string `json:"summary"`
	// Problems are in the order in which to mend them.
	Problems []Problem `json:"problems,omitempty"`
	// Seen is the evidence for an all-clear, and whatever else is worth knowing.
	Seen []string `json:"seen,omitempty"`
	// Unchecked says what could not be looked at.
	Unchecked []string `json:"unchecked,omitempty"`
}

// State sums an answer up.
type State string

// The states.
const (
	// Healthy is an all-clear, for all that was checked.
	Healthy State = "Healthy"
	// Waiting is on its way, and nothing says yet that it will not get there.
	Waiting State = "Waiting"
	// Stuck has at least one problem.
	Stuck State = "Stuck"
)

// Step is a part of the life of a volume, or of what uses it.
type Step string

// The steps, in the order in which they come.
const (
	Create    Step = "Create"    // A workload's controller makes its pods.
	Provision Step = "Provision" // A driver makes a volume for a claim.
	Bind      Step = "Bind"      // A claim gets a volume.
	Schedule  Step = "Schedule"  // A pod gets a node.
	Attach    Step = "Attach"    // The volume is connected to that node.
	Mount     Step = "Mount"     // The kubelet mounts it for the pod.
	Start     Step = "Start"     // The pod's sandbox and containers are made.
	Run       Step = "Run"       // Its containers have started, and should be ready.
	Fill      Step = "Fill"      // A volume, a disk or a storage limit runs out of room.
	Resize    Step = "Resize"    // A claim grows.
	Stop      Step = "Stop"      // A deleted pod's containers end.
	Unmount   Step = "Unmount"   // The kubelet unmounts the volume.
	Detach    Step = "Detach"    // The volume leaves the node.
	Delete    Step = "Delete"    // The objects go, once their finalizers have.
	Drain     Step = "Drain"     // A node's pods are moved off it.
)

// Realm says whether a problem is one of storage. The answer tells the user if it is not, so that they look elsewhere.
type Realm string

// The realms.
const (
	Storage    Realm = "Storage"
	NotStorage Realm = "NotStorage"
	// Undecided has no evidence either way.
	Undecided Realm = "Undecided"
)

// Problem is one thing that is stuck.
type Problem struct {
	Step  Step      `json:"step"`
	Since time.Time `json:"since,omitzero"`
	Realm Realm     `json:"realm"`
	// Cause is set where the runbook has an entry.
	Cause api.Cause `json:"cause,omitempty"`
	// Evidence leads from the object that was asked about to the one that is stuck.
	Evidence []string `json:"evidence,omitempty"`
	Quote    Quote    `json:"quote,omitzero"`
	// Remedy has the things to do, in order. Risk says what they can do to data.
	Remedy []Act  `json:"remedy,omitempty"`
	Risk   string `json:"risk,omitempty"`

	// links counts the sentences at the front of Evidence that only lead to the stuck object. The rest are about it.
	links int
}

// Quote is somebody else's latest words on a problem.
type Quote struct {
	From  string    `json:"from"`
	Words string    `json:"words"`
	Time  time.Time `json:"time,omitzero"`
}

// Act is one thing to do. Command does it, where one can: in a root shell on Node, or from the desk if that is empty.
type Act struct {
	Do      string `json:"do"`
	Command string `json:"command,omitempty"`
	Node    string `json:"node,omitempty"`
}

// finding is what is wrong with one object. With no problems and isWaiting false, nothing is.
type finding struct {
	// summary is the rest of a sentence that begins with the object's name, such as "has completed". The whole finding is zero
	// for an object that is already being looked at further up the chain (see follow).
	summary   string
	problems  []Problem
	isWaiting bool
}

// because returns a copy of problems with a sentence put before the evidence of each. That is how the chain from a pod
// to its claim and on to a node is told: each caller adds its own link at the front.
func because(sentence string, problems []Problem) []Problem {
	problems = slices.Clone(problems)
	for i := range problems {
		problems[i].Evidence = append([]string{sentence}, problems[i].Evidence...)
		problems[i].links++
	}
	return problems
}

func do(words, command string) Act { return Act{Do: words, Command: command} }
