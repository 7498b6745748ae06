package kubelet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"sigs.k8s.io/yaml"
)

const (
	defaultRoot     = "/var/lib/kubelet"
	defaultPodLogs  = "/var/log/pods"
	defaultEndpoint = "unix:///run/containerd/containerd.sock"
	maxConfigBytes  = 4 << 20
)

// defaultHard returns the kubelet's default hard eviction thresholds.
func defaultHard() map[string]string {
	return map[string]string{
		"memory.available": "100Mi",
		"nodefs.available": "10%", "nodefs.inodesFree": "5%",
		"imagefs.available": "15%", "imagefs.inodesFree": "5%",
	}
}

// settings is the part of a KubeletConfiguration that matters here. The upstream type is not used,
// so that a field this program does not need can never stop it from reading the rest.
type settings struct {
	EvictionHard                 map[string]string `json:"evictionHard"`
	EvictionSoft                 map[string]string `json:"evictionSoft"`
	EvictionSoftGracePeriod      map[string]string `json:"evictionSoftGracePeriod"`
	EvictionMinimumReclaim       map[string]string `json:"evictionMinimumReclaim"`
	EvictionMaxPodGracePeriod    *int64            `json:"evictionMaxPodGracePeriod"`
	ImageMinimumGCAge            string            `json:"imageMinimumGCAge"`
	ImageGCHighThresholdPercent  *int64            `json:"imageGCHighThresholdPercent"`
	MergeDefaultEvictionSettings bool              `json:"mergeDefaultEvictionSettings"`
	PodLogsDir                   string            `json:"podLogsDir"`
	ContainerRuntimeEndpoint     string            `json:"containerRuntimeEndpoint"`

	// nulls holds the fields that are given as null, by which a drop-in removes a setting or a whole map.
	nulls []string
}

// parseSettings reads a config file or a drop-in. It tries JSON first, since the YAML parser rejects some of JSON's
// escapes. It decodes twice: into the struct for the values, and into a map to tell a null field from an absent one.
func parseSettings(data []byte) (settings, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var s settings
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &s) != nil || json.Unmarshal(data, &fields) != nil {
		s = settings{}
		if err := yaml.Unmarshal(data, &s); err != nil {
			return settings{}, err
		}
		_ = yaml.Unmarshal(data, &fields) // The fields that matter have just been decoded without an error.
	}
	for name, value := range fields {
		if string(value) == "null" {
			s.nulls = append(s.nulls, name)
		}
	}
	return s, nil
}

// merge applies a drop-in. Maps are merged key by key, and a null removes its key.
func (s *settings) merge(dropIn settings) {
	overlay := func(base *map[string]string, over map[string]string, name string) {
		if *base == nil || dropIn.isNull(name) {
			*base = map[string]string{}
		}
		maps.Copy(*base, over)
		// A key that was given as null has been decoded as "".
		maps.DeleteFunc(*base, func(_, value string) bool { return value == "" })
	}
	overlay(&s.EvictionHard, dropIn.EvictionHard, "evictionHard")
	overlay(&s.EvictionSoft, dropIn.EvictionSoft, "evictionSoft")
	overlay(&s.EvictionSoftGracePeriod, dropIn.EvictionSoftGracePeriod, "evictionSoftGracePeriod")
	overlay(&s.EvictionMinimumReclaim, dropIn.EvictionMinimumReclaim, "evictionMinimumReclaim")
	overlayValue(&s.EvictionMaxPodGracePeriod, dropIn.EvictionMaxPodGracePeriod, dropIn.isNull("evictionMaxPodGracePeriod"))
	overlayValue(&s.ImageMinimumGCAge, dropIn.ImageMinimumGCAge, dropIn.isNull("imageMinimumGCAge"))
	overlayValue(&s.ImageGCHighThresholdPercent, dropIn.ImageGCHighThresholdPercent, dropIn.isNull("imageGCHighThresholdPercent"))
	overlayValue(&s.PodLogsDir, dropIn.PodLogsDir, dropIn.isNull("podLogsDir"))
	overlayValue(&s.ContainerRuntimeEndpoint, dropIn.ContainerRuntimeEndpoint, dropIn.isNull("containerRuntimeEndpoint"))
}

func (s *settings) isNull(field string) bool { return slices.Contains(s.nulls, field) }

// overlayValue applies a drop-in's value, if it has one. A null unsets the field, which brings back its default.
func overlayValue[T comparable](base *T, over T, isNull bool) {
	var unset T
	if isNull || over != unset {
		*base = over
	}
}

// override applies the command line. A flag replaces a whole map.
func (s *settings) override(f flags) {
	replace := func(base *map[string]string, name, separator string) {
		if pairs, set := f.pairs(name, separator); set {
			*base = pairs
		}
	}
	replace(&s.EvictionHard, "eviction-hard", "<")
	replace(&s.EvictionSoft, "eviction-soft", "<")
	replace(&s.EvictionSoftGracePeriod, "eviction-soft-grace-period", "=")
	replace(&s.EvictionMinimumReclaim, "eviction-minimum-reclaim", "=")
	if seconds, err := strconv.ParseInt(f.last("eviction-max-pod-grace-period"), 10, 32); err == nil {
		s.EvictionMaxPodGracePeriod = &seconds
	}
	if percent, err := strconv.ParseInt(f.last("image-gc-high-threshold"), 10, 32); err == nil {
		s.ImageGCHighThresholdPercent = &percent
	}
	s.ImageMinimumGCAge = cmp.Or(f.last("minimum-image-ttl-duration"), s.ImageMinimumGCAge)
	s.ContainerRuntimeEndpoint = cmp.Or(f.last("container-runtime-endpoint"), s.ContainerRuntimeEndpoint)
}
