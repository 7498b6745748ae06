package api

import "regexp"

// mountError matches the phrases that the kubelet and the runtimes use when a mount fails. Their messages also quote
// names, such as that of the pod csi-hostpath. So each phrase has a capital, a space or an underscore, which no such
// name can have.
var mountError = regexp.MustCompile(`[sS]ubPath|[vV]olumeMount|hostPath|error mounting|failed to mount|mount point|create mountpoint|shared mount|` +
	`cannot find volume|image volume|mount_setattr`)

// IsMountError reports whether the kubelet's or the runtime's words on a container say that one of its mounts could not be made.
func IsMountError(words string) bool { return mountError.MatchString(words) }
