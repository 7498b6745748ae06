package cri

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	containers "github.com/containerd/containerd/api/services/containers/v1"
	content "github.com/containerd/containerd/api/services/content/v1"
	images "github.com/containerd/containerd/api/services/images/v1"
	namespaces "github.com/containerd/containerd/api/services/namespaces/v1"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/plimsoll-io/plimsoll/stats"
)

// This file finds the files on disk that each of containerd's images and containers keeps from being deleted. It
// follows these of the references that containerd's garbage collector does:
//
//   - A blob is a file in the content store, named by its digest: a manifest, a config or a packed layer.
//   - A snapshot is an unpacked or writable layer: a numbered folder, with a parent snapshot (snapshot_index.go).
//   - An image names its top blob. The labels of a blob name further blobs, and the image's top snapshot.
//   - A container names its writable snapshot, and a lease (leases.go) any blobs and snapshots.
//
// The label containerd.io/gc.root is not taken for a use. It is what keeps a forgotten snapshot from being collected, so
// such a snapshot is listed as unreferenced, and package unused must then prove that nothing uses it.
//
// Each client of containerd has these in a namespace of its own. Kubernetes' images and containers are already known
// from the CRI (inventory.go), and only get their paths here. Everything else becomes a new Item.

// The labels by which containerd's garbage collector follows a blob to other blobs, and to its unpacked layers.
const contentLabel, snapshotLabel = "containerd.io/gc.ref.content", "containerd.io/gc.ref.snapshot."

// sourceLabel begins the labels in which containerd notes the registries that it has pulled a blob from.
const sourceLabel = "containerd.io/distribution.source."

const contentFolder = "io.containerd.content.v1.content"

// FilesFolder is where, under its root, containerd keeps the files of Kubernetes' containers and sandboxes.
const FilesFolder = "io.containerd.grpc.v1.cri"

// containerdStore follows containerd's references from its images, containers and leases to files on the disk.
type containerdStore struct {
	*Client
	host      stats.Host
	inventory *Inventory
	root      string
	snapshots map[snapshotKey]snapshot
	// referenced has the snapshots that some item refers to.
	referenced map[snapshotKey]bool
	// snapshotter is the name of the snapshotter that Kubernetes uses, such as "overlayfs", or "" if it is not known.
	snapshotter string

	// The namespace that is being listed, and the labels of its blobs by their digests.
	namespace string
	blobs     map[string]map[string]string
}

// addContainerd adds the paths of Kubernetes' items, and all the items of containerd's other clients.
func (c *Client) addContainerd(ctx context.Context, host stats.Host, snapshotterRoot string, listed *kubernetesItems, inventory *Inventory) error {
	root, err := c.containerdRoot(ctx, host)
	if err != nil {
		return err
	}
	s := &containerdStore{Client: c, host: host, inventory: inventory, root: root, referenced: map[snapshotKey]bool{}}
	// By default a snapshotter's folder is named after it. addContainers corrects this guess from a container's record.
	if name, found := strings.CutPrefix(path.Base(snapshotterRoot), "io.containerd.snapshotter.v1."); found {
		s.snapshotter = name
	}
	inventory.Folders, inventory.Blobs = []string{root, snapshotterRoot}, s.blobPath("sha256:")
	inventory.Indexes = []string{path.Join(root, "io.containerd.metadata.v1.bolt/meta.db"), path.Join(snapshotterRoot, snapshotIndex)}

	// The snapshots are read before what refers to them. The other way round, the snapshot of a container that was made
	// in between would look unreferenced.
	s.snapshots, err = readSnapshots(host.Path(path.Join(snapshotterRoot, snapshotIndex)))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		inventory.Gap = "the snapshotter keeps no index that can be read, so images count only as they are packed"
	case err != nil:
		return err
	default:
		inventory.Layers = path.Join(snapshotterRoot, "snapshots")
	}
	all, err := namespaces.NewNamespacesClient(c.conn).List(ctx, &namespaces.ListNamespacesRequest{})
	if err != nil {
		return fmt.Errorf("list containerd's namespaces: %w", err)
	}
	for _, namespace := range all.GetNamespaces() {
		s.namespace = namespace.GetName()
		if err := s.addNamespace(inNamespace(ctx, s.namespace), listed); err != nil {
			return fmt.Errorf("list containerd's namespace %q: %w", s.namespace, err)
		}
	}
	s.addUnreferenced()
	return nil
}

