package cri

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	leases "github.com/containerd/containerd/api/services/leases/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A lease keeps containerd's garbage collector from deleting what a client is still putting together. A pull of an
// image takes one. If the pull is cut off, its lease and its data stay for a day, and each new try takes another, which
// can fill a disk. A lease is taken for a pull's if it has an expiry, and a blob that came from a registry.
//
// A blob is a manifest or a packed layer, and a snapshot an unpacked layer. containerd.go follows both to their files.

const expiryLabel = "containerd.io/gc.expire"

// addLeases adds an item for each lease, but only one for all the pulls from a repository.
func (s *containerdStore) addLeases(ctx context.Context) error {
	client := leases.NewLeasesClient(s.conn)
	reply, err := client.List(ctx, &leases.ListRequest{})
	if len(reply.GetLeases()) == 0 {
		return err
	}
	downloads, pulls := s.listDownloads(), map[string]*Item{}
	for _, lease := range reply.GetLeases() {
		held, err := client.ListResources(ctx, &leases.ListResourcesRequest{ID: lease.GetID()})
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
		paths, repository := s.followResources(held.GetResources(), downloads)
		if repository == "" || lease.GetLabels()[expiryLabel] == "" {
			s.add(Item{Kind: ItemLease, ID: lease.GetID(), Name: lease.GetID(), Paths: paths})
			continue
		}
		if pulls[repository] == nil {
			pulls[repository] = &Item{Kind: ItemPull, Name: repository, Remove: s.ctr("leases", "rm", "--sync")}
		}
		pull := pulls[repository]
		pull.Paths, pull.Remove = append(pull.Paths, paths...), append(pull.Remove, lease.GetID())
		if began := lease.GetCreatedAt().AsTime(); began.After(pull.Created) {
			pull.Created = began
		}
	}
	// containerd makes its socket anew when it starts, so a pull that is older than the socket was cut off by a restart. If the
	// socket's time cannot be read, every pull counts as live.
	socket, err := os.Stat(s.host.Path(s.socket))
	for _, pull := range pulls {
		pull.Paths = slices.Compact(slices.Sorted(slices.Values(pull.Paths)))
		pull.Live = err != nil || !pull.Created.Before(socket.ModTime())
		s.add(*pull)
	}
	return nil
}

// followResources returns what a lease keeps on the disk, and the repository that it is pulling from, if any. The blobs can name
// different repositories, since a base layer may have come with another image. So each blob has a vote.
func (s *containerdStore) followResources(resources []*leases.Resource, downloads map[string]string) (paths []string, repository string) {
	votes := map[string]int{}
	for _, resource := range resources {
		switch id, kind := resource.GetID(), resource.GetType(); {
		case strings.HasPrefix(kind, "snapshots/"):
			paths = s.followSnapshot(paths, id)
		case kind == "ingests" && downloads[id] != "": // a blob that is still being downloaded
			paths = append(paths, downloads[id])
		case kind == "content":
			paths = s.followBlob(paths, id)
			from := s.repositoryOf(id)
			// A blob that refers to others is taken for the manifest. That is what the pull asked for, so it outvotes all the layers.
			if len(s.followBlob(nil, id)) > 1 {
				votes[from] += len(resources)
			}
			votes[from]++
			if from != "" && (repository == "" || votes[from] > votes[repository]) {
				repository = from
			}
		}
	}
	return paths, repository
}

// listDownloads returns the folder of each blob of the namespace that has not arrived whole, by the name that leases have for it.
func (s *containerdStore) listDownloads() map[string]string {
	downloads, parent := map[string]string{}, path.Join(s.root, contentFolder, "ingest")
	entries, _ := os.ReadDir(s.host.Path(parent)) // What cannot be read stays a plain folder.
	for _, entry := range entries {
		folder := path.Join(parent, entry.Name())
		name, _ := os.ReadFile(s.host.Path(path.Join(folder, "ref")))
		if key := parseSnapshotKey(name); key.namespace == s.namespace {
			downloads[key.name] = folder
		}
	}
	return downloads
}
