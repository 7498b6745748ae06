package history

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
)

func TestTheHeadlineBlamesThePodThatFilledTheDiskAndNotAnEarlierBuild(t *testing.T) {
	for name, build := range map[string][2]int64{"of many files": {gibibyte, 600}, "of more bytes": {25 * gibibyte, 10}} {
		n := newNight(NewArchive(""), midnight)
		n.pass(time.Hour, 0)
		n.build, n.buildFiles = build[0], build[1]
		n.pass(5*time.Minute, 0)
		n.pass(20*time.Second, gibibyte)
		n.nearlyFull(api.StatusTrue)
		n.pass(time.Minute, 0)
		if got := n.only(t).Summary; !strings.Contains(got, "batch/hog grew by 20") {
			t.Errorf("after a build %s, the summary is %q", name, got)
		}
	}
}

func TestAnIncidentIsFoundByItsPodsAndLoggedOnceAtItsEnd(t *testing.T) {
	var log bytes.Buffer
	n := newNight(NewArchive(""), midnight)
	n.log = slog.New(slog.NewTextHandler(&log, nil))
	n.pass(time.Minute, 0)
	n.nearlyFull(api.StatusTrue)
	n.pass(40*time.Second, gibibyte)
	n.open[pressure].Details.Disks[0].Short = true
	n.losses.found <- loss{pressure, api.LostPod{Time: n.now, Pod: "shop/web-1", By: "kubelet"}, "Deployment/web"}
	n.nearlyFull(api.StatusFalse)
	n.pass(time.Hour, 0)

	for search, want := range map[api.Search][2]int{
		{}: {1, 1}, {Namespace: "shop"}: {1, 1}, {Pod: "web-1"}: {1, 1}, {Namespace: "shop", Workload: "deployment/web"}: {1, 1},
		{Workload: "Job/import"}: {1, 0}, {Namespace: "ci"}: {0, 0}, {Namespace: "batch", Pod: "web-1"}: {0, 0}, {Since: time.Minute}: {0, 0},
	} {
		if search.Since == 0 {
			search.Since = 24 * time.Hour
		}
		found, lost := n.Search(t.Context(), search, n.now).Incidents, 0
		for _, i := range found {
			lost += len(i.Details.Lost)
		}
		if got := [2]int{len(found), lost}; got != want {
			t.Errorf("%+v finds %v incidents and lost pods, want %v", search, got, want)
		}
	}
	if line := log.String(); strings.Count(line, "\n") != 1 || !strings.Contains(line, `ended=true podsLost=1 lost="shop/web-1 by kubelet"`) {
		t.Errorf("the log has %q", line)
	}
}

func TestAClaimsFaultIsFoundByItsPod(t *testing.T) {
	n := newNight(NewArchive(""), midnight)
	full := api.Volume{Namespace: "shop", Claim: "data", Pods: []string{"shop/db-0"}, Warnings: []api.Warning{{Reason: api.WarningFull}}}
	n.look(moment{&api.Report{Time: midnight, Volumes: []api.Volume{full}}, &kube.View{}}, false)
	if found := n.Search(t.Context(), api.Search{Pod: "db-0", Since: time.Hour}, midnight).Incidents; len(found) != 1 {
		t.Errorf("the incidents are %+v", found)
	}
}

func TestARehearsalSetsThePlansBesideTheKubelet(t *testing.T) {
	got := rehearse(api.Incident{Ended: midnight, Details: api.IncidentDetails{
		Decisions: []api.IncidentDecision{{Decision: "Evict", Victim: "a/hog"}, {Decision: "Evict", Victim: "a/build"}, {Decision: "Evict", Victim: "a/hog"}},
		Lost:      []api.LostPod{{Pod: "a/web"}, {Pod: "a/hog"}},
	}})
	if diff := cmp.Diff(api.Rehearsal{Both: []string{"a/hog"}, OnlyPlan: []string{"a/build"}, OnlyKubelet: []string{"a/web"}}, got); diff != "" {
		t.Error(diff)
	}
}
