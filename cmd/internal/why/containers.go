package why

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/cluster"
	"github.com/plimsoll-io/plimsoll/internal/text"
)

func statusesOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func isRunning(c corev1.ContainerStatus) bool { return c.State.Running != nil }

// onItsWay has the reasons for which a container waits while nothing is wrong with it.
var onItsWay = []string{"", "ContainerCreating", "PodInitializing"}

// failingContainers returns the problems of the containers that cannot be made, or that keep ending.
func (q *Inquiry) failingContainers(pod *corev1.Pod) (problems []Problem) {
	for _, c := range statusesOf(pod) {
		waiting, ended := ptr.Deref(c.State.Waiting, corev1.ContainerStateWaiting{}), cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		backsOff := waiting.Reason == "CrashLoopBackOff" && ended != nil
		keepsEnding := c.RestartCount > 0 && !c.Ready
		hasFailed := c.State.Terminated != nil && (ended.ExitCode != 0 || keepsEnding)
		switch {
		case backsOff, hasFailed:
			problems = append(problems, q.crashing(pod, c, ended)...)
		case !slices.Contains(onItsWay, waiting.Reason):
			problems = append(problems, q.cannotBeMade(pod, c.Name, waiting))
		}
	}
	return problems
}

// betweenCrashes returns the storage problems of the containers that run now, but will probably end as they did before. A
// container in a crash loop with no readiness probe is ready between its crashes. It counts until it has outlived its last run.
func (q *Inquiry) betweenCrashes(pod *corev1.Pod) (problems []Problem) {
	const margin = 30 * time.Second
	for _, c := range statusesOf(pod) {
		last := c.LastTerminationState.Terminated
		keepsFailing := c.RestartCount > 1 && last != nil && last.ExitCode != 0
		if !keepsFailing || !isRunning(c) {
			continue
		}
		lastRun := min(last.FinishedAt.Sub(last.StartedAt.Time), complaintLasts)
		if q.now.Sub(c.State.Running.StartedAt.Time) < lastRun+margin {
			problems = append(problems, q.crashing(pod, c, last)...)
		}
	}
	return slices.DeleteFunc(problems, func(p Problem) bool { return p.Realm != Storage })
}

// cannotBeMade returns the problem of a container that waits for a reason such as CreateContainerError or ErrImagePull.
func (q *Inquiry) cannotBeMade(pod *corev1.Pod, container string, waiting corev1.ContainerStateWaiting) Problem {
	p := Problem{
		Step: Start, Since: pod.CreationTimestamp.Time, Realm: realmOf(waiting.Message),
		Evidence: []string{fmt.Sprintf("The container %s is in %s.", container, waiting.Reason)}, Quote: quoteFrom("Its status", waiting.Message),
	}
	if volume := cluster.ImageVolumeNamedIn(waiting.Message, pod); volume != "" {
		p.Realm, p.Evidence = Storage, append(p.Evidence, "That image is its volume "+volume+".")
	}
	if p.Realm != Storage {
		return p
	}
	p.Step = Mount
	// Trouble with a volume in use may be the real cause: a subPath cannot be made in a claim that is full, for example. A problem
	// at the step Mount is passed over, since it may only be this same failure, which the agent also reads from the status.
	if inUse := q.volumesInUse(pod); len(inUse) > 0 && inUse[0].Step != Mount {
		p.Evidence, p.Remedy, p.Risk = append(p.Evidence, inUse[0].Evidence...), inUse[0].Remedy, inUse[0].Risk
		return p
	}
	p = withRemedy(p, pod)
	if filesystemErrors.MatchString(waiting.Message) {
		p.Remedy = append(p.Remedy, do("See what fills the node's disk.", text.FromDesk("du", "", pod.Spec.NodeName)))
	}
	return p
}

// crashing returns the problems of a container that has failed or keeps ending. It first decides from the way it ended,
// and from its log, whether storage can be the cause. If so, it looks for something wrong with the pod's volumes, and
// gives that as the cause with the crash as its symptom.
func (q *Inquiry) crashing(pod *corev1.Pod, c corev1.ContainerStatus, ended *corev1.ContainerStateTerminated) []Problem {
	symptom := fmt.Sprintf("The container %s ended with %s and the exit code %d, and has restarted %d times.", c.Name, ended.Reason, ended.ExitCode, c.RestartCount)
	p := Problem{Step: Run, Realm: NotStorage, Evidence: []string{symptom}, Quote: quoteFrom("Its status", ended.Message)}
	switch ended.Reason {
	case "OOMKilled":
		if i := slices.IndexFunc(pod.Spec.Volumes, isInMemory); i >= 0 {
			p.Realm, p.Evidence = Undecided, append(p.Evidence, "The files in its volume "+pod.Spec.Volumes[i].Name+" count as its memory, and outlast a restart.")
		}
		return []Problem{p}
	case "StartError", "ContainerCannotRun":
		p.Step, p.Realm = Start, realmOf(ended.Message)
		if p.Realm == Storage {
			p.Step = Mount
		}
	default:
		p = q.withLog(p, pod, c.Name, c.State.Terminated == nil)
	}
	if p.Realm == NotStorage {
		return []Problem{p}
	}
	causes := q.absentSubPaths(pod)
	if !cluster.Finished(pod) {
		// The agent learns of MountFailing from this same container status, so that would only repeat the symptom.
		causes = append(causes, slices.DeleteFunc(q.volumesInUse(pod), func(o Problem) bool { return o.Cause == api.CauseMountFailing })...)
	}
	if len(causes) == 0 {
		return []Problem{withRemedy(p, pod)}
	}
	causes[0].Quote = cmp.Or(causes[0].Quote, p.Quote)
	return because(symptom, causes)
}

func isInMemory(v corev1.Volume) bool {
	return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumMemory
}

// unready is for a pod that runs, and is not ready.
func (q *Inquiry) unready(pod *corev1.Pod, since time.Time, words Quote) Problem {
	p := Problem{Step: Run, Since: since, Realm: Undecided, Quote: words}
	if i := slices.IndexFunc(statusesOf(pod), func(c corev1.ContainerStatus) bool { return isRunning(c) && !c.Ready }); i >= 0 {
		p.Evidence = []string{"The container " + statusesOf(pod)[i].Name + " runs, and is not ready."}
		p = withRemedy(q.withLog(p, pod, statusesOf(pod)[i].Name, false), pod)
	}
	return p
}
