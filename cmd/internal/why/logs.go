package why

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// permissionErrors matches the errors of a file's permissions.
var permissionErrors = regexp.MustCompile(`(?i)permission denied|operation not permitted|not writable|wrong ownership|invalid permissions|AccessDenied`)

// withLog returns p with what the end of a container's log shows. If a line has an error of storage, the problem
// becomes one of storage and quotes that line. Otherwise it is undecided, and the remedy is to read the log. isPrevious
// picks the log of the container's previous run.
func (q *Inquiry) withLog(p Problem, pod *corev1.Pod, container string, isPrevious bool) Problem {
	const lines, bytes = "30", "65536"
	command := kubectl("logs", "pod", pod.Namespace, pod.Name, "-c", container)
	if isPrevious {
		command += " --previous"
	}
	log, err := q.client.Core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
		Param("container", container).Param("previous", strconv.FormatBool(isPrevious)).Param("tailLines", lines).Param("limitBytes", bytes).DoRaw(q.ctx)
	if !q.wasRead("The log of the container "+container, err) {
		log = nil
	}
	// The log is searched from its end, and then the words that Kubernetes has already given.
	quotes := []Quote{p.Quote}
	for line := range strings.Lines(string(log)) {
		quotes = append(quotes, quoteFrom("Its log", strings.TrimSuffix(line, "\n")))
	}
	for _, quote := range slices.Backward(quotes) {
		// A permission error can be about anything, so it counts only if it names one of the pod's mounts.
		isRefusal := permissionErrors.MatchString(quote.Words) && mountNamedIn(quote.Words, pod) != ""
		if isRefusal {
			p.Remedy = []Act{do(remedyForRefusal(pod), "")}
		}
		if isRefusal || filesystemErrors.MatchString(quote.Words) {
			p.Realm, p.Quote = Storage, quote
			return p
		}
	}
	p.Realm, p.Remedy = Undecided, []Act{do("Read its log.", command)}
	return p
}

func remedyForRefusal(pod *corev1.Pod) string {
	if security := pod.Spec.SecurityContext; security == nil || security.FSGroup == nil {
		return "Let the container's user write there: set fsGroup in the pod's securityContext, or change the owner on the storage itself " +
			"where fsGroup does not apply, as on NFS and hostPaths."
	}
	return "The pod has an fsGroup, so check that it applies. The kubelet skips it on a CSI volume that has no fsType or is ReadWriteMany, unless " +
		"the CSIDriver's fsGroupPolicy is File, and always on NFS and hostPaths. There, change the owner on the storage itself."
}
