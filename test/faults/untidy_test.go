//go:build e2e

package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// untidy is a node whose disk fills in some untidy way. The disk has 2 GiB, the agent's line is at 15% and the kubelet's at 3%.
type untidy struct {
	*lab.Lab
	t *testing.T
	// innocent are the pods that must live. The first three are idle, with 20, 40 and 60 MiB.
	innocent []*corev1.Pod
}

// loweredKubelet leaves the line and the garbage to the agent.
const loweredKubelet = "evictionHard: {nodefs.available: 3%, imagefs.available: 3%}\nimageGCHighThresholdPercent: 100\n"

func inKubeletsPlace(flags ...string) lab.Options {
	return lab.Options{
		Kubelet:   loweredKubelet + "imageMinimumGCAge: 5s",
		AgentArgs: append([]string{"--eviction=enforce", "--eviction-hard=nodefs.available<15%"}, flags...),
	}
}

func newUntidy(t *testing.T, fsType string, flags ...string) *untidy {
	options := inKubeletsPlace(flags...)
	options.FSType = fsType
	return startUntidy(t, options)
}

func startUntidy(t *testing.T, options lab.Options) *untidy {
	u := &untidy{t: t, Lab: lab.Separate(t, options)}
	u.Kubectl("apply", "-f", lab.Repo("deploy", "enforce.yaml"))
	for _, size := range []int{20, 40, 60} {
		u.addInnocent(fmt.Sprint("idle-", size), fmt.Sprintf("fallocate -l %d /d/kept", size<<20))
	}
	return u
}

func (u *untidy) addInnocent(name, script string, options ...lab.PodOption) {
	u.innocent = append(u.innocent, u.StartPod(name, script, append(options, lab.WithEmptyDir("d"))...))
}

// writes is a script that adds so many KiB to a folder each second.
func writes(dir string, kibPerSecond int) string {
	return fmt.Sprintf("while sleep 0.25; do fallocate -l %d %s/$((i += 1)); done", kibPerSecond<<10/4, dir)
}

// hogRate is 20 MiB a second, which leaves 12 s between the two lines.
const hogRate = 20 << 10

// leave has the host fill the disk until so many MiB are left above the agent's line.
func (u *untidy) leave(mebibytes int) {
	u.Sh(`mkdir -p "$1"; fallocate -l $(($(stat -fc '(%a - %b * 15 / 100) * %S' "$1") - ($2 << 20))) "$1/ballast-$2"`, "/var/log/ballast", fmt.Sprint(mebibytes))
}

func (u *untidy) waitPlan(decision, phrase string) {
	u.WaitReport("the plan to be "+decision, func(r api.Report) error {
		if !strings.Contains(r.Eviction.Reason, phrase) {
			return fmt.Errorf("the reason is %s", r.Eviction.Reason)
		}
		return decided(decision)(r)
	})
}

// expect checks, for the whole of span, that every innocent pod lives and that the agent has evicted no more than so many.
func (u *untidy) expect(span time.Duration, evictions int64) {
	testenv.Throughout(u.t, span, "no innocent pod to be lost", func() error {
		r, lost := u.Report().Eviction, (&trial{Lab: u.Lab, t: u.t}).leaving
		if slices.ContainsFunc(u.innocent, lost) || r.Totals.Evictions > evictions || r.Totals.KubeletPlanned+r.Totals.KubeletUnplanned > 0 {
			return fmt.Errorf("eviction is at %+v", r)
		}
		return nil
	})
}

// hogGoes starts a hog 200 MiB above the line, and expects it alone to go. It then waits out one round of the kubelet's.
func (u *untidy) hogGoes(script string, options ...lab.PodOption) {
	u.leave(200)
	u.WaitGone(u.Create(u.NewPod("hog", script, append(options, lab.WithEmptyDir("d"))...)))
	u.expect(12*time.Second, 1)
}

// addUnusedImage loads an image that takes twice the size that the runtime gives for it: once packed, and once unpacked.
func (u *untidy) addUnusedImage(mebibytes int) {
	u.NewImage("lab.local/unused:1", lab.ImageOptions{Layers: []string{u.NewLayer(mebibytes)}})
}

func (u *untidy) waitReclaimed(mebibytes int64) {
	u.WaitReport("the garbage to be removed", func(r api.Report) error {
		if r.Eviction.Totals.ReclaimedBytes < mebibytes<<20 {
			return fmt.Errorf("eviction is at %+v", r.Eviction)
		}
		return nil
	})
	u.Eventually("the Event and the history to say what went", func() error {
		const words = "of garbage: the "
		history := u.Plimsoll("history", "DiskPressure")
		if !strings.Contains(strings.Join(strings.Fields(history.Stdout), " "), words) ||
			!slices.ContainsFunc(u.Events("Node", u.NodeName), func(e corev1.Event) bool { return strings.Contains(e.Message, words) }) {
			return fmt.Errorf("the history has %s", history)
		}
		return nil
	})
}

func TestUntidyHostInSteps(t *testing.T) {
	u := newUntidy(t, "ext4")
	u.leave(50)
	u.Background(`mkdir /var/log/steps; for i in $(seq 12); do fallocate -l 20M /var/log/steps/$i; sleep 10; done`)
	u.expect(110*time.Second, 0)
	u.waitPlan("Futile", "/var/log/")
}

