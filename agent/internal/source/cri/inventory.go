package cri

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plimsoll-io/plimsoll/stats"
)

// ItemKind is a sort of thing that a runtime stores.
type ItemKind int

// The kinds of item.
const (
	ItemImage ItemKind = iota
	ItemContainer
	// ItemLease is what containerd keeps for a client.
	ItemLease
	// ItemPull is what containerd keeps for the pulls from one repository that have not ended. Its Name is the repository,
	// with no port.
	ItemPull
	// ItemSnapshot is a snapshot of containerd's that no other item refers to.
	ItemSnapshot
)

// Item is one thing that a runtime stores.
type Item struct {
	Kind ItemKind
	// Namespace is containerd's. It is empty for what is Kubernetes' own.
	Namespace string
	// ID is the runtime's name for it, and Name the one for people.
	ID, Name string
	// Names are all the references of an image.
	Names []string
	// Pulled is true for an image that is known to have come from a registry.
	Pulled bool
	// Created is when a container was, or when the latest pull began.
	Created time.Time
	// Live is true for a container that has not exited, for an image that is pinned or that has a container, and for a pull
	// that has begun since the runtime last started.
	Live bool
	// Pods are the UIDs of a container's pod, or of the pods that have a container of an image.
	Pods []string
	// Paths are the host's files and folders that it keeps from being deleted. Other items may have them too.
	Paths []string
	// Remove is the words of a command that removes it, if there is one.
	Remove []string
	// RemoveWithPlimsoll takes the place of Remove where that would need crictl and the node has none. It is plimsoll's arguments.
	RemoveWithPlimsoll []string
}

// Inventory is all that a runtime stores. It must not be modified.
type Inventory struct {
	Items []Item
	// Folders are the runtime's own, on the host. One that holds another comes before it.
	Folders []string
	// Layers is the folder with one subfolder for each layer. It is empty unless Items has every layer that the runtime knows.
	Layers string
	// Blobs is the folder with one file for each packed layer, if there is one.
	Blobs string
	// Indexes are files that the runtime writes whenever the inventory changes.
	Indexes []string
	// Gap says which items have no Paths, and why.
	Gap string
}

// Inventory lists what the runtime stores. images is the folder that Folders gave for them.
func (c *Client) Inventory(ctx context.Context, host stats.Host, images string) (*Inventory, error) {
	listed, err := c.listKubernetes(ctx)
	if err != nil {
		return nil, err
	}
	name, err := c.Name(ctx)
	inventory := &Inventory{Folders: []string{images}}
	switch {
	case err != nil:
	case name == "containerd":
		err = c.addContainerd(ctx, host, images, listed, inventory)
	case name == "cri-o":
		err = addCRIO(host, images, listed, inventory)
	default:
		inventory.Gap = fmt.Sprintf("it is not known where the runtime %q keeps each image", name)
	}
	if err != nil {
		return nil, err
	}
	withCrictl := hasCrictl(host)
	for _, item := range slices.AppendSeq(listed.images, maps.Values(listed.containers)) {
		inventory.Items = append(inventory.Items, c.withCommand(*item, withCrictl))
	}
	return inventory, nil
}

// Name asks the runtime what it is.
func (c *Client) Name(ctx context.Context) (string, error) {
	version, err := c.runtime.Version(ctx, &runtimev1.VersionRequest{})
	if err != nil {
		return "", fmt.Errorf("ask the runtime for its name: %w", err)
	}
	return version.GetRuntimeName(), nil
}

// kubernetesItems is the images, containers and sandboxes that the CRI lists, to which each runtime adds the paths.
type kubernetesItems struct {
	images []*Item
	// imageByName has each image under its ID, its tags and its digests.
	imageByName map[string]*Item
	containers  map[string]*Item
}

// markImageUsed marks the first image that has one of names as in use, by pods if they are known.
func (k *kubernetesItems) markImageUsed(pods []string, names ...string) {
	for _, name := range names {
		if image := k.imageByName[name]; image != nil {
			image.Live, image.Pods = true, append(image.Pods, pods...)
			return
		}
	}
}

// listKubernetes asks the CRI for its items. It lists the images before the containers. The other way round, an image
// that was pulled and started in between would be listed without its container, and look unused.
func (c *Client) listKubernetes(ctx context.Context) (*kubernetesItems, error) {
	images, err := c.images.ListImages(ctx, &runtimev1.ListImagesRequest{})
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	sandboxes, err := c.runtime.ListPodSandbox(ctx, &runtimev1.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("list sandboxes: %w", err)
	}
	containers, err := c.runtime.ListContainers(ctx, &runtimev1.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	k := &kubernetesItems{imageByName: map[string]*Item{}, containers: map[string]*Item{}}
	for _, one := range images.GetImages() {
		names := slices.Concat(slices.Sorted(slices.Values(one.GetRepoTags())), one.GetRepoDigests(), []string{one.GetId()})
		image := &Item{Kind: ItemImage, ID: one.GetId(), Name: names[0], Names: names, Live: one.GetPinned()}
		k.images = append(k.images, image)
		for _, name := range names {
			k.imageByName[name] = image
		}
	}
	for _, one := range sandboxes.GetItems() {
		// A sandbox always counts as Live. Even one that has stopped is not worth removing: it holds next to nothing,
		// and goes with its pod.
		k.containers[one.GetId()] = &Item{Kind: ItemContainer, ID: one.GetId(), Live: true, Pods: []string{one.GetMetadata().GetUid()}}
	}
	for _, one := range containers.GetContainers() {
		labels := one.GetLabels()
		container := &Item{
			Kind: ItemContainer, ID: one.GetId(), Live: one.GetState() != exited, Pods: []string{labels[podLabel+"uid"]},
			Name: labels[podLabel+"namespace"] + "/" + labels[podLabel+"name"] + "/" + one.GetMetadata().GetName(), Created: time.Unix(0, one.GetCreatedAt()),
		}
		k.containers[one.GetId()] = container
		// Runtimes differ in which field names a container's image, and in whether by ID, digest or tag.
		k.markImageUsed(container.Pods, one.GetImageId(), one.GetImageRef(), one.GetImage().GetImage())
	}
	return k, nil
}
