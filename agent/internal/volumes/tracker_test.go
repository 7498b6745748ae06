package volumes

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/stats"
)

const moment = 300 * time.Millisecond

func TestAHealthyReleaseIsTimedAndNeverExamined(t *testing.T) {
	withNode(t, func(n *testNode) {
		pod := n.inUse()
		n.startAgent()
		if v := n.expect(moment, api.PhaseInUse, "", false); v.PersistentVolume != "pv-1" || v.Claim != "data" || v.DeviceNumber == "" {
			n.t.Errorf("the entry is %+v", v)
		}
		n.client.ClearActions()
		n.expect(time.Hour, api.PhaseInUse, "", false)
		if actions := n.client.Actions(); len(actions) > 0 {
			n.t.Errorf("at rest the tracker asked for %v", actions)
		}

		deleteWithGrace(pod, time.Minute)
		stopContainer(pod)
		n.expect(moment, api.PhaseUnpublish, "", false)
		n.dropPod()
		n.unmount(staging)
		n.expect(9*time.Second, api.PhaseUnstage, "", false)
		n.list(false, false)
		if v := n.expect(4*time.Second, api.PhaseDetach, "", false); !v.Examined.IsZero() || len(v.Timeline) != 3 {
			n.t.Errorf("the entry is %+v", v)
		}
		n.detach()
		n.expectNone(2 * time.Second)

		times := n.tracker.ReleaseTimes()
		if len(times) != 3 || times[1].Phase != api.PhaseUnstage || times[1].Count != 1 || times[1].SumSeconds != 9 {
			n.t.Fatalf("the histograms are %+v", times)
		}
		for _, bucket := range times[1].Buckets {
			if (bucket.Count == 1) != (bucket.Seconds >= 9) {
				n.t.Errorf("9 s is counted %d times under %v", bucket.Count, bucket.Seconds)
			}
		}
		if events := n.posted(); len(events) > 0 {
			n.t.Errorf("it posted %+v", events)
		}
	})
}

func TestAGracePeriodDelaysTheReleaseButStopsProbesAtOnce(t *testing.T) {
	withNode(t, func(n *testNode) {
		pod := n.inUse()
		subPath := root + "/pods/" + podUID + "/volume-subpaths/pv-1/main/0"
		n.mountAt(subPath)
		n.mountAt("/data" + published(podUID))
		n.startAgent()
		n.expect(moment, api.PhaseInUse, "", false)
		if points := n.tracker.Releasing(); len(points) > 0 {
			n.t.Errorf("a volume in use is being released at %q", points)
		}
		deleteWithGrace(pod, time.Hour)
		n.stop() // the loop's own call has to tell, with no pass in between
		n.after(0)
		if got, want := n.tracker.Releasing(), []string{staging, published(podUID), subPath, "/data" + published(podUID)}; !slices.Equal(got, want) {
			n.t.Errorf("releasing %q; want %q", got, want)
		}
		n.startAgent()
		n.expect(time.Hour-time.Second, api.PhaseInUse, "", false)
		n.expect(time.Second+moment, api.PhaseUnpublish, "", false)
	})
}

func TestAnotherPodKeepsTheVolume(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.inUse().Status.Phase = corev1.PodSucceeded
		n.addPod(otherUID, "db-1")
		n.mount(published(otherUID))
		n.startAgent()
		n.expect(moment, api.PhaseUnpublish, "", false)
		if got := n.tracker.Releasing(); !slices.Equal(got, []string{published(podUID)}) {
			n.t.Errorf("releasing %q; want only the finished pod's mount", got)
		}
		n.unmount(published(podUID))
		if v := n.expect(time.Hour, api.PhaseInUse, "", false); !slices.Equal(v.Pods, []string{"shop/db-1"}) {
			n.t.Errorf("the pods are %q", v.Pods)
		}
	})
}

func TestAVolumeStagedForAStartingPodIsInUse(t *testing.T) {
	for name, denied := range map[string]bool{"named through its claim": false, "with every lookup denied": true} {
		t.Run(name, func(t *testing.T) {
			withNode(t, func(n *testNode) {
				n.inUse()
				n.unmount(published(podUID))
				if denied {
					n.client.PrependReactor("get", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("denied") })
				}
				n.startAgent()
				v := n.expect(time.Hour, api.PhaseInUse, "", false)
				if (v.Claim == "") != denied || (n.tracker.Problem() != "") != denied || len(n.client.Actions()) > 50 {
					n.t.Errorf("claim %q, problem %q, %d requests", v.Claim, n.tracker.Problem(), len(n.client.Actions()))
				}
			})
		})
	}
}

