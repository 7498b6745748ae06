package diskio

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux/block"
)

var (
	saturated = load{writes: 200, kibibytesEach: 4, waits: 8}
	hog       = load{writes: 180, kibibytesEach: 4, waits: 1}
	starved   = load{writes: 10, kibibytesEach: 4, waits: 0.9}
	light     = load{writes: 2, kibibytesEach: 4, waits: 0.15}
	crowded   = loads{"": saturated, "hog": hog, "db": starved}
)

func TestVerdicts(t *testing.T) {
	half := load{writes: 100, kibibytesEach: 4, waits: 1}
	for name, c := range map[string]struct {
		loads loads
		// want is the cause and the culprit, "healthy" or "none".
		want, victims string
	}{
		"one user crowds out another": {crowded, "DiskCrowded shop/hog", "shop/db"},
		"a service does":              {loads{"": saturated, "backup.service": hog, "db": starved}, "DiskCrowded backup.service", "shop/db"},
		"only a service waits":        {loads{"": saturated, "hog": hog, "kubelet.service": starved}, "DiskCrowded shop/hog", ""},
		"large requests count for more": {
			loads{"": {writes: 40, kibibytesEach: 512, waits: 8}, "hog": {writes: 20, kibibytesEach: 1024, waits: 1}, "db": {writes: 20, kibibytesEach: 4, waits: 1}},
			"DiskCrowded shop/hog", "shop/db",
		},
		"a pod waits for asynchronous I/O": {loads{"": saturated, "hog": hog, "db": {writes: 20, kibibytesEach: 4}}, "DiskCrowded shop/hog", "shop/db"},
		"a pod's cache is written back":    {loads{"": saturated, "hog": hog, "log": {writes: 20, kibibytesEach: 4, dirty: 64 << 10}}, "healthy", ""},
		"small requests that are merged make nobody the culprit": {
			loads{"": {writes: 36, kibibytesEach: 114, waits: 16}, "hog": {writes: 8, kibibytesEach: 256, waits: 1}, "db": {writes: 96, kibibytesEach: 20, waits: 0.5}},
			"DiskAtCeiling ", "shop/db shop/hog",
		},
		"two share a ceiling":                 {loads{"": saturated, "a": half, "b": half}, "DiskAtCeiling ", "shop/a shop/b"},
		"a pod rereads":                       {loads{"": {reads: 50, kibibytesEach: 128, waits: 2}, "a": {reads: 50, kibibytesEach: 128, waits: 1, rereads: 48}}, "Rereading shop/a", ""},
		"a pod reads once":                    {loads{"": {reads: 50, kibibytesEach: 128, waits: 2}, "a": {reads: 50, kibibytesEach: 128, waits: 1}}, "healthy", ""},
		"the only user waits":                 {loads{"": saturated, "hog": hog, "web": {writes: 1, kibibytesEach: 4, waits: 0.03}}, "healthy", ""},
		"a light user queues behind it":       {loads{"": saturated, "hog": hog, "db": light}, "DiskCrowded shop/hog", "shop/db"},
		"a light service does":                {loads{"": saturated, "hog": hog, "kubelet.service": light}, "healthy", ""},
		"a pod is held by a limit of its own": {loads{"": {writes: 200, kibibytesEach: 4, waits: 0.1}, "hog": hog, "db": starved}, "healthy", ""},
		"a pod waits for something else":      {loads{"": saturated, "hog": hog, "db": {waits: 1}}, "healthy", ""},
		"the disk answers quickly":            {loads{"": {writes: 20000, kibibytesEach: 4, waits: 8}, "hog": {writes: 18000, kibibytesEach: 4, waits: 1}, "db": starved}, "none", ""},
		"the disk completes nothing":          {loads{"": {}, "db": {waits: 1}}, "none", ""},
	} {
		t.Run(name, func(t *testing.T) {
			d := newRig(t).run(10*time.Second, true, c.loads).Disks[0]
			got, victims := map[bool]string{true: "healthy", false: "none"}[d.Healthy], ""
			if v := d.Verdict; v != nil {
				got, victims = string(v.Cause)+" "+v.Culprit.Name, strings.Join(v.Victims, " ")
			}
			if got != c.want || victims != c.victims {
				t.Errorf("got %q with the victims %q, want %q with %q: %s", got, victims, c.want, c.victims, d.Note)
			}
			var all api.IORates
			for _, u := range d.Users {
				all = all.Plus(u.IORates, 1)
			}
			if all != d.Activity.IORates {
				t.Errorf("the users add up to %+v, and the disk has %+v", all, d.Activity.IORates)
			}
		})
	}
}

