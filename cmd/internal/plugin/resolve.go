package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// This file finds the object in the cluster that a name on the command line stands for. names.go parses the name.

// object is what a name was found to stand for. The pointer that matches its Kind is set. For a volume, claim is set
// too, to a stand-in that has only the claim's namespace and name, if it has a claim, and the volume's name.
type object struct {
	corev1.ObjectReference
	pod    *corev1.Pod
	claim  *corev1.PersistentVolumeClaim
	volume *corev1.PersistentVolume
	node   *corev1.Node
}

// agentName returns the name by which an agent knows the object.
func (o object) agentName() string { return strings.TrimPrefix(o.Namespace+"/"+o.Name, "/") }

var errNoObject = errors.New("no pod, claim, volume or node is named")

// resolve finds what a word stands for.
func (p *plugin) resolve(ctx context.Context, word string) (name, object, error) {
	n, err := parseName(word, p.namespace)
	if err != nil {
		return n, object{}, err
	}
	o, err := p.lookUp(ctx, n)
	return n, o, err
}

// lookUp tries each of the name's kinds in order, and returns the first object that it finds. A kind that the user may
// not list is skipped. If nothing is found, the error wraps errNoObject, unless the first and likeliest kind was
// skipped: then the object may well exist.
func (p *plugin) lookUp(ctx context.Context, n name) (object, error) {
	var refusal error
	var refused []string
	for _, kind := range n.kinds {
		found, err := p.objectsNamed(ctx, kind, n)
		switch {
		case apierrors.IsForbidden(err):
			refusal, refused = cmp.Or(refusal, err), append(refused, kind)
		case err != nil:
			return object{}, err
		case len(found) == 1:
			return found[0], nil
		case len(found) > 1:
			return object{}, fmt.Errorf("%d namespaces have a %s named %s: write one of them, such as %s", len(found), kind, n.name, found[0].agentName())
		}
	}
	if slices.Contains(refused, n.kinds[0]) {
		return object{}, fmt.Errorf("cannot tell whether %q exists: %w", n.name, refusal)
	}
	var unchecked error
	if len(refused) > 0 {
		unchecked = fmt.Errorf("you may not look for a %s", strings.Join(refused, " or a "))
	}
	where := ""
	if n.namespace != "" && (n.kinds[0] == kindPod || n.kinds[0] == kindClaim) {
		where = " in the namespace " + n.namespace + "; -A looks in all"
	}
	// A kind that this command does not take, as in cronjob/nightly, was read as a namespace.
	if kindOf(n.namespace) != "" {
		where += ". For a " + kindOf(n.namespace) + ", name one of its pods"
	}
	return object{}, errors.Join(fmt.Errorf("%w %q%s", errNoObject, n.name, where), unchecked)
}

// objectsNamed returns the objects of one kind that have the name. With -A, several namespaces may each have one.
func (p *plugin) objectsNamed(ctx context.Context, kind string, n name) (found []object, _ error) {
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", n.name).String()}
	of := func(meta metav1.ObjectMeta) corev1.ObjectReference {
		return corev1.ObjectReference{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}
	}
	switch kind {
	case kindPod:
		list, err := p.client.Pods(n.namespace).List(ctx, named)
		for i := range list.Items {
			found = append(found, object{ObjectReference: of(list.Items[i].ObjectMeta), pod: &list.Items[i]})
		}
		return found, err
	case kindClaim:
		list, err := p.client.PersistentVolumeClaims(n.namespace).List(ctx, named)
		for i := range list.Items {
			found = append(found, object{ObjectReference: of(list.Items[i].ObjectMeta), claim: &list.Items[i]})
		}
		return found, err
	case kindVolume:
		list, err := p.client.PersistentVolumes.List(ctx, named)
		for _, pv := range list.Items {
			claim := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeName: pv.Name}}
			if ref := pv.Spec.ClaimRef; ref != nil {
				claim.Namespace, claim.Name = ref.Namespace, ref.Name
			}
			found = append(found, object{ObjectReference: of(pv.ObjectMeta), claim: claim, volume: &pv})
		}
		return found, err
	}
	list, err := p.client.Nodes.List(ctx, named)
	for _, node := range list.Items {
		found = append(found, object{ObjectReference: of(node.ObjectMeta), node: &node})
	}
	return found, err
}
