package plugin

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/cmd/internal/cli"
)

// This file parses the names on the command line, and asks no cluster. resolve.go finds the objects that they stand
// for.

// The kinds of object that a name can stand for.
const (
	kindPod       = "Pod"
	kindClaim     = "PersistentVolumeClaim"
	kindVolume    = "PersistentVolume"
	kindNode      = "Node"
	kindNamespace = "Namespace"
)

// shortNames are kubectl's, for every kind that the plugin takes.
var shortNames = map[string]string{
	kindPod: "po", kindClaim: "pvc", kindVolume: "pv", kindNode: "no", kindNamespace: "ns",
	"Deployment": "deploy", "StatefulSet": "sts", "DaemonSet": "ds", "ReplicaSet": "rs", "ReplicationController": "rc", "Job": "job", "CronJob": "cj",
}

// kindOf reads a kind as kubectl takes it: short, singular or plural, and perhaps with its group. It returns "" for any other word.
func kindOf(word string) string {
	// A word such as deployments.v1.apps can be read with a version or without, and ParseResourceArg gives both
	// readings.
	withVersion, withGroup := schema.ParseResourceArg(strings.ToLower(word))
	if withVersion != nil {
		withGroup = withVersion.GroupResource()
	}
	for kind, short := range shortNames {
		singular := strings.ToLower(kind)
		isItsGroup := withGroup.Group == "" || strings.Contains(workloadKinds[kind].path, "/"+withGroup.Group+"/")
		if isItsGroup && slices.Contains([]string{short, singular, singular + "s"}, withGroup.Resource) {
			return kind
		}
	}
	return ""
}

// joinKind turns the arguments KIND NAME into KIND/NAME. history and explain also take NODE ID,
// so two arguments that end in an incident's ID stay apart, even if the node is named like a kind.
func joinKind(args []string) []string {
	namesAnIncident := len(args) == 2 && cli.IsIncidentID(args[1])
	if len(args) < 2 || kindOf(args[0]) == "" || namesAnIncident {
		return args
	}
	return append([]string{args[0] + "/" + args[1]}, args[2:]...)
}

// namespaceName returns the NAME of ns/NAME, and "" for any other word.
func namespaceName(word string) string {
	if kind, name, _ := strings.Cut(word, "/"); kindOf(kind) == kindNamespace {
		return name
	}
	return ""
}

// name is what a person has typed, taken apart.
type name struct {
	// kinds are those to try, in order.
	kinds           []string
	namespace, name string
}

// parseName reads NAME, NAMESPACE/NAME, KIND/NAME or KIND/NAMESPACE/NAME. namespace is the one that kubectl would use.
func parseName(word, namespace string) (name, error) {
	n := name{kinds: []string{kindPod, kindClaim, kindVolume, kindNode}, namespace: namespace}
	parts := strings.Split(word, "/")
	if kind := kindOf(parts[0]); slices.Contains(n.kinds, kind) && len(parts) > 1 {
		n.kinds, parts = []string{kind}, parts[1:]
	}
	if len(parts) == 2 {
		n.namespace, parts = parts[0], parts[1:]
		n.kinds = slices.DeleteFunc(n.kinds, func(kind string) bool { return kind == kindVolume || kind == kindNode })
	}
	// An inline volume is named POD:VOLUME.
	n.name, _, _ = strings.Cut(parts[0], ":")
	if len(parts) != 1 || len(n.kinds) == 0 || strings.HasPrefix(word, "/") || len(validation.IsDNS1123Subdomain(n.name)) > 0 {
		return name{}, fmt.Errorf("%q is not the name of a pod, a claim, a volume or a node; for a path or a volume's handle, add --node", word)
	}
	return n, nil
}

// nodeName reads the argument of a command that takes a node.
func nodeName(word string) string {
	if kind, rest, found := strings.Cut(word, "/"); found && kindOf(kind) == kindNode {
		word = rest
	}
	return strings.ToLower(word)
}