// Ten times as many pods as a kubelet allows wait behind a service whose name has escape codes and shell syntax.
func TestACrowdOfVictimsBehindAHostileName(t *testing.T) {
	const pods, culprit = 1100, "\x1b[2J$(id)';.service"
	all := loads{"": {writes: 11 * pods, kibibytesEach: 4, waits: 1000}, culprit: {writes: 10 * pods, kibibytesEach: 4, waits: 1}}
	for i := range pods {
		all[fmt.Sprint("db-", i)] = load{writes: 1, kibibytesEach: 4, waits: 0.9}
	}
	r := newRig(t)
	v := r.run(8*time.Second, false, all).Disks[0].Verdict
	if v == nil || v.Cause != api.CauseDiskCrowded || !v.Slows("shop/db-1099") {
		t.Fatalf("the verdict is %+v", v)
	}
	if strings.Contains(v.Command, "\x1b") || len(strings.Join(v.Evidence, "")) > 1000 {
		t.Errorf("the command is %q, and the evidence %q", v.Command, v.Evidence)
	}
	if kept := (*r.slow.Load())[0].Users; len(kept) > maxUsersKept+1 {
		t.Errorf("the report keeps %d users", len(kept))
	}
}

func TestAPodThatGetsNothingThroughIsAVictim(t *testing.T) {
	r := newRig(t)
	r.run(4*time.Second, true, crowded)
	v := r.run(20*time.Second, true, loads{"": saturated, "hog": hog, "db": {kibibytesEach: 4, waits: 1}}).Disks[0].Verdict
	if !v.Slows("shop/db") || v.Slows("shop/hog") {
		t.Errorf("the verdict is %+v", v)
	}
}

func TestWithoutPressureThereAreNumbersAndNoVerdict(t *testing.T) {
	r := newRig(t)
	r.noPressure = true
	io := r.run(10*time.Second, true, crowded)
	if d := io.Disks[0]; d.Verdict != nil || d.Healthy || d.Users[0].Writes != hog.writes || !strings.Contains(strings.Join(io.Missing, ""), "psi=1") {
		t.Errorf("got %+v", io)
	}
}

func TestNoCgroupIsReadWhileNoDiskIsSlow(t *testing.T) {
	r := newRig(t)
	r.run(time.Minute, false, loads{"": {writes: 200, kibibytesEach: 4, waits: 0.1}, "hog": hog})
	if !r.cgroups.sampled.IsZero() {
		t.Error("the cgroups were read")
	}
	if v := r.run(8*time.Second, false, crowded).Disks[0].Verdict; v == nil {
		t.Error("there is no verdict after 8 s")
	}
}

func TestAPodThatWaitsALittleMakesNoIncident(t *testing.T) {
	r := newRig(t)
	if v := r.run(5*time.Minute, false, loads{"": saturated, "hog": hog, "db": light}).Disks[0].Verdict; !v.Slows("shop/db") || v.Lasting || len(r.events) > 0 {
		t.Errorf("the verdict is %+v, with the Events %+v", v, r.events)
	}
}

func TestASpellIsAnnouncedOnceAndEnds(t *testing.T) {
	r := newRig(t)
	if v := r.run(20*time.Second, false, crowded).Disks[0].Verdict; v.Lasting || len(r.events) > 0 {
		t.Fatalf("after 20 s the verdict is %+v, with the Events %+v", v, r.events)
	}
	if v := r.run(2*time.Minute, false, crowded).Disks[0].Verdict; !v.Lasting || len(r.events) != 2 {
		t.Fatalf("after 2 min the verdict is %+v, with the Events %+v", v, r.events)
	}
	for _, e := range r.events {
		other, reason := "db", "CrowdingDisk"
		if e.Object.Name == "db" {
			other, reason = "hog", "SlowDisk"
		}
		if e.Reason != reason || strings.Contains(e.Message, other) {
			t.Errorf("%s got %s: %s", e.Object.Name, e.Reason, e.Message)
		}
	}
	r.run(16*time.Second, false, loads{"": {writes: 10, kibibytesEach: 4}, "hog": {kibibytesEach: 4}, "db": {writes: 10, kibibytesEach: 4}})
	if slow := r.slow.Load(); slow != nil {
		t.Errorf("the disk is still slow: %+v", *slow)
	}
}

