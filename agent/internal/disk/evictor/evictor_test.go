package evictor

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/eviction"
	"github.com/plimsoll-io/plimsoll/internal/records"
)

func (r *rig) record(i int) records.Record {
	r.t.Helper()
	file, err := os.Open(r.report.Recent[i].File)
	if err != nil {
		r.t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	record, err := records.Read(file)
	if err != nil {
		r.t.Fatal(err)
	}
	return record
}

func TestObserveEvictsNobodyAndRecordsWhatTheKubeletDid(t *testing.T) {
	withRig(t, api.EvictionObserve, func(r *rig) {
		r.add("hog", 1000)
		r.rest().run(time.Minute).want("Evict", "shop/hog held 1000Mi")
		if got := r.eventReasons(); !slices.Equal(got, []string{"WouldEvict"}) || !slices.Equal(r.report.Victims, []string{"shop/hog"}) {
			r.t.Errorf("events %v, victims %v", got, r.report.Victims)
		}
		for name, message := range map[string]string{
			"a":   "The node was low on resource: ephemeral-storage. Threshold quantity: 1",
			"hog": "The node was low on resource: inodes.",
			"b":   "The node was low on resource: memory.",
		} {
			r.change(name, func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Message = corev1.PodFailed, message })
		}
		r.deliver()
		record := r.run(time.Second).record(0)
		if totals := r.report.Totals; totals.KubeletPlanned != 1 || totals.KubeletUnplanned != 1 || len(record.Kubelet) != 2 {
			r.t.Errorf("totals %+v, record %+v", totals, record.Kubelet)
		}
		if replay, _ := eviction.Decide(record.Facts, record.Memory); replay.Reason != record.Plan.Reason || replay.Decision != eviction.Evict {
			r.t.Errorf("the replay says %s: %s", replay.Decision, replay.Reason)
		}
	})
}

func TestEnforceEvictsThatVeryPodOnce(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.inKubeletsPlace()
		r.add("hog", 1000)
		r.rest().run(time.Second).want("WaitForReclaim", "shop/hog", "hog")
		if o := r.evictions[0].DeleteOptions; *o.GracePeriodSeconds != 5 || *o.Preconditions.UID != "uid-hog" {
			r.t.Errorf("asked with %+v", o)
		}
		if !r.record(0).Evicted || r.report.Totals.Evictions != 1 || len(r.events) != 2 || r.events[1].Object.UID != "uid-hog" {
			r.t.Errorf("report %+v, events %+v", r.report, r.events)
		}
		r.remove("hog")
		r.run(time.Minute).want("None", "", "hog")
	})
}

func TestAnAgentKilledMidEvictionStillWaitsForTheSpace(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.add("hog", 1000)
		r.run(time.Second)
		// The pod and its files are gone, and its blocks are not free yet: only the store tells.
		r.remove("hog")
		r.host += 1000 * mb
		r.restart()
		r.run(25*time.Second).want("WaitForReclaim", "shop/hog", "hog")
		r.run(time.Minute).want("Futile", "left behind", "hog")
	})
}

func TestPodsThatStay(t *testing.T) {
	for name, c := range map[string]struct {
		change           func(*corev1.Pod)
		decision, phrase string
	}{
		"opted out":   {annotated(optOutAnnotation, "true"), "Blocked", optOutAnnotation},
		"a DaemonSet": {ownedBy("DaemonSet"), "Blocked", "DaemonSet"},
		"critical":    {func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(criticalPriority)) }, "Futile", "critical"},
		"static":      {annotated(corev1.MirrorPodAnnotationKey, "on-disk"), "Futile", "static"},
		"terminating": {terminating, "WaitForReclaim", "leaving already"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, api.EvictionEnforce, func(r *rig) {
				r.add("hog", 1150, c.change)
				r.run(20*time.Second).want(c.decision, c.phrase)
				if got := r.eventReasons(); !slices.Equal(got, []string{"Eviction" + c.decision}) {
					r.t.Errorf("events %v", got)
				}
			})
		})
	}
}

func TestWhatEvictionDoesNotFreeIsNotCounted(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.add("hog", 1150)
		r.parts["uid-hog"][0].Kind = api.PartHostPath
		r.rest().run(time.Minute).want("Futile", "outside the pods")
	})
}

