package why_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/cmd/internal/why"
)

const (
	pod, claim, volume, node = "pods/db", "persistentvolumeclaims/data", "persistentvolumes/disk", "nodes/a"

	mountsData = `nodeName: a, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
		containers: [{name: app, volumeMounts: [{name: data, mountPath: /data}]}]`
	isReady   = `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`
	isPending = `status: {phase: Pending}`
	crashes   = `status: {phase: Running, containerStatuses: [{name: app, state: {terminated: {reason: Error, exitCode: 1}}}]}`
	wantsOnce = `spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
)

// healthyWith returns a ready pod with a bound claim, after some changes.
func healthyWith(changes objects) objects {
	all := objects{
		node:   `status: {conditions: [{type: Ready, status: "True"}]}`,
		pod:    "spec: {" + mountsData + "}, " + isReady,
		claim:  "spec: {volumeName: disk}, status: {phase: Bound}",
		volume: "status: {phase: Bound}",
	}
	maps.Copy(all, changes)
	return all
}

// waitingWith returns a pod that has not started, and one Warning on it.
func waitingWith(reason, message string) objects {
	return objects{pod: "spec: {" + mountsData + "}, " + isPending, "events/last": fmt.Sprintf("type: Warning, reason: %s, message: %q", reason, message)}
}

func TestAnAllClearNamesWhatItCouldNotCheck(t *testing.T) {
	for _, key := range []string{pod, claim} {
		if a, whole := healthyWith(nil).ask(t, key); a.State != why.Healthy || !strings.Contains(strings.Join(a.Unchecked, ""), "it has no agent") {
			t.Errorf("%s: %s", key, whole)
		}
	}
}

func TestANodeGetsNoAllClearWhileAnythingThatCouldHoldItIsUnread(t *testing.T) {
	for _, resource := range []string{"nothing", "pods", "poddisruptionbudgets", "volumeattachments", "persistentvolumes"} {
		if a, whole := healthyWith(objects{"forbidden": resource}).ask(t, node); (a.State == why.Healthy) != (resource == "nothing") {
			t.Errorf("with %s forbidden: %s", resource, whole)
		}
	}
}

func TestTheFlagsThatADrainNeedsAreInTheSummary(t *testing.T) {
	a, _ := healthyWith(objects{pod: "spec: {nodeName: a, volumes: [{name: tmp, emptyDir: {}}]}, " + isReady}).ask(t, node)
	if !strings.Contains(a.Summary, "refuses without --force and --delete-emptydir-data") {
		t.Error(a.Summary)
	}
}

func TestAFullClaimIsOneProblemAndItsRemedyHasARisk(t *testing.T) {
	full := api.Volume{Namespace: "shop", Claim: "data", Warnings: []api.Warning{{Reason: api.WarningFull, Message: "is full."}, {Reason: api.WarningFilling}}}
	a, whole := healthyWith(nil).askWith(t, pod, func(string, string) (why.Reply, error) {
		return why.Reply{Report: &api.Report{Volumes: []api.Volume{full}}}, nil
	})
	if len(a.Problems) != 1 || !strings.Contains(a.Problems[0].Risk, "is lost") {
		t.Error(whole)
	}
}

func TestANodeWithAHungVolumeGetsNoAllClear(t *testing.T) {
	a, whole := healthyWith(objects{node: `status: {conditions: [{type: Ready, status: "True"}, {type: VolumeUnresponsive, status: "True"}]}`}).ask(t, node)
	if a.State != why.Stuck {
		t.Error(whole)
	}
}

func TestAnEventIsNotPassedOffAsTheLog(t *testing.T) {
	a, whole := healthyWith(objects{
		pod:           "spec: {" + mountsData + "}, status: {phase: Running, containerStatuses: [{name: app, state: {running: {}}}]}",
		"events/last": `type: Warning, reason: Unhealthy, message: "Readiness probe failed: no space left on device"`,
		"log":         "all is well",
	}).ask(t, pod)
	if len(a.Problems) != 1 || a.Problems[0].Realm != why.Storage || strings.Contains(whole, "Its log") {
		t.Error(whole)
	}
}

func TestAnEvictionIsPutDownToWhatGrew(t *testing.T) {
	const (
		history = `{id: "7", summary: it filled up, details: {disks: [{owners: [{kind: Pods, name: %s, detail: EmptyDir tmp}]}],
			lost: [{pod: shop/db, time: "%s-01-01T00:00:00Z", grew: Most was in its log.}]}}`
		spec = `spec: {nodeName: a, containers: [{name: app}, {name: proxy, resources: {limits: {ephemeral-storage: 8Mi}}}]}`
	)
	for _, c := range []struct{ message, grewMost, year, want, unwanted string }{
		{"Pod ephemeral local storage usage exceeds the total limit of containers 8Mi.", "none", "2021", "proxy 8Mi. The files of app count", "was short"},
		{"Container proxy exceeded its local ephemeral storage limit 8Mi.", "none", "2021", "Most was in its log.", "The files of app"},
		{"Usage of EmptyDir volume tmp exceeds the limit 8Mi.", "none", "2021", "limit of its own", "was short"},
		{"The node was low on resource: ephemeral-storage.", "shop/hog", "2021", "it filled up", "This pod is what grew"},
		{"The node was low on resource: ephemeral-storage.", "shop/db", "2021", "Its largest part was EmptyDir tmp", "a request"},
		{"The node was low on resource: inodes.", "shop/db", "2019", "See what filled the node", "it filled up"},
		{"Pod was rejected: The node had condition: [DiskPressure].", "none", "2019", "was short", "limit of its own"},
	} {
		_, whole := healthyWith(objects{
			pod: fmt.Sprintf("%s, status: {phase: Failed, reason: Evicted, message: %q}", spec, c.message), "history": fmt.Sprintf(history, c.grewMost, c.year),
		}).ask(t, pod)
		if !strings.Contains(whole, c.want) || strings.Contains(whole, c.unwanted) {
			t.Errorf("%s: %s", c.message, whole)
		}
	}
}

// The pod grew most, but long before: the summary blames the pod that then filled the disk, and so must the remedy.
func TestAnEvictedPodIsNotBlamedBesideTheLatecomer(t *testing.T) {
	_, whole := healthyWith(objects{
		pod: `spec: {nodeName: a}, status: {phase: Failed, reason: Evicted, message: "The node was low on resource: ephemeral-storage."}`,
		"history": `{id: "7", details: {lost: [{pod: shop/db, time: "2021-01-01T00:00:00Z"}], disks: [{capacityBytes: 100, owners: [
			{kind: Pods, name: shop/db, grewBytes: 40}, {kind: Pods, name: shop/hog, grewBytes: 15, latelyBytes: 15}]}]}}`,
	}).ask(t, pod)
	if strings.Contains(whole, "This pod is what grew") || !strings.Contains(whole, "was a bystander") {
		t.Error(whole)
	}
}

func TestAResizeWithNoEventIsTimedFromTheRequest(t *testing.T) {
	for age, want := range map[time.Duration]why.State{time.Second: why.Waiting, time.Hour: why.Stuck} {
		a, whole := healthyWith(objects{claim: fmt.Sprintf(`
			metadata: {name: data, namespace: shop, managedFields: [
				{time: "2020-01-01T00:00:00Z", fieldsV1: {"f:spec": {"f:accessModes": {}}}},
				{time: %q, fieldsV1: {"f:spec": {"f:resources": {"f:requests": {"f:storage": {}}}}}}]},
			spec: {volumeName: disk, resources: {requests: {storage: 20Gi}}}, status: {phase: Bound, capacity: {storage: 10Gi}}`,
			time.Now().Add(-age).Format(time.RFC3339))}).ask(t, claim)
		if a.State != want {
			t.Errorf("after %s: %s", age, whole)
		}
	}
}

func TestAPendingPodThatHasTheVolumeIsNamed(t *testing.T) {
	changes := waitingWith("FailedAttachVolume", `Multi-Attach error for volume "disk"`)
	changes["pods/old"] = `spec: {nodeName: b, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}, ` + isPending
	changes["nodes/b"] = `status: {conditions: [{type: Ready, status: "True"}]}`
	changes["volumeattachments/on-b"] = `spec: {nodeName: b, source: {persistentVolumeName: disk}}, status: {attached: true}`
	if _, whole := healthyWith(changes).ask(t, pod); !strings.Contains(whole, "shop/old has it on b") {
		t.Error(whole)
	}
}

func TestTwoVolumesThatAreStuckAlikeAreBothNamed(t *testing.T) {
	const attachment = `metadata: {name: %s, deletionTimestamp: "2020-01-01T00:00:00Z"}, spec: {nodeName: a, source: {persistentVolumeName: %[1]s}}`
	a, whole := objects{
		node:                    `status: {conditions: [{type: Ready, status: "True"}]}`,
		"volumeattachments/one": fmt.Sprintf(attachment, "one"), "volumeattachments/two": fmt.Sprintf(attachment, "two"),
	}.ask(t, node)
	if len(a.Problems) != 2 {
		t.Error(whole)
	}
}

func TestAWorkloadInALoopOfEvictionsGetsNoAllClear(t *testing.T) {
	const ownedBy = `metadata: {name: %s, namespace: shop, ownerReferences: [{kind: ReplicaSet, uid: %s, controller: true}]}, spec: {nodeName: a}, `
	for _, c := range []struct {
		ago      time.Duration
		template string
		want     why.State
	}{{time.Minute, "same", why.Stuck}, {time.Minute, "changed", why.Healthy}, {time.Hour, "same", why.Healthy}} {
		a, whole := healthyWith(objects{
			"deployments/web": `status: {readyReplicas: 1, updatedReplicas: 1}`,
			pod:               fmt.Sprintf(ownedBy, "db", c.template) + isReady,
			"pods/lost": fmt.Sprintf(ownedBy+`status: {phase: Failed, reason: Evicted, message: "Usage of EmptyDir volume tmp exceeds the limit 8Mi.",
				conditions: [{type: Ready, status: "False", lastTransitionTime: %q}]}`, "lost", "same", time.Now().Add(-c.ago).Format(time.RFC3339)),
		}).ask(t, "deployments/web")
		if a.State != c.want || !strings.Contains(whole, "has evicted 1 of its pods") {
			t.Errorf("%+v: %s", c, whole)
		}
	}
}

func TestAJobIsNotHealthyForItsEarlierSuccesses(t *testing.T) {
	for status, want := range map[string]why.State{
		`succeeded: 5`: why.Healthy, `succeeded: 2, ready: 1`: why.Healthy, `succeeded: 2`: why.Waiting,
		`succeeded: 2, conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded, message: It gave up.}]`: why.Stuck,
	} {
		if a, whole := (objects{"jobs/load": "spec: {completions: 5, parallelism: 1}, status: {" + status + "}"}).ask(t, "jobs/load"); a.State != want {
			t.Errorf("%s: %s", status, whole)
		}
	}
}

func TestASubPathIsComparedAsAPath(t *testing.T) {
	for subPath, want := range map[string]why.State{"./a.conf": why.Healthy, ".": why.Healthy, "a.conf/": why.Healthy, "./b.conf": why.Stuck} {
		a, whole := healthyWith(objects{pod: fmt.Sprintf(`spec: {nodeName: a, volumes: [{name: conf, configMap: {name: conf, items: [{key: k, path: a.conf}]}}],
			containers: [{name: app, volumeMounts: [{name: conf, subPath: %q}]}]}, `, subPath) + isReady}).ask(t, pod)
		if a.State != want {
			t.Errorf("%s: %s", subPath, whole)
		}
	}
}

func TestAPodBetweenTwoCrashesGetsNoAllClearUntilItOutlivesTheLast(t *testing.T) {
	for runningFor, want := range map[time.Duration]why.State{time.Second: why.Stuck, time.Minute: why.Healthy} {
		a, whole := healthyWith(objects{"log": "write /data/a: No space left on device", pod: fmt.Sprintf(`spec: {%s}, status: {phase: Running,
			conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: app, ready: true, restartCount: 3, state: {running: {startedAt: %q}},
			lastState: {terminated: {exitCode: 1, startedAt: "2020-01-01T00:00:00Z", finishedAt: "2020-01-01T00:00:05Z"}}}]}`,
			mountsData, time.Now().Add(-runningFor).Format(time.RFC3339))}).ask(t, pod)
		if a.State != want {
			t.Errorf("after %s: %s", runningFor, whole)
		}
	}
}

func TestWordsThatNoRuleKnowsAreQuoted(t *testing.T) {
	for reason, step := range map[string]why.Step{"FailedMount": why.Mount, "FailedMapVolume": why.Mount, "FailedAttachVolume": why.Attach, "FailedCreatePodSandBox": why.Start} {
		const words = "the moon is in the wrong phase"
		a, whole := healthyWith(waitingWith(reason, words)).ask(t, pod)
		if a.State != why.Stuck || a.Problems[0].Step != step || a.Problems[0].Quote.Words != words {
			t.Errorf("%s: %s", reason, whole)
		}
	}
}

func TestEachProblemIsNamedOnceWithItsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		changes      objects
		ask          string
		step         why.Step
		realm        why.Realm
		want, refuse string
	}{
		"a pod that waits with no Event left": {objects{pod: "spec: {" + mountsData + "}, " + isPending}, pod, why.Start, why.Undecided, "no Event that says why", ""},
		"a claim whose pod cannot mount it":   {waitingWith("FailedMount", "conflicting SELinux labels"), claim, why.Mount, why.Storage, "conflicting SELinux labels", ""},
		"an image volume": {objects{pod: `spec: {nodeName: a, volumes: [{name: model, image: {reference: "m:1"}}]},
			status: {phase: Pending, containerStatuses: [{name: app, state: {waiting: {reason: ErrImagePull, message: 'cannot pull "m:1"'}}}]}`,
		}, pod, why.Mount, why.Storage, "its volume model", ""},
		"a refused write with no fsGroup": {
			objects{pod: "spec: {" + mountsData + "}, " + crashes, "log": "mkdir /data/db: permission denied"}, pod, why.Run, why.Storage, "set fsGroup", "",
		},
		"a refused write in spite of fsGroup": {
			objects{pod: "spec: {securityContext: {fsGroup: 7}, " + mountsData + "}, " + crashes, "log": "mkdir /data/db: permission denied"},
			pod, why.Run, why.Storage, "no fsType", "set fsGroup",
		},
		"a refusal that names no mount": {
			objects{pod: "spec: {" + mountsData + "}, " + crashes, "log": "bind :80: permission denied"}, pod, why.Run, why.Undecided, "kubectl logs", "fsGroup",
		},
		"a mount inside one that is read-only": {objects{pod: `spec: {nodeName: a, containers: [{name: app, volumeMounts: [{name: outer, mountPath: /a}, {name: inner, mountPath: /a/b}]}]},
			status: {phase: Running, containerStatuses: [{name: app, state: {terminated: {reason: StartError, exitCode: 128, message: 'error mounting "/a/b": read-only file system'}}}]}`,
		}, pod, why.Mount, why.Storage, "the volume outer at /a, and the volume inner at /a/b", ""},
		"a driver with no CSIDriver object": {objects{
			pod: "spec: {" + mountsData + "}, " + isPending, volume: "spec: {csi: {driver: d, volumeHandle: h}}",
			"volumeattachments/" + cluster.AttachmentName("d", "h", "a"): "spec: {attacher: d, nodeName: a}",
		}, pod, why.Attach, why.Storage, "no CSIDriver object", ""},
		"a spare volume with other access modes": {objects{
			claim: wantsOnce, "storageclasses/local": "provisioner: kubernetes.io/no-provisioner",
			volume:                    "spec: {storageClassName: local, accessModes: [ReadWriteMany], capacity: {storage: 1Gi}}",
			"persistentvolumes/other": "spec: {storageClassName: fast}",
		}, claim, why.Bind, why.Storage, "offers ReadWriteMany", "volume other"},
		"a class that does not exist": {objects{claim: wantsOnce}, claim, why.Bind, why.Storage, "class local does not exist", ""},
		"two pods under two budgets": {objects{
			"pods/web": "spec: {nodeName: a}, " + isReady, "poddisruptionbudgets/one": "spec: {selector: {}}", "poddisruptionbudgets/two": "spec: {selector: {}}",
		}, node, why.Drain, why.NotStorage, "Several disruption budgets", ""},
		"a node that is short of space": {objects{
			node: `status: {conditions: [{type: DiskPressure, status: "True"}, {type: FilesystemNearlyFull, status: "True", message: 97% full}]}`,
		}, pod, why.Fill, why.Storage, "97% full", ""},
		"a node whose disk has failed": {
			objects{node: `status: {conditions: [{type: FilesystemFaulted, status: "True", message: read-only}]}`}, pod, why.Run, why.Storage, "read-only", "",
		},
		"a silent node": {objects{node: "status: {conditions: [{type: Ready, status: Unknown}]}"}, pod, why.Run, why.Storage, "Make sure that the machine is off", ""},
	} {
		t.Run(name, func(t *testing.T) {
			a, whole := healthyWith(c.changes).ask(t, c.ask)
			if a.State != why.Stuck || len(a.Problems) != 1 || a.Problems[0].Step != c.step || a.Problems[0].Realm != c.realm {
				t.Fatalf("want one problem at %s, in the realm %s: %s", c.step, c.realm, whole)
			}
			if !strings.Contains(whole, c.want) || c.refuse != "" && strings.Contains(whole, c.refuse) {
				t.Errorf("want %q, and not %q: %s", c.want, c.refuse, whole)
			}
		})
	}
}

func TestARunningPodThatIsAboutToBeLostGetsNoAllClear(t *testing.T) {
	for want, report := range map[string]api.Report{
		"90B of its storage limit of 100B": {NearLimits: []api.NearLimit{{Of: "pod", UsedBytes: 90, LimitBytes: 100}}},
		"its writes fail":                  {NearLimits: []api.NearLimit{{Of: "memory emptyDir cache", UsedBytes: 90, LimitBytes: 100}}},
		"refuses its writes":               {Eviction: api.Eviction{Capped: []string{"shop/db"}}},
		"first pods to be evicted":         {Eviction: api.Eviction{Victims: []string{"shop/db"}}},
	} {
		a, whole := healthyWith(nil).askWith(t, pod, func(string, string) (why.Reply, error) { return why.Reply{Report: &report}, nil })
		if a.State != why.Stuck || len(a.Problems) != 1 || a.Problems[0].Step != why.Fill || !strings.Contains(whole, want) {
			t.Errorf("want %q: %s", want, whole)
		}
	}
}

func TestAnotherPodsTroubleIsNotThisPods(t *testing.T) {
	report := api.Report{NearLimits: []api.NearLimit{{UID: "other"}}, Eviction: api.Eviction{Capped: []string{"shop/web"}, Victims: []string{"lab/db"}}}
	if a, whole := healthyWith(nil).askWith(t, pod, func(string, string) (why.Reply, error) { return why.Reply{Report: &report}, nil }); a.State != why.Healthy {
		t.Error(whole)
	}
}