func TestANewCulpritIsNotBlamedForTheTimeBefore(t *testing.T) {
	r, half := newRig(t), load{writes: 100, kibibytesEach: 4, waits: 1}
	r.run(time.Minute, false, loads{"": saturated, "hog": half, "db": half})
	if v := r.run(10*time.Second, false, crowded).Disks[0].Verdict; v.Cause != api.CauseDiskCrowded || v.Lasting {
		t.Errorf("the verdict is %+v", v)
	}
}

func TestNeighboursShareOneQueue(t *testing.T) {
	volume, raid, a, b := block.Device{Name: "dm-0", Stacked: true}, block.Device{Name: "md0", Stacked: true}, block.Device{Name: "sda"}, block.Device{Name: "sdb"}
	multipath := block.Device{Name: "dm-1", Stacked: true, Shared: true}
	for want, stack := range map[string]block.Stack{"sdb": {b}, "sda": {volume, a}, "md0": {volume, raid, a, b}, "dm-1": {volume, multipath}, "dm-0": {volume, a, b}} {
		if got := queueOf(stack).Name; got != want {
			t.Errorf("%v has the queue of %s, want %s", stack, got, want)
		}
	}
}

func TestOnlyWorkThatCanWaitOrMoveGetsACommand(t *testing.T) {
	for _, c := range []struct{ controller, claim, want string }{
		{"", "", "kubectl delete pod hog -n shop"},
		{"Job", "", `kubectl patch job/owner -n shop -p '{"spec":{"suspend":true}}'`},
		{"ReplicaSet", "", "kubectl cordon n1 && kubectl delete pod hog -n shop"},
		{"ReplicaSet", "data", ""}, {"Job", "data", ""}, {"", "data", ""}, {"StatefulSet", "", ""}, {"DaemonSet", "", ""}, {"Cluster", "", ""},
	} {
		r := newRig(t)
		pod := r.pod("hog")
		if c.controller != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: map[string]string{"Job": "batch/v1", "ReplicaSet": "apps/v1"}[c.controller], Kind: c.controller, Name: "owner", Controller: new(true)}}
		}
		if c.claim != "" {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.claim}}}}
		}
		if v := r.run(10*time.Second, true, crowded).Disks[0].Verdict; v.Command != c.want || (v.Risk == "") != (c.want == "") {
			t.Errorf("for %s with the claim %q: got %q, with the risk %q", cmp.Or(c.controller, "a bare pod"), c.claim, v.Command, v.Risk)
		}
	}
}

func TestANameThatIsNotOnTheNodeIsRefused(t *testing.T) {
	r := newRig(t)
	io := r.run(10*time.Second, true, crowded)
	if own, err := r.node.Load().about(io, "shop/db"); err != nil || !slices.Equal(own.Asked, []string{"shop/db"}) || len(own.Disks) != 1 {
		t.Errorf("got %+v, %v", own, err)
	}
	if _, err := r.node.Load().about(io, "other/db"); err == nil {
		t.Error("a pod of another namespace was answered for")
	}
}

func FuzzIOStat(f *testing.F) {
	f.Add("253:0 8:16 rbytes=1 wbytes=2 rios=3 wios=4 dbytes=0 dios=0 cost.usage=9\n")
	f.Add("8:0 rbytes=99999999999999999999 wbytes=-1 rios= =\n")
	f.Fuzz(func(t *testing.T, content string) {
		for device, c := range parseIOStat(content) {
			if min(c.ReadBytes, c.WriteBytes, c.Reads, c.Writes) < 0 || strings.Contains(device, "=") {
				t.Errorf("%q has %+v", device, c)
			}
		}
	})
}

func FuzzBlkioAndPressure(f *testing.F) {
	f.Add("8:0 Read 4096\n8:0 Write -1\n8:0 Read 99999999999999999999\nTotal 4096\n")
	f.Add("some avg10=0.00 avg60=0.00 avg300=0.00 total=9223372036854775807\nfull total=1\n")
	f.Fuzz(func(t *testing.T, content string) {
		folder := testenv.WriteTree(t, map[string]string{
			"blkio.throttle.io_service_bytes_recursive": content, "blkio.throttle.io_serviced_recursive": content, "io.pressure": content,
		})
		buffer := make([]byte, 4096)
		byDevice, _ := readBlkio(folder, buffer)
		for device, c := range byDevice {
			if min(c.ReadBytes, c.WriteBytes, c.Reads, c.Writes) < 0 {
				t.Errorf("%q has %+v", device, c)
			}
		}
		if waited, _ := readPressure(folder+"/io.pressure", buffer); waited < 0 {
			t.Errorf("the tasks have waited for %s", waited)
		}
	})
}
