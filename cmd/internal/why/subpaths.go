package why

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

// absentSubPaths finds the subPaths that name no key of their ConfigMap. The kubelet mounts an empty folder for those, and says nothing.
func (q *Inquiry) absentSubPaths(pod *corev1.Pod) (problems []Problem) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, m := range c.VolumeMounts {
			i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name && v.ConfigMap != nil })
			// Clean gives "." for no subPath, and for one that is the whole volume.
			subPath := path.Clean(m.SubPath)
			if subPath == "." || i < 0 {
				continue
			}
			source := pod.Spec.Volumes[i].ConfigMap
			files, known := q.filesOf(source, pod.Namespace)
			// The subPath may name a file, or a folder that has one.
			isInSubPath := func(file string) bool { return strings.HasPrefix(path.Clean(file)+"/", subPath+"/") }
			if known && !slices.ContainsFunc(files, isInSubPath) {
				problems = append(problems, Problem{
					Step: Mount, Realm: Storage,
					Evidence: []string{fmt.Sprintf("The container %s mounts the subPath %s at %s, and the ConfigMap %s has no such key. So an empty folder stands in for it. Its keys are: %s.",
						c.Name, m.SubPath, m.MountPath, source.Name, text.Some(files, 10))},
					Remedy: []Act{do("Mend the subPath, or add the key and then replace the pod: a subPath is never refreshed.", "")},
				})
			}
		}
	}
	return problems
}

// filesOf returns the paths that a ConfigMap volume has: those of its items, or else the ConfigMap's keys. known is
// false if that cannot be read, or is optional and so may lack a key on purpose.
func (q *Inquiry) filesOf(source *corev1.ConfigMapVolumeSource, namespace string) (files []string, known bool) {
	for _, item := range source.Items {
		files = append(files, item.Path)
	}
	if len(files) > 0 {
		return files, true
	}
	configMap, _ := get(q, q.client.ConfigMaps(namespace), source.Name, "keys of the ConfigMap "+source.Name)
	if configMap == nil || ptr.Deref(source.Optional, false) {
		return nil, false
	}
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(configMap.Data)), slices.Collect(maps.Keys(configMap.BinaryData))))), true
}
