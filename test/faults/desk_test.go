//go:build e2e

package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// evilText clears a terminal, sets its title, turns the line round and has shell syntax.
const evilText = "\x1b[2J\x1b]0;x\a\u202e$(id)`id`'\"\r;"

// askCapped starts the plugin as a reader, with at most 512 MiB of memory and two minutes.
func askCapped(l *lab.Lab, args ...string) (wait func() lab.Ended) {
	capped := []string{"sh", "-c", `ulimit -d 524288; exec timeout 120 "$@"`, "sh", lab.Repo("bin", "kubectl-plimsoll"), "--as=" + lab.Reader}
	return l.Launch(append(capped, args...)...)
}

// isOrderly reports whether a command ended by itself, said something, and sent a terminal nothing but text.
func isOrderly(r lab.Result) bool {
	printed := r.Stdout + r.Stderr
	controlsTerminal := func(c rune) bool { return c != '\n' && (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) }
	return r.Code < 124 && printed != "" && !strings.Contains(printed, "goroutine ") && !strings.ContainsFunc(printed, controlsTerminal)
}

// addCrowdedNode makes a Node that has no kubelet, and ten times as many pods as a kubelet allows. Each waits for a claim that
// does not exist, and says so in evil words. The first, crowd-0, also has thousands of Events.
func addCrowdedNode(t *testing.T, l *lab.Lab, name string) {
	const pods, events = 1100, 3000
	core := l.Client.CoreV1()
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Message: evilText}
	_, err := core.Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}},
	}, metav1.CreateOptions{})
	testenv.Must(t, err)

	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(16)
	for i := range pods {
		pod := l.NewPod(fmt.Sprint("crowd-", i), "", lab.WithClaim(fmt.Sprint("missing-", i)))
		pod.Spec.NodeName, pod.Labels = name, map[string]string{"app": "crowd"}
		group.Go(func() error {
			made, err := core.Pods(l.Namespace).Create(ctx, pod, metav1.CreateOptions{})
			if err == nil {
				made.Status.Reason, made.Status.Message = evilText, strings.Repeat(evilText, 50)
				_, err = core.Pods(l.Namespace).UpdateStatus(ctx, made, metav1.UpdateOptions{})
			}
			return err
		})
	}
	for i := range events {
		group.Go(func() error {
			_, err := core.Events(l.Namespace).Create(ctx, &corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprint("event-", i)},
				InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: l.Namespace, Name: "crowd-0"},
				Type:           corev1.EventTypeWarning, Reason: "FailedMount", Message: strings.Repeat(evilText, 30), LastTimestamp: metav1.Now(),
			}, metav1.CreateOptions{})
			return err
		})
	}
	testenv.Must(t, group.Wait())
}

func TestQuestionsAboutACrowdedAndHostileCluster(t *testing.T) {
	l := lab.Fresh(t, lab.Options{})
	crashes := l.NewPod("crashes", "", lab.WithEmptyDir("d"))
	script := evil + `head -c 30000000 /dev/urandom >"/d/$evil"; yes "$evil" | head -200000; echo "write /d/$evil: No space left on device" | tee /dev/termination-log; exit 1`
	// The kubelet would read $(id) as its own syntax.
	crashes.Spec.Containers[0].Command = []string{"sh", "-c", strings.ReplaceAll(script, "$", "$$")}
	l.Create(crashes)
	l.WaitWarning("Pod", "crashes", "Back-off")
	// It would give the crowded node up as dead.
	l.Service("controller-manager").Stop()
	addCrowdedNode(t, l, "crowded")
	l.Plugin("nodes") // The first call binds the reader's roles.

	for question, phrase := range map[string]string{
		"why crashes":           "No space left on device",
		"why crowd-0":           "missing-0",
		"why node/crowded":      "crowded",
		"du crashes":            "$(id)",
		"du -A --by app":        "crowded",
		"nodes":                 "crowded",
		"claims -A":             "",
		"history -A":            "crowded",
		"doctor":                "",
		"io node/" + l.NodeName: "",
	} {
		began := time.Now()
		r := askCapped(l, append(strings.Fields(question), "-n", l.Namespace)...)().Result
		t.Logf("%s: %d lines in %.1f s", question, strings.Count(r.Stdout, "\n"), time.Since(began).Seconds())
		const maxLines = 300
		if said := strings.Join(strings.Fields(r.Stdout), " "); !isOrderly(r) || !strings.Contains(said, phrase) || strings.Count(r.Stdout, "\n") > maxLines {
			t.Errorf("%s: %.3000q", question, r)
		}
	}

	for _, bad := range []string{evilText, strings.Repeat("a", 100_000)} {
		for _, question := range [][]string{
			{"why", bad}, {"why", "node/" + bad}, {"why", bad + "/x"}, {"why", "crashes", "-n", bad}, {"io", bad}, {"du", "deploy/" + bad},
			{"du", "/" + bad, "--node", l.NodeName}, {"du", "-A", "--by", bad}, {"du", "-A", "-l", bad}, {"history", l.NodeName, bad},
			{"history", "-A", "--since", bad}, {"explain", l.NodeName, bad}, {"doctor", "--since", bad}, {"wait-detached", bad},
		} {
			if r := askCapped(l, question...)().Result; !isOrderly(r) || r.Code == 0 || r.Stderr == "" {
				t.Errorf("%.40q was not refused: %.1000q", question, r)
			}
		}
	}
}

// A hundred readers ask at once, and the agent is killed among them, twice. Each reader must get an answer or a reason, and the
// next agent must still have the incident and the peak.
func TestCrowdOfQuestionsAndKills(t *testing.T) {
	tr := begin(t, lab.Separate(t, enforcing()))
	tr.CreateDeployment(tr.NewPod("peaks", "fallocate -l 41943040 /d/f; sleep 20; rm /d/f", lab.WithEmptyDir("d")))
	hog, goAhead := tr.startHog("hog")
	goAhead()
	tr.WaitGone(hog)
	remembers := func() error {
		for question, phrase := range map[string]string{"du deploy/peaks": "40Mi", "history pod/hog": "hog"} {
			if r := tr.Plugin(append(strings.Fields(question), "-n", tr.Namespace)...); r.Code != 0 || !strings.Contains(r.Stdout, phrase) {
				return fmt.Errorf("%s: %s", question, r)
			}
		}
		return nil
	}
	tr.Eventually("the agent to have both", remembers)
	tr.Eventually("the peak to be saved", func() error {
		if r := tr.Try("grep", "-r", "Deployment/peaks", "/var/lib/plimsoll"); r.Code != 0 {
			return fmt.Errorf("it is not: %s", r)
		}
		return nil
	})

	node := "node/" + tr.NodeName
	questions := []string{"why rests", "why " + node, "io " + node, "io rests", "du deploy/peaks", "du " + node, "du -A", "history pod/hog", "doctor", "nodes"}
	for range 2 {
		agent := fmt.Sprint(tr.AgentPID())
		var readers []func() lab.Ended
		for i := range 100 {
			readers = append(readers, askCapped(tr.Lab, append(strings.Fields(questions[i%len(questions)]), "-n", tr.Namespace)...))
		}
		// The kill comes as soon as the first reader has its answer.
		for i, wait := range readers {
			if r := wait().Result; !isOrderly(r) {
				t.Errorf("%s: %.2000q", questions[i%len(questions)], r)
			}
			if i == 0 {
				tr.Run("kill", "-KILL", agent)
			}
		}
		tr.Eventually("the next agent to have both", remembers)
	}
	tr.end(api.FilesystemNearlyFull)
}