func TestAHogIsStoppedWhereAnEvictionFreesNothing(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.inKubeletsPlace()
		r.add("hog", 1050)
		r.parts["uid-hog"][0].Kind = api.PartHostPath
		r.run(time.Second).want("WaitForReclaim", "", "hog")
	})
	for _, readOnly := range []bool{false, true} {
		withRig(t, api.EvictionEnforce, func(r *rig) {
			r.inKubeletsPlace()
			r.add("hog", 0, func(pod *corev1.Pod) {
				claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data", ReadOnly: readOnly}
				pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
			})
			r.host, r.garbage = 1590*mb, []api.Owner{{Kind: api.OwnerClaim, Name: "shop/data", Pods: []string{"shop/hog"}}}
			for range 100 {
				r.host, r.garbage[0].UsedBytes = r.host+mb, r.garbage[0].UsedBytes+mb
				r.run(tick)
			}
			if (len(r.evictions) == 0) != readOnly {
				r.t.Errorf("with a claim that is read-only %v, there were %d evictions: %s", readOnly, len(r.evictions), r.report.Reason)
			}
		})
	}
}

func TestEnforceAloneActsAheadOfTheKubelet(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.add("hog", 990)
		if r.run(time.Second).want("WaitForReclaim", "", "hog"); !r.record(0).Plan.Pressure.Early || r.report.Problem != "" {
			r.t.Errorf("the plan was %+v, and the problem is %q", r.record(0).Plan, r.report.Problem)
		}
	})
}

func TestABudgetBlocksUntilItAllows(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		budgets := r.client.PolicyV1().PodDisruptionBudgets("shop")
		budget := &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: "keep"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "hog"}}},
		}
		if _, err := budgets.Create(r.t.Context(), budget, metav1.CreateOptions{}); err != nil {
			r.t.Fatal(err)
		}
		r.add("hog", 1000)
		r.run(time.Minute).want("Blocked", "the disruption budget keep")
		budget.Status.DisruptionsAllowed = 1
		if _, err := budgets.Update(r.t.Context(), budget, metav1.UpdateOptions{}); err != nil {
			r.t.Fatal(err)
		}
		r.run(6*time.Second).want("WaitForReclaim", "", "hog")
	})
}

func TestAFailedEvictionIsRetriedAndCostsNoOtherPod(t *testing.T) {
	for decision, answer := range map[string]error{
		"Blocked":        apierrors.NewTooManyRequests("it would violate a budget", 0),
		"WaitForReclaim": errors.New("connection reset"),
	} {
		withRig(t, api.EvictionEnforce, func(r *rig) {
			r.answer = answer
			r.add("hog", 1000)
			r.rest().run(9*time.Second).want(decision, "shop/hog", "hog")
			r.answer = nil
			r.run(8*time.Second).want("WaitForReclaim", "", "hog", "hog")
			if totals := r.report.Totals; totals.Evictions != 1 || totals.Failures != 1 || r.events[0].Reason != "EvictionFailed" {
				r.t.Errorf("totals %+v, events %v", totals, r.eventReasons())
			}
		})
	}
}

func TestASilentWatchCostsNoPod(t *testing.T) {
	for name, behindItsBack := range map[string]func(*rig){
		"another pod is leaving": func(r *rig) { r.change("a", terminating) },
		"the victim opts out":    func(r *rig) { r.change("hog", annotated(optOutAnnotation, "true")) },
		"the victim is replaced": func(r *rig) { r.change("hog", func(pod *corev1.Pod) { pod.UID = "new" }) },
		"the node is paused": func(r *rig) {
			r.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{kube.PausedAnnotation: "true"}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, api.EvictionEnforce, func(r *rig) {
				r.add("hog", 1000)
				behindItsBack(r)
				if r.run(20 * time.Second); len(r.evictions) > 0 || r.report.Totals.Failures == 0 {
					r.t.Errorf("%d evictions, %d failures", len(r.evictions), r.report.Totals.Failures)
				}
			})
		})
	}
}

func TestAServerThatThrottlesIsAskedLessAndLess(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		throttling, lists := true, 0
		r.client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			lists++
			return throttling, nil, apierrors.NewTooManyRequests("slow down", 1)
		})
		r.add("hog", 1000)
		if r.run(2 * time.Minute); len(r.evictions) > 0 || lists < 5 || lists > 12 {
			r.t.Fatalf("%d evictions after %d lists", len(r.evictions), lists)
		}
		throttling = false
		if r.run(longestRecheck + time.Second); len(r.evictions) == 0 {
			r.t.Errorf("nobody went: %s", r.report.Reason)
		}
	})
}

