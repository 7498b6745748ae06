package kube

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

func TestWorkloadOf(t *testing.T) {
	now := time.Now()
	for owner, want := range map[[2]string]api.Workload{
		{"ReplicaSet", "web-app-5d9c"}:                "Deployment/web-app",
		{"ReplicaSet", "web-app"}:                     "ReplicaSet/web-app",
		{"ReplicaSet", "5d9c"}:                        "ReplicaSet/5d9c",
		{"Job", fmt.Sprint("backup-", now.Unix()/60)}: "CronJob/backup",
		{"Job", "backup-20261231"}:                    "Job/backup-20261231",
		{"ReplicaSet", "canary-77f"}:                  "Rollout/canary",
		{"Cluster", "pg"}:                             "Cluster/pg",
		{"Node", "n1"}:                                "Pod/own",
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: "own", CreationTimestamp: metav1.NewTime(now), Labels: map[string]string{"pod-template-hash": "5d9c", "rollouts-pod-template-hash": "77f"},
			OwnerReferences: []metav1.OwnerReference{{Kind: owner[0], Name: owner[1], Controller: new(true)}},
		}}
		if got := WorkloadOf(pod); got != want {
			t.Errorf("a pod of %v belongs to %s", owner, got)
		}
	}
}
