package agent

import (
	"context"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/beat"
	"github.com/plimsoll-io/plimsoll/internal/walk"
	"github.com/plimsoll-io/plimsoll/stats"
)

// verifyTimeout is how long Verify waits for a report that is newer than its walks.
const verifyTimeout = 5 * time.Second

// Verify measures each pod again with cAdvisor's walker, and compares the result with the report that
// latest gave before. A difference may only mean that the pod was writing, so Verify then asks for
// later reports until one explains it.
func Verify(ctx context.Context, c Config, latest func() (*api.Report, error)) ([]api.Comparison, error) {
	before, err := latest()
	if err != nil {
		return nil, err
	}
	mounts, err := stats.ReadTable(c.host())
	if err != nil {
		return nil, err
	}
	comparisons := []api.Comparison{}
	for _, pod := range before.Pods {
		for _, part := range pod.Parts {
			comparisons = append(comparisons, walkPart(ctx, c.host(), mounts, pod, part))
		}
	}
	walked := time.Now()
	for {
		after, err := latest()
		if err != nil {
			return nil, err
		}
		waiting := false
		for i := range comparisons {
			if comparisons[i].Match == api.MatchDifferent || comparisons[i].Match == api.MatchBehind {
				explainDifference(&comparisons[i], after, walked)
				waiting = waiting || comparisons[i].Match == api.MatchBehind
			}
		}
		if !waiting || time.Since(walked) > verifyTimeout {
			return comparisons, nil
		}
		if !beat.Sleep(ctx, 2*beat.Period) {
			return nil, ctx.Err()
		}
	}
}

// walkPart measures one part of a pod, and compares the result with the reported numbers.
func walkPart(ctx context.Context, host stats.Host, mounts *stats.Table, pod api.Pod, part api.Part) api.Comparison {
	c := api.Comparison{Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, Part: part, Match: api.MatchUnwalked}
	switch part.Kind {
	case api.PartDeletedOpen:
		c.Reason = "a walk cannot see deleted files"
		return c
	case api.PartHostPath:
		c.Reason = "a walk cannot tell who wrote in a hostPath"
		return c
	case api.PartReserved:
		c.Reason = "a walk cannot see what the filesystem reserves"
		return c
	case api.PartOther:
		c.Reason = "a walk would count the pod's volumes too"
		return c
	}
	walked, substituted, err := walk.Measure(ctx, host, mounts, part.Path)
	if err != nil {
		c.Reason = err.Error()
		return c
	}
	c.WalkedBytes, c.WalkedInodes, c.Match = &walked.Bytes, &walked.Inodes, api.MatchDifferent
	if matches(c, part) {
		c.Match = api.MatchSame
	}
	if substituted != "" {
		c.Reason = "walked without cAdvisor: " + substituted
	}
	return c
}

// matches reports whether a part has the numbers that the walk in c found.
func matches(c api.Comparison, part api.Part) bool {
	return part.UsedBytes != nil && *part.UsedBytes == *c.WalkedBytes && *part.InodesUsed == *c.WalkedInodes
}

// explainDifference updates the comparison of a part that differed from its walk, by what a later report says of that
// part. c.Part has the agent's numbers from before the walk, and walked is when the walks ended.
func explainDifference(c *api.Comparison, report *api.Report, walked time.Time) {
	var later api.Part
	for _, pod := range report.Pods {
		if i := slices.IndexFunc(pod.Parts, func(p api.Part) bool { return p.Path == c.Part.Path }); i >= 0 {
			later = pod.Parts[i]
		}
	}
	switch {
	case later.Path == "":
		c.Match, c.Reason = api.MatchChanging, "it is gone now"
	case matches(*c, later):
		c.Match, c.Reason, c.Part = api.MatchSame, "", later
	case later.UsedBytes == nil || later.Time.Before(walked):
		c.Match, c.Reason = api.MatchBehind, "the agent has no number from after the walk"
		if later.Detail != "" {
			c.Reason += ": " + later.Detail
		}
	case c.Part.UsedBytes == nil || *later.UsedBytes != *c.Part.UsedBytes || *later.InodesUsed != *c.Part.InodesUsed:
		c.Match, c.Reason = api.MatchChanging, "it changed while it was measured"
	default:
		c.Match, c.Reason = api.MatchDifferent, "it is at rest and differs: the agent has missed a change, which its audit should find"
	}
}
