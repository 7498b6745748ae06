package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/eviction"
)

// Eviction is the kubelet's settings for disk pressure as it applies them, defaults included.
type Eviction struct {
	Hard, Soft, MinimumReclaim eviction.Thresholds
	SoftGracePeriod            map[eviction.Signal]time.Duration
	// MaxPodGrace is the longest grace period of a soft threshold's victim.
	MaxPodGrace time.Duration
	// ImageMinimumAge is how long after it was first seen an unused image may be removed.
	ImageMinimumAge time.Duration
	// ImageCleanUpFreePercent is the free share of the images' disk at which their routine clean-up starts. It is 0 if that is off.
	ImageCleanUpFreePercent int64
	// Assumed is true when some settings could not be read, so that these may not be the kubelet's.
	Assumed bool
	// Invalid names the settings that were read but could not be parsed, and so are left out.
	Invalid error
}

// parseEviction turns the kubelet's raw settings (config.go) into values. What cannot be parsed is named in Invalid.
func parseEviction(s settings) Eviction {
	e := Eviction{SoftGracePeriod: map[eviction.Signal]time.Duration{}}
	// The kubelet takes an age of zero for its default.
	const defaultImageAge = 2 * time.Minute
	age, err := time.ParseDuration(cmp.Or(s.ImageMinimumGCAge, "0"))
	if err != nil {
		e.Invalid = fmt.Errorf("imageMinimumGCAge: %w", err)
	}
	e.ImageMinimumAge = cmp.Or(age, defaultImageAge)
	const defaultHighThreshold = 85
	e.ImageCleanUpFreePercent = 100 - ptr.Deref(s.ImageGCHighThresholdPercent, defaultHighThreshold)
	if seconds := s.EvictionMaxPodGracePeriod; seconds != nil {
		// A negative setting means that each pod keeps its own grace period. As a uint64 it is huge, so the limit becomes about 68 years.
		e.MaxPodGrace = time.Duration(min(uint64(*seconds), math.MaxInt32)) * time.Second
	}
	parse := func(setting map[string]string) eviction.Thresholds {
		thresholds, err := eviction.ThresholdsFromMap(setting)
		e.Invalid = errors.Join(e.Invalid, err)
		// The kubelet ignores what it is told about containerfs.
		delete(thresholds, eviction.ContainerBytes)
		delete(thresholds, eviction.ContainerInodes)
		return thresholds
	}
	e.Hard, e.Soft, e.MinimumReclaim = parse(s.EvictionHard), parse(s.EvictionSoft), parse(s.EvictionMinimumReclaim)
	for signal := range e.Soft {
		grace, err := time.ParseDuration(strings.TrimSpace(s.EvictionSoftGracePeriod[string(signal)]))
		if err == nil && grace < 0 {
			err = errors.New("it is negative")
		}
		if err != nil {
			e.Invalid = errors.Join(e.Invalid, fmt.Errorf("grace period of %s: %w", signal, err))
			delete(e.Soft, signal)
			continue
		}
		e.SoftGracePeriod[signal] = grace
	}
	return e
}