func TestNobodyIsEvictedWhilePausedOrBlind(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.add("hog", 1000)
		r.view.Problem = "cannot watch the pods"
		r.run(time.Minute).want("WaitForFreshStats", "cannot watch the pods")
		r.node.Annotations = map[string]string{kube.PausedAnnotation: "true"}
		r.deliver()
		r.run(time.Minute).want("Blocked", kube.PausedAnnotation)
		r.node.Annotations, r.kubelet.Eviction.Assumed = nil, true
		r.run(time.Minute).want("Blocked", "could not be read")
		r.kubelet.Eviction.Assumed = false
		r.run(time.Second).want("WaitForReclaim", "", "hog")
	})
}

func TestAnOwnerWhosePodsKeepComingBackIsBackedOffEvenAcrossARestart(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.inKubeletsPlace()
		for _, name := range []string{"web-1", "web-2"} {
			r.add(name, 1000, ownedBy("ReplicaSet"))
			r.run(time.Second).remove(name)
			r.run(time.Second)
		}
		r.restart()
		r.add("web-3", 1000, ownedBy("ReplicaSet"))
		clear(r.wroteAt) // A disk that it still filled could not wait.
		r.run(firstBackOff-5*time.Second).want("Blocked", "keep coming back", "web-1", "web-2")
		r.run(5*time.Second).want("WaitForReclaim", "", "web-1", "web-2", "web-3")
	})
}

func TestSiblingsAreNotBackedOffButTheLimitHolds(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.options.Limit = 3
		r.restart()
		names := []string{"web-1", "web-2", "web-3", "web-4"}
		for _, name := range names {
			r.add(name, 25, ownedBy("ReplicaSet"))
		}
		r.host = 1590 * mb
		r.rest()
		for _, name := range names[:3] {
			r.run(time.Second).remove(name)
		}
		r.run(time.Second).want("Blocked", "--eviction-limit", names[:3]...)
	})
}

func TestRefusedAttemptsCountAgainstTheLimit(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.options.Limit, r.answer = 3, apierrors.NewTooManyRequests("a webhook says no", 0)
		r.restart()
		r.add("hog", 1000)
		r.run(5*time.Minute).want("Blocked", "--eviction-limit", "hog", "hog", "hog")
	})
}

func TestAReturningHogIsNotLeftToTheKubelet(t *testing.T) {
	withRig(t, api.EvictionEnforce, func(r *rig) {
		r.inKubeletsPlace()
		names := []string{"web-1", "web-2", "web-3", "web-4"}
		for _, name := range names {
			r.add(name, 1100, ownedBy("ReplicaSet"))
			r.run(time.Second).remove(name)
			r.run(time.Second)
		}
		r.want("None", "", names...)
	})
}

func TestARejectedSampleIsCountedOnce(t *testing.T) {
	withRig(t, api.EvictionObserve, func(r *rig) {
		r.add("hog", 1000)
		r.add("unmeasured", 0)
		delete(r.parts, "uid-unmeasured")
		clear(r.wroteAt)
		r.run(69*time.Second).want("WaitForFreshStats", "shop/unmeasured")
		if n := r.report.Totals.RejectedPodSamples; n != 1 {
			r.t.Errorf("%d samples were rejected", n)
		}
	})
}

func TestOffPlansNothing(t *testing.T) {
	withRig(t, api.EvictionOff, func(r *rig) {
		r.add("hog", 1000)
		if r.run(time.Minute).want("None", ""); len(r.client.Actions()) > 0 {
			r.t.Errorf("it called the API server: %v", r.client.Actions())
		}
	})
}

func TestAnUnreadableThresholdIsReported(t *testing.T) {
	withRig(t, api.EvictionObserve, func(r *rig) {
		r.kubelet.Eviction.Invalid = errors.New(`amount "plenty" is no number`)
		if problem := r.run(tick).report.Problem; !strings.Contains(problem, `"plenty"`) {
			r.t.Errorf("the problem is %q", problem)
		}
	})
}

func TestALineOfAFewBytesIsReportedInEveryMode(t *testing.T) {
	tiny := eviction.Thresholds{eviction.NodeBytes: {Quantity: 10}}
	for _, mode := range []api.EvictionMode{api.EvictionOff, api.EvictionObserve, api.EvictionEnforce} {
		withRig(t, mode, func(r *rig) {
			r.options.Hard = tiny
			r.restart()
			if problem := r.run(tick).report.Problem; !strings.Contains(problem, "nodefs.available<10 is only 10 bytes") {
				r.t.Errorf("%s: the problem is %q", mode, problem)
			}
		})
	}
	withRig(t, api.EvictionObserve, func(r *rig) {
		r.kubelet.Eviction.Hard = tiny
		if problem := r.run(tick).report.Problem; !strings.Contains(problem, "in the kubelet's settings") {
			r.t.Errorf("the problem is %q", problem)
		}
	})
}
