//go:build e2e

package faults

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

const firstRelease, lastRelease = "0a032ea", "4d2b3af"

// buildRelease returns the program of an earlier commit, and the folder of its source.
func buildRelease(t *testing.T, commit string) (program, source string) {
	if err := exec.Command("git", "-C", lab.Repo(), "cat-file", "-e", commit).Run(); err != nil {
		testenv.Unavailable(t, "needs a checkout that has the commit %s: %v", commit, err)
	}
	program, source = lab.Repo("bin", "plimsoll-"+commit), filepath.Join(t.TempDir(), "source")
	testenv.Run(t, "sh", "-ec", `mkdir "$3"; git -C "$1" archive "$2" | tar -xC "$3"; CGO_ENABLED=0 go build -C "$3" -tags grpcnotrace -o "$4" ./cmd/plimsoll`,
		"sh", lab.Repo(), commit, source, program)
	return program, source
}

// waitStuck waits for a volume that a process holds to be stuck.
func waitStuck(l *lab.Lab) (stuck api.Volume) {
	l.WaitReport("the volume to be stuck", func(r api.Report) error {
		i := slices.IndexFunc(r.Volumes, func(v api.Volume) bool { return v.Stuck && v.Cause == api.CauseProcessHolder })
		if i < 0 {
			return errors.New("it is not")
		}
		stuck = r.Volumes[i]
		return nil
	})
	return stuck
}

// The last release's chart and image are upgraded as CHANGELOG.md says, while a volume is stuck.
func TestUpgradeOfTheChartKeepsConditionsClocksAndHistory(t *testing.T) {
	program, source := buildRelease(t, lastRelease)
	l := lab.Fresh(t, lab.Options{NoAgent: true, Kubelet: "nodeStatusUpdateFrequency: 2s"})
	image := filepath.Join(source, "image.tar")
	testenv.Run(t, "go", "run", "-C", lab.Repo(), "./deploy/mkimage", "-o", image, program)
	l.ImportImage(image)
	l.Run("ctr", "images", "tag", "docker.io/library/plimsoll:dev", "docker.io/library/plimsoll:old")
	helm := func(args ...string) {
		l.Run(append([]string{"helm", "upgrade", "--install", "--wait", "--namespace", lab.AgentNamespace, "plimsoll"}, args...)...)
		l.Kubectl("rollout", "status", "daemonset/plimsoll", "--namespace", lab.AgentNamespace, "--timeout=2m")
	}
	l.Kubectl("create", "namespace", lab.AgentNamespace)
	helm(filepath.Join(source, "deploy/chart"), "--set", "stuckAfter=10s,image.tag=old,observer.enabled=true")

	volume := l.Driver().NewVolume("held", lab.VolumeOptions{})
	pod := l.StartPod("held", "", volume.Use)
	l.SitIn(volume.PublishPath(pod))
	l.Delete(pod)
	stuck := waitStuck(l)
	l.WaitCondition(api.VolumeUnmountStuck, api.StatusTrue)
	conditions, socket := l.Node().Status.Conditions, api.NewClient(l.Path(api.DefaultRunDir))
	var incident api.Incident
	l.Eventually("an incident", func() (err error) {
		incident, err = socket.Incident(t.Context(), api.LastIncident)
		return err
	})
	if r := l.Try(lab.Repo("bin", "kubectl-plimsoll"), "status", l.NodeName); !strings.Contains(r.Stdout, "too old") {
		t.Errorf("of the old agent, the new plugin says: %s", r)
	}

	l.LoadAgentImage()
	helm(lab.Repo("deploy", "chart"), "--reuse-values", "--set", "image.tag=dev")
	if after := waitStuck(l); after.Since.Sub(stuck.Since).Abs() > time.Second {
		t.Errorf("the volume was stuck since %v, and is since %v", stuck.Since, after.Since)
	}
	l.Eventually("the incident to go on, for a reader", func() error {
		var history api.History
		r := l.Plugin("history", l.NodeName, "-o", "json")
		if json.Unmarshal([]byte(r.Stdout), &history) != nil || len(history.Incidents) != 1 || history.Unread != "" ||
			history.Incidents[0].ID != incident.ID || history.Incidents[0].Interrupted || !history.Incidents[0].Began.Equal(incident.Began) {
			return errors.New(r.String())
		}
		return nil
	})
	for _, was := range conditions {
		if is := l.Condition(api.ConditionType(was.Type)); is.Status != was.Status || !is.LastTransitionTime.Equal(&was.LastTransitionTime) {
			t.Errorf("the upgrade changed %v to %v", was, is)
		}
	}
	testenv.Must(t, l.Scrape().Want(1, "plimsoll_volume_stuck"))
	if _, err := lab.Get(l.HTTP(), l.MetricsURL()); err == nil {
		t.Error("the port is still open")
	}
}

// The old agent finds a stuck volume and evicts a hog, and is killed before the hog has gone.
func TestUpgradeInTheMiddleOfAnIncident(t *testing.T) {
	for _, release := range []string{firstRelease, lastRelease} {
		t.Run(release, func(t *testing.T) { upgradeMidIncident(t, release) })
	}
}

func upgradeMidIncident(t *testing.T, release string) {
	program, _ := buildRelease(t, release)
	tr := begin(t, lab.Separate(t, enforcing()))
	tr.Undeploy()
	old := tr.runProgram(program, lab.StuckAfterFlag)
	volume := tr.Driver().NewVolume("held", lab.VolumeOptions{})
	pod := tr.StartPod("held", "", volume.Use)
	holder := tr.SitIn(volume.PublishPath(pod))
	tr.Delete(pod)
	before := waitStuck(tr.Lab)
	hog, goAhead := tr.startHog("hog")
	goAhead()
	tr.waitLeaving(hog)
	old.Kill()

	tr.runProgram(lab.Binary(), lab.StuckAfterFlag)
	if after := waitStuck(tr.Lab); after.Claim != before.Claim || after.Since.Sub(before.Since).Abs() > time.Second {
		t.Errorf("the stuck volume was %+v, and is %+v", before, after)
	}
	tr.WaitGone(hog)
	holder.Kill()
	volume.WaitReleased()
	if evictions := tr.Report().Eviction.Totals.Evictions; evictions > 1 {
		t.Errorf("%d pods were evicted", evictions)
	}
	tr.end(api.FilesystemNearlyFull, api.VolumeUnmountStuck)
}