func (c *Client) containerdRoot(ctx context.Context, host stats.Host) (string, error) {
	var config struct{ ContainerdRootDir string }
	reply, err := c.runtime.Status(ctx, &runtimev1.StatusRequest{Verbose: true})
	if err == nil {
		err = json.Unmarshal([]byte(reply.GetInfo()["config"]), &config)
	}
	if err != nil || config.ContainerdRootDir == "" {
		return "", fmt.Errorf("ask containerd for its root: %w", cmp.Or(err, errors.New("its settings name none")))
	}
	return host.Resolve(config.ContainerdRootDir)
}

func (s *containerdStore) addNamespace(ctx context.Context, listed *kubernetesItems) error {
	if s.namespace != kubernetesNamespace {
		listed = &kubernetesItems{}
	}
	if err := s.listBlobs(ctx); err != nil {
		return err
	}
	usedImages, err := s.addContainers(ctx, listed)
	if err != nil {
		return err
	}
	if err := s.addImages(ctx, listed, usedImages); err != nil {
		return err
	}
	return s.addLeases(ctx)
}

func (s *containerdStore) listBlobs(ctx context.Context) error {
	s.blobs = map[string]map[string]string{}
	stream, err := content.NewContentClient(s.conn).List(ctx, &content.ListContentRequest{})
	for err == nil {
		var batch *content.ListContentResponse
		batch, err = stream.Recv()
		for _, blob := range batch.GetInfo() {
			s.blobs[blob.GetDigest()] = blob.GetLabels()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// addContainers returns the names of the images that the containers were made from.
func (s *containerdStore) addContainers(ctx context.Context, listed *kubernetesItems) (usedImages map[string]bool, err error) {
	usedImages = map[string]bool{}
	// Each record holds a whole runtime spec, so they come one by one.
	stream, err := containers.NewContainersClient(s.conn).ListStream(ctx, &containers.ListContainersRequest{})
	for err == nil {
		var message *containers.ListContainerMessage
		message, err = stream.Recv()
		record := message.GetContainer()
		if record == nil {
			continue
		}
		usedImages[record.GetImage()] = true
		paths := s.followSnapshot(nil, record.GetSnapshotKey())
		item := listed.containers[record.GetID()]
		if item == nil {
			s.add(Item{Kind: ItemContainer, ID: record.GetID(), Name: record.GetID(), Live: true, Paths: paths})
			continue
		}
		folder := "containers"
		if item.Name == "" {
			// Only a sandbox has no Name. The CRI does not say which image a sandbox runs, so that image is marked as in use here.
			folder = "sandboxes"
			listed.markImageUsed(nil, record.GetImage())
		}
		item.Paths = slices.Concat(paths, []string{path.Join(s.root, FilesFolder, folder, item.ID)})
		// A container of another snapshotter, such as Kata's devmapper, has no snapshot in this index.
		if len(paths) > 0 {
			s.snapshotter = record.GetSnapshotter()
		}
	}
	if errors.Is(err, io.EOF) {
		return usedImages, nil
	}
	return nil, err
}

// addImages gives Kubernetes' images their paths, and adds an item for each other image. containerd has a record for
// each name of an image, so the records are grouped by digest.
func (s *containerdStore) addImages(ctx context.Context, listed *kubernetesItems, used map[string]bool) error {
	reply, err := images.NewImagesClient(s.conn).List(ctx, &images.ListImagesRequest{})
	otherNames := map[string][]string{}
	for _, record := range reply.GetImages() {
		digest := record.GetTarget().GetDigest()
		if image := listed.imageByName[record.GetName()]; image != nil {
			image.Paths = s.followBlob(image.Paths, digest)
			image.Pulled = image.Pulled || s.repositoryOf(digest) != ""
		} else {
			otherNames[digest] = append(otherNames[digest], record.GetName())
		}
	}
	for digest, names := range otherNames {
		s.add(Item{
			Kind: ItemImage, ID: digest, Name: slices.Min(names), Paths: s.followBlob(nil, digest), Pulled: s.repositoryOf(digest) != "",
			Live: slices.ContainsFunc(names, func(name string) bool { return used[name] }), Remove: append(s.ctr("images", "rm", "--sync"), names...),
		})
	}
	return err
}

// addUnreferenced adds an item for each snapshot that nothing refers to, not even another snapshot.
func (s *containerdStore) addUnreferenced() {
	isParent := map[snapshotKey]bool{}
	for _, one := range s.snapshots {
		isParent[one.parent] = true
	}
	for _, key := range slices.Collect(maps.Keys(s.snapshots)) {
		if s.referenced[key] || isParent[key] {
			continue
		}
		s.namespace = key.namespace
		item := Item{Kind: ItemSnapshot, ID: key.name, Name: key.name, Paths: s.followSnapshot(nil, key.name)}
		if s.snapshotter != "" && key.namespace != "" && !s.snapshots[key].isSuperseded {
			item.Remove = s.ctr("snapshots", "--snapshotter", s.snapshotter, "rm", key.name)
		}
		s.add(item)
	}
}

// add adds an item that the CRI does not list.
func (s *containerdStore) add(item Item) {
	item.Namespace = s.namespace
	s.inventory.Items = append(s.inventory.Items, item)
}

// ctr returns a command of containerd's own client for the current namespace. It is shown to the operator, not run.
func (s *containerdStore) ctr(words ...string) []string {
	return append([]string{"ctr", "--address", s.socket, "--namespace", s.namespace}, words...)
}

func (s *containerdStore) blobPath(digest string) string {
	algorithm, sum, _ := strings.Cut(digest, ":")
	return path.Join(s.root, contentFolder, "blobs", path.Join("/", algorithm, sum))
}

// repositoryOf returns one of the repositories that a blob was pulled from, as "host/path", or "" if there is none.
// There is a label for each host, with a list of paths. It takes the last host by name, so that the answer is stable.
func (s *containerdStore) repositoryOf(digest string) (repository string) {
	for label, paths := range s.blobs[digest] {
		if host, isSource := strings.CutPrefix(label, sourceLabel); isSource {
			first, _, _ := strings.Cut(paths, ",")
			repository = max(repository, host+"/"+first)
		}
	}
	return repository
}

// followBlob adds to paths a blob's file, and all that the blob refers to.
func (s *containerdStore) followBlob(paths []string, digest string) []string {
	labels, stored := s.blobs[digest]
	file := s.blobPath(digest)
	if !stored || slices.Contains(paths, file) {
		return paths
	}
	paths = append(paths, file)
	for label, value := range labels {
		if strings.HasPrefix(label, contentLabel) {
			paths = s.followBlob(paths, value)
		} else if strings.HasPrefix(label, snapshotLabel) {
			paths = s.followSnapshot(paths, value)
		}
	}
	return paths
}

// followSnapshot adds to paths the folders of a snapshot and of its ancestors, and marks them as referenced.
func (s *containerdStore) followSnapshot(paths []string, name string) []string {
	key := snapshotKey{s.namespace, name}
	// A layer that a remote snapshotter provides is stored under no namespace: see parseSnapshotKey.
	if _, stored := s.snapshots[key]; !stored {
		key.namespace = ""
	}
	for ; ; key = s.snapshots[key].parent {
		one, stored := s.snapshots[key]
		folder := path.Join(s.inventory.Layers, strconv.FormatUint(one.id, 10))
		if !stored || slices.Contains(paths, folder) {
			return paths
		}
		paths, s.referenced[key] = append(paths, folder), true
	}
}