func TestUntidyHostSpike(t *testing.T) {
	u := newUntidy(t, "ext4")
	u.leave(10)
	u.expect(70*time.Second, 0)
	u.Sh(`fallocate -l 40M /var/log/spike; sleep 7; rm /var/log/spike`)
	u.expect(20*time.Second, 0)
}

func TestUntidyHogBesideASlowWriterAndABudget(t *testing.T) {
	u := newUntidy(t, "ext4")
	u.Kubectl("create", "poddisruptionbudget", "keep", "--selector=app=idle-60", "--min-available=1")
	u.addInnocent("slow", writes("/d", 600))
	u.hogGoes(writes("/d", hogRate))
}

func TestUntidyHogBesideACriticalWriter(t *testing.T) {
	u := newUntidy(t, "ext4")
	u.addInnocent("critical", writes("/d", 1500), func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-node-critical" })
	u.hogGoes(writes("/d", hogRate))
}

func TestUntidyHogAndAFinishedPod(t *testing.T) {
	for _, reclaim := range []bool{true, false} {
		t.Run(fmt.Sprint("reclaim=", reclaim), func(t *testing.T) {
			u := newUntidy(t, "ext4", fmt.Sprint("--reclaim=", reclaim))
			job := u.NewPod("job", "")
			job.Spec.RestartPolicy, job.Spec.Containers[0].Command = corev1.RestartPolicyNever, []string{"fallocate", "-l", fmt.Sprint(260 << 20), "/tmp/big"}
			u.Create(job)
			u.Kubectl("wait", "pod/job", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m")
			u.hogGoes(writes("/d", hogRate))
			if reclaim {
				u.waitReclaimed(260)
			}
		})
	}
}

func TestUntidyHogThatIsLeavingSlowly(t *testing.T) {
	u := newUntidy(t, "ext4")
	u.leave(200)
	hog := u.NewPod("hog", "", lab.WithEmptyDir("d"))
	hog.Spec.TerminationGracePeriodSeconds = new(int64(600))
	hog.Spec.Containers[0].Command = []string{"sh", "-c", "trap '" + strings.ReplaceAll(writes("/d", hogRate), "$", "$$") + "' TERM; sleep 999999 & wait"}
	hog = u.WaitRunning(u.Create(hog))
	u.Delete(hog)
	u.WaitGone(hog)
	u.expect(12*time.Second, 1)
}

func TestUntidyImageThatIsLargerUnpacked(t *testing.T) {
	u := newUntidy(t, "ext4", "--reclaim")
	u.addUnusedImage(80)
	u.leave(-108)
	u.waitReclaimed(160)
	u.waitPlan("None", "")
	u.expect(12*time.Second, 0)
}

// The kubelet cannot remove the image yet, so it would evict the idle pods at its line.
func TestUntidyYoungImageAheadOfTheKubelet(t *testing.T) {
	u := &untidy{t: t, Lab: lab.Separate(t, lab.Options{AgentArgs: []string{"--eviction=enforce", "--eviction-margin=10%"}})}
	u.Kubectl("apply", "-f", lab.Repo("deploy", "enforce.yaml"))
	u.addInnocent("idle", "fallocate -l 62914560 /d/kept")
	u.addUnusedImage(80)
	u.leave(300)
	u.WaitGone(u.Create(u.NewPod("burst", "while sleep 0.25 && [ $((i += 1)) -lt 76 ]; do fallocate -l 5242880 /d/$i; done", lab.WithEmptyDir("d"))))
	u.expect(12*time.Second, 1)
}

func TestUntidyHogInADeclaredVolume(t *testing.T) {
	u := newUntidy(t, "ext4")
	u.NewImage("lab.local/declares:1", lab.ImageOptions{Volume: "/declared"})
	u.hogGoes(writes("/declared", hogRate), lab.WithImage("lab.local/declares:1"))
}

// The four pods have 150 MiB between them, which would not end the pressure.
func TestUntidyReflinksAreWorthOneCopy(t *testing.T) {
	u := newUntidy(t, "xfs")
	u.addInnocent("clones", "")
	u.Sh(`cd "$1"; head -c 30M /dev/urandom >0; for i in $(seq 19); do cp --reflink=always 0 $i; done; sync -f .`, lab.EmptyDirPath(u.innocent[3], "d"))
	u.expect(10*time.Second, 0)
	u.leave(-170)
	u.expect(80*time.Second, 0)
	u.waitPlan("Futile", "")
}

func TestUntidyHogOfSmallFilesOnXFS(t *testing.T) {
	newUntidy(t, "xfs").hogGoes(`while sleep 0.2; do for _ in $(seq 250); do printf %4000s x >/d/$((i += 1)); done; done`)
}

// toleratingTheTaint lets an evicted pod's replacement come back to the node, which the agent taints to keep it away.
func toleratingTheTaint(pod *corev1.Pod) {
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: api.Taint, Operator: corev1.TolerationOpExists})
}

func TestUntidyHogThatKeepsComingBack(t *testing.T) {
	u := newUntidy(t, "ext4")
	u.leave(200)
	pod := u.NewPod("hog", writes("/d", hogRate), lab.WithEmptyDir("d"), toleratingTheTaint)
	u.CreateDeployment(pod)
	testenv.Within(t, 2*testenv.Patience, "a fourth hog to go", func() error {
		if u.Report().Eviction.Totals.Evictions < 4 {
			return errors.New("fewer have")
		}
		return nil
	})
	testenv.Must(t, u.Client.AppsV1().Deployments(u.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	u.expect(12*time.Second, 4)
}