func TestAStuckVolumeIsAnnouncedOnceAcrossRestarts(t *testing.T) {
	withNode(t, func(n *testNode) {
		pod := n.inUse()
		n.write(root+"/pods/"+podUID+"/volumes/kubernetes.io~csi/pv-1/vol_data.json", "")
		n.startAgent()
		n.after(moment)
		pod.Status.Phase = corev1.PodFailed
		since := n.expect(3*time.Second, api.PhaseUnpublish, api.CauseMetadataMissing, false).Since
		time.Sleep(stuckAfter - 10*time.Second)
		n.startAgent()
		n.expect(5*time.Second, api.PhaseUnpublish, api.CauseMetadataMissing, false)
		n.expect(4*time.Second, api.PhaseUnpublish, api.CauseMetadataMissing, true)

		n.startAgent()
		if first := n.tracker.Update(n.facts); len(first) != 1 || !first[0].Stuck || first[0].Cause != api.CauseMetadataMissing || !first[0].Since.Equal(since) {
			n.t.Errorf("the first report after a restart has %+v", first)
		}
		n.expect(5*time.Second, api.PhaseUnpublish, api.CauseMetadataMissing, true)
		events := n.posted()
		if len(events) != 2 || !events[0].Warning || events[0].Object.Name != "" || events[1].Object.UID != "claim-uid" {
			n.t.Fatalf("the Events are %+v; want a Warning on the Node and one on the claim", events)
		}

		// Once it moves, the wait for the kubelet's next report is no alarm.
		n.dropPod()
		n.unmount(staging)
		n.expect(5*time.Second, api.PhaseUnstage, "", false)
		n.list(false, false)
		n.detach()
		n.expectNone(2 * time.Second)
		events = n.posted()
		if len(events) != 4 || events[3].Warning || len(n.tracker.ReleaseTimes()) > 0 {
			n.t.Errorf("the Events are %+v, and the histograms %+v", events, n.tracker.ReleaseTimes())
		}
	})
}

func TestAnArrivalKeepsItsAgeAcrossARestart(t *testing.T) {
	withNode(t, func(n *testNode) {
		taken := time.Now().Add(-time.Hour)
		pod := n.addPod(podUID, "db-0")
		pod.Spec.Containers = []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "d"}}}}
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, StartTime: new(metav1.NewTime(taken))}
		n.startAgent()
		n.after(time.Second)
		n.after(5 * time.Second)
		if list, _ := n.tracker.Arrivals(); len(list) != 1 || len(list[0].Timeline) == 0 || !list[0].Timeline[0].Time.Equal(taken) {
			n.t.Errorf("the volumes are %+v; want one that has waited since %v", list, taken)
		}
	})
}

func TestFilesBeneathAMountPointAreFound(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.inUse().Status.Phase = corev1.PodFailed
		n.mounts = slices.DeleteFunc(n.mounts, func(m stats.Mount) bool { return m.Point == published(podUID) })
		n.write(published(podUID)+"/left-behind", "")
		n.startAgent()
		n.expect(3*time.Second, api.PhaseUnpublish, api.CauseFilesBeneathMountpoint, false)
	})
}

func TestTheDriverIsNotBlamedBeforeTheKubeletHasTriedAgain(t *testing.T) {
	withNode(t, func(n *testNode) {
		pod := n.inUse()
		metadata := root + "/pods/" + podUID + "/volumes/kubernetes.io~csi/pv-1/vol_data.json"
		good, err := os.ReadFile(n.host.Path(metadata))
		n.must(err)
		n.write(metadata, "{")
		n.startAgent()
		n.after(moment)
		pod.Status.Phase = corev1.PodFailed
		n.expect(6*time.Second, api.PhaseUnpublish, api.CauseMetadataMissing, false)
		n.write(metadata, string(good))
		n.expect(3*time.Second, api.PhaseUnpublish, api.CauseUnknown, false)
		n.expect(10*time.Second, api.PhaseUnpublish, api.CauseDriverFailing, false)
	})
}

func TestAStagedVolumeWithNoPodIsNamedByItsAttachment(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.inUse()
		n.dropPod()
		n.list(false, true)
		n.startAgent()
		if v := n.expect(2*time.Second, api.PhaseLeaked, api.CauseKubeletForgot, false); v.PersistentVolume != "pv-1" || v.Claim != "data" {
			n.t.Errorf("the entry is %+v", v)
		}
		n.addPod(otherUID, "db-0")
		n.expect(moment, api.PhaseInUse, "", false)
	})
}

