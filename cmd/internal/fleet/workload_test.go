package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

const hour = 3600

func suggest(name api.Workload, containers []string, unseen []string, peaks ...api.Peak) Workload {
	w := Workload{Name: name}
	for i, peak := range peaks {
		w.Add(string(rune('a'+i)), api.NodeUsage{Peaks: []api.Peak{peak}})
	}
	w.Suggest(containers, time.Hour, unseen)
	return w
}

func TestASuggestionNeedsEvidence(t *testing.T) {
	held := api.Peak{Bytes: 500 * mebibyte, Pods: 1, WatchedSeconds: 3 * hour, HeldSeconds: 2 * hour}
	cutShort := held
	cutShort.AtLimit = true
	raisedSince := held
	raisedSince.Until = now
	for name, c := range map[string]struct {
		workload api.Workload
		peaks    []api.Peak
		unseen   []string
		withheld string
	}{
		"a peak that has held":            {"Deployment/a", []api.Peak{held}, nil, ""},
		"no pod":                          {"Deployment/a", nil, nil, "no agent has seen"},
		"a pod on a silent node":          {"Deployment/a", []api.Peak{held}, []string{"a-1"}, "a-1"},
		"minutes":                         {"Deployment/a", []api.Peak{{Bytes: 9, WatchedSeconds: 600, HeldSeconds: 600}}, nil, "too briefly"},
		"a week of steady growth":         {"Deployment/a", []api.Peak{{Bytes: 9, WatchedSeconds: 168 * hour, HeldSeconds: 15 * hour}}, nil, "still be growing"},
		"a new peak on another node":      {"Deployment/a", []api.Peak{held, {Bytes: 900 * mebibyte, WatchedSeconds: 60}}, nil, "still be growing"},
		"a new, small pod":                {"Deployment/a", []api.Peak{held, {Bytes: mebibyte, WatchedSeconds: 60}}, nil, ""},
		"a pod that its limit stopped":    {"Deployment/a", []api.Peak{cutShort}, nil, "over a limit"},
		"the same after a higher limit":   {"Deployment/a", []api.Peak{cutShort, raisedSince}, nil, ""},
		"a Job that has run":              {"Job/a", []api.Peak{{Bytes: 9, Completed: 1}}, nil, ""},
		"a CronJob that has run twice":    {"CronJob/a", []api.Peak{{Bytes: 9, Completed: 2}}, nil, "too briefly"},
		"one that has run on three nodes": {"CronJob/a", []api.Peak{{Bytes: 9, Completed: 1}, {Bytes: 5, Completed: 1}, {Bytes: 2, Completed: 1}}, nil, ""},
	} {
		w := suggest(c.workload, []string{"main"}, c.unseen, c.peaks...)
		if !strings.Contains(w.Withheld, c.withheld) || (c.withheld == "") != (len(w.Suggestion) > 0) {
			t.Errorf("%s: it suggests %v, or says %q", name, w.Suggestion, w.Withheld)
		}
	}
}

func TestTheLargestContainerCarriesTheEmptyDirs(t *testing.T) {
	w := suggest("Job/a", []string{"proxy", "app"}, nil, api.Peak{Bytes: 1235 * mebibyte, Completed: 1, Containers: map[string]int64{"proxy": mebibyte, "app": 30 * mebibyte}})
	if diff := cmp.Diff([]Values{{"proxy", "1Mi", "64Mi"}, {"app", "1300Mi", "2400Mi"}}, w.Suggestion); diff != "" {
		t.Error(diff)
	}
}
