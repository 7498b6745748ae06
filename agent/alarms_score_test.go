//go:build bench

package agent_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/reference"
	"github.com/plimsoll-io/plimsoll/internal/harness/traces"
)

var publish = flag.Bool("publish", false, "write the score to docs/measurements.md")

// heldOut are the programs whose traces the forecast's constants were not chosen on.
var heldOut = []string{"redis", "etcd", "compiler"}

const (
	minute, hour, day = 60, 3600, 86400
	// A workload that does not leak is played for calmFor. It never comes near its line if nearShare of the disk stays above that.
	calmFor, nearShare = 2 * hour, 0.2
)

// peerRule fires when less than a share of the bytes or the inodes is free, and the last six hours' straight line reaches zero
// within ahead, if that is not zero, and both have held for a while.
type peerRule struct {
	inodes       bool
	share        float64
	ahead, holds int
}

// These are the earliest of kube-prometheus's rules on KubePersistentVolume* and NodeFilesystem*, with its thresholds.
var peerRules = map[bool][]peerRule{
	true:  {{false, 0.03, 0, minute}, {false, 0.15, 4 * day, hour}, {true, 0.03, 0, minute}, {true, 0.15, 4 * day, hour}},
	false: {{false, 0.05, 0, 30 * minute}, {false, 0.15, day, hour}, {true, 0.05, 0, hour}, {true, 0.4, day, hour}},
}

func (r replay) freeShare(second int, inodes bool) float64 {
	s := r.spaceAt(second)
	if inodes {
		return float64(s.InodesFree) / float64(s.Inodes)
	}
	return float64(s.AvailableBytes) / float64(s.CapacityBytes)
}

// predict is Prometheus's predict_linear over six hours, from up to 720 samples.
func (r replay) predict(now int, rule peerRule) float64 {
	var n, x, y, xx, xy float64
	for at := now; at >= max(now-6*hour, 0); at -= 30 {
		since, free := float64(at-now), r.freeShare(at, rule.inodes)
		n, x, y, xx, xy = n+1, x+since, y+free, xx+since*since, xy+since*free
	}
	slope := (n*xy - x*y) / (n*xx - x*x)
	return (y-slope*x)/n + slope*float64(rule.ahead)
}

func (r replay) peersFirstAlarm(seconds, tick int) int {
	rules := peerRules[r.isClaim]
	quietAt := make([]int, len(rules))
	for at := 0; at < seconds; at += max(tick, 30) {
		for i, rule := range rules {
			holds := r.freeShare(at, rule.inodes) < rule.share && (rule.ahead == 0 || r.predict(at, rule) < 0)
			if !holds {
				quietAt[i] = at
			} else if at-quietAt[i] >= rule.holds {
				return at
			}
		}
	}
	return never
}

// outcome returns when the line is reached, if it is, and the least share of the disk that stays above it.
func (r replay) outcome() (filledAt int, least float64) {
	bytesLine, inodesLine := 0.1, 0.05
	if r.isClaim {
		bytesLine, inodesLine = 0, 0
	}
	least = 1
	for second := 0; second < calmFor || r.trace.Leaks(); second++ {
		if least = min(least, r.freeShare(second, false)-bytesLine, r.freeShare(second, true)-inodesLine); least <= 0 {
			return second, 0
		}
	}
	return never, least
}

// score is one party's.
type score struct {
	falseAlarms, missed, ahead int
	minutesOfNotice            []float64
}

func (s *score) addFill(filledAt, alarmAt, othersAlarmAt int) {
	if alarmAt == never {
		s.missed, alarmAt = s.missed+1, filledAt
	} else if othersAlarmAt == never || alarmAt < othersAlarmAt {
		s.ahead++
	}
	s.minutesOfNotice = append(s.minutesOfNotice, float64(filledAt-alarmAt)/minute)
}

func (s *score) row(title string, calm int) string {
	slices.Sort(s.minutesOfNotice)
	fills := len(s.minutesOfNotice)
	return fmt.Sprintf("| %s | %d of %d | %d of %d | %d | %.1f |\n", title, s.falseAlarms, calm, s.missed, fills, s.ahead, s.minutesOfNotice[fills/2])
}

func scoreOf(t *testing.T, title string, replays []replay) string {
	var ours, peers score
	calm := 0
	for _, r := range replays {
		name := fmt.Sprintf("%s on %d GiB from %d%%", r.trace.Name, r.capacity/gibibyte, r.startPercent)
		switch filledAt, least := r.outcome(); {
		case filledAt != never:
			// The agent samples a disk that is changing every 2 s. A fill that takes days is played in longer ticks.
			tick := min(max(2, filledAt/5000), 30)
			our, peer := r.firstAlarm(t, filledAt, tick), r.peersFirstAlarm(filledAt, tick)
			ours.addFill(filledAt, our, peer)
			peers.addFill(filledAt, peer, our)
			if our == never || peer != never && peer <= our {
				t.Logf("%s: %s is full at %d s; our alarm is at %d and the peer's at %d", title, name, filledAt, our, peer)
			}
		case least >= nearShare:
			calm++
			if at := r.firstAlarm(t, calmFor, 2); at != never {
				ours.falseAlarms++
				t.Logf("%s: %s has a false alarm at %d s, and leaves %.0f%%", title, name, at, 100*least)
			}
			if r.peersFirstAlarm(calmFor, 2) != never {
				peers.falseAlarms++
			}
		}
	}
	return ours.row(title+": Plimsoll", calm) + peers.row(title+": kube-prometheus", calm)
}

func TestScore(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Alarms | False | Missed fills | Fills with more notice than the other | Median notice, min |\n|---|---|---|---|---|\n")
	for _, half := range []string{"tuning", "held out"} {
		t.Run(half, func(t *testing.T) {
			for _, kind := range []string{"Claims", "Node disks"} {
				var replays []replay
				for _, trace := range traces.All(t) {
					if slices.Contains(heldOut, strings.TrimSuffix(trace.Name, "-leak")) != (half == "held out") {
						continue
					}
					for _, gibibytes := range []int64{1, 2, 5, 20, 200} {
						for _, percent := range []int64{0, 25, 50, 70} {
							replays = append(replays, replay{trace, kind == "Claims", gibibytes * gibibyte, percent})
						}
					}
				}
				table.WriteString(scoreOf(t, kind+", "+half, replays))
			}
		})
	}
	if t.Log("\n" + table.String()); *publish {
		_, replace := reference.Section(t, "measurements.md", "forecast")
		replace(table.String())
	}
}
