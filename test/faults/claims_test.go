//go:build e2e

package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// A hundred claims all fail to arrive, then all fill up, and then all leave at once.
func TestCrowdOfClaims(t *testing.T) {
	const pods, claimsEach, all, maxMessage, maxResident = 10, 10, 100, 2048, 100 << 20
	tr := begin(t, lab.Separate(t, enforcing()))
	driver := tr.NewDriver(lab.DriverOptions{})
	var volumes []lab.Volume
	for p := range pods {
		var uses []lab.PodOption
		for c := range claimsEach {
			vol := driver.NewVolume(fmt.Sprintf("crowd-%d-%d-%s", p, c, strings.Repeat("x", 50)), lab.VolumeOptions{Size: 16 << 20})
			[]func(lab.Call){vol.Hang, vol.Fail}[c%2](lab.Stage)
			volumes, uses = append(volumes, vol), append(uses, vol.Use)
		}
		tr.Create(tr.NewPod(fmt.Sprint("crowd-", p), `for d in /crowd-*; do cat /dev/zero >$d/f; done`, uses...))
	}
	waitForAll := func(what string, is func(api.Volume) bool) {
		t.Helper()
		testenv.Within(t, 5*testenv.Patience, "every claim to be "+what, func() error {
			r, err := tr.TryReport()
			found := slices.DeleteFunc(slices.Concat(r.Arrivals, r.Volumes), func(v api.Volume) bool { return v.Driver != driver.Name || !is(v) })
			if err == nil && len(found) != all {
				err = fmt.Errorf("%d are", len(found))
			}
			return err
		})
	}
	claimsShow := func(phrase string) {
		t.Helper()
		tr.Eventually("the plugin to say of each claim: "+phrase, func() error {
			if out := tr.Plugin("claims", "-n", tr.Namespace); strings.Count(out.Stdout, phrase) != all {
				return fmt.Errorf("it gave %s", out)
			}
			return nil
		})
	}

	stuck := func(v api.Volume) bool {
		return v.Stuck && v.Phase == api.PhaseStage && v.Cause == api.CauseMountFailing
	}
	waitForAll("stuck", stuck)
	if message := tr.WaitCondition(api.VolumeMountStuck, api.StatusTrue).Message; len(message) > maxMessage {
		t.Errorf("the condition's message has %d bytes", len(message))
	}
	tr.Try("kill", "-KILL", fmt.Sprint(tr.AgentPID()))
	waitForAll("stuck for the next agent too", stuck)
	claimsShow("Stuck in Stage: MountFailing")

	for _, vol := range volumes {
		vol.Heal(lab.Stage)
	}
	waitForAll("full", func(v api.Volume) bool {
		return slices.ContainsFunc(v.Warnings, func(w api.Warning) bool { return w.Reason == api.WarningFull })
	})
	claimsShow(string(api.WarningFull))
	for _, vol := range volumes {
		tr.WaitWarning("PersistentVolumeClaim", vol.Claim, string(api.WarningFull))
	}
	if err := residentAtMost(tr.Scrape(), maxResident); err != nil {
		t.Error(err)
	}

	tr.Kubectl("delete", "pods", "--wait=false", "--selector", "app notin (rests,churns)")
	for _, vol := range volumes {
		vol.WaitReleased()
	}
	if _, failed := driver.Unmounts(); len(failed) > 0 {
		t.Errorf("unmounts failed: %q", failed)
	}
	// So many releases at once can take longer than the lab's short --stuck-after.
	tr.end(api.VolumeMountStuck, api.VolumeUnmountStuck)
}