func TestAVolumeThatIsNeverListedHasNotLeaked(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.must(n.client.Tracker().Add(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(false)}}))
		n.mount(staging)
		n.startAgent()
		n.expect(moment, api.PhaseUnstage, "", false)
	})
}

func TestFoldersLeftByARebootAreNoVolumes(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.mount(staging)
		n.mount(published(podUID))
		n.mounts = n.mounts[:1]
		n.startAgent()
		n.expectNone(time.Hour)
		if actions := n.client.Actions(); len(actions) > 0 {
			n.t.Errorf("the tracker asked for %v", actions)
		}
	})
}

func TestALostViewRaisesNoAlarm(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.inUse()
		n.startAgent()
		n.after(moment)
		delete(n.view.Pods, podUID)
		n.view.Problem = "cannot watch the pods"
		n.expect(time.Hour, api.PhaseInUse, "", false)
		n.unmount(published(podUID))
		n.unmount(staging)
		if list := n.after(3 * time.Minute); len(list) != 1 || list[0].Stuck {
			n.t.Errorf("on a stale list of volumes in use, the report has %+v", list)
		}
	})
}

func TestAPodThatTheViewHasYetToShowIsNoLeak(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.must(n.client.Tracker().Add(n.attachment()))
		n.list(false, true)
		n.startAgent()
		n.after(moment)
		n.mount(staging)
		n.expect(5*time.Second, api.PhaseInUse, "", false)
		n.mount(published(podUID))
		n.expect(45*time.Second, api.PhaseInUse, "", false)
		// No watch stays silent for this long, so there is no such pod.
		n.expect(20*time.Second, api.PhaseLeaked, api.CauseKubeletForgot, false)
	})
}

func TestADetachThatIsRefused(t *testing.T) {
	withNode(t, func(n *testNode) {
		n.inUse()
		n.startAgent()
		n.after(moment)
		n.dropPod()
		n.unmount(staging)
		n.list(false, false)
		refused := n.attachment()
		refused.DeletionTimestamp, refused.Status.DetachError = new(metav1.Now()), &storagev1.VolumeError{Message: "rate exceeded"}
		n.must(n.client.Tracker().Update(storagev1.SchemeGroupVersion.WithResource("volumeattachments"), refused, ""))
		n.expect(2*time.Second, api.PhaseDetach, api.CauseDetachFailing, false)
		n.after(20 * time.Minute)
		n.client.ClearActions()
		n.expect(10*time.Minute, api.PhaseDetach, api.CauseDetachFailing, true)
		if requests := len(n.client.Actions()); requests > 21 {
			n.t.Errorf("%d requests in ten minutes; want one in 30 s", requests)
		}
		n.detach()
		n.expectNone(time.Minute)
	})
}

func TestAFolderThatCannotBeReadHidesNoOtherVolume(t *testing.T) {
	withNode(t, func(n *testNode) {
		pod := n.inUse()
		n.must(os.MkdirAll(n.host.Path(root+"/pods/"+otherUID), 0o700))
		n.must(os.Symlink("volumes", n.host.Path(root+"/pods/"+otherUID+"/volumes")))
		pod.Status.Phase = corev1.PodFailed
		n.startAgent()
		n.expect(moment, api.PhaseUnpublish, "", false)
		if n.tracker.Problem() == "" {
			n.t.Error("the folder goes unmentioned")
		}
	})
}

func TestInlineVolumesOfOneNameStayApart(t *testing.T) {
	withNode(t, func(n *testNode) {
		for uid, name := range map[string]string{podUID: "a", otherUID: "b"} {
			pod := n.addPod(types.UID(uid), name)
			pod.Spec.Volumes = []corev1.Volume{{Name: "share", VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{}}}}
			n.mountAt(root + "/pods/" + uid + "/volumes/kubernetes.io~nfs/share")
		}
		n.startAgent()
		n.after(moment)
		delete(n.view.Pods, podUID)
		list := n.after(moment)
		if len(list) != 2 || list[0].Name() != "shop/a:share" || list[0].Phase != api.PhaseUnpublish || list[1].Pending() || len(n.client.Actions()) > 0 {
			n.t.Errorf("the volumes are %+v, after the requests %v", list, n.client.Actions())
		}
	})
}
