package ledger

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/internal/disk/owners"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/formats"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
)

const (
	// claimsEvery is how often the claims are looked for.
	claimsEvery = 2 * time.Second
	// recheckUnused is how often a volume that no pod here uses is fetched again, to see whether its claim has gone.
	recheckUnused = 10 * time.Minute
)

// provisionedName matches the name of a provisioned PersistentVolume, which provisioners put in its folder's.
var provisionedName = regexp.MustCompile(`pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// fetchedVolume is the answer about a PersistentVolume. Its name is empty if there is no such volume, or no claim is bound to it.
// Its Path is empty if the spec names no folder, as with a CSI volume.
type fetchedVolume struct {
	name string
	owners.LocalVolume
}

// claims finds the claims whose data is on a node disk. To list all PersistentVolumes from every node would cost too much, so it learns of one from a
// mount, from a pod's claim or from a folder's name, and then remembers it.
type claims struct {
	options Options
	// lookups is keyed by a PersistentVolume's name, or by a claim's "namespace/name".
	lookups *lookup.Cache[string, fetchedVolume]
	// mustUpdate is true if a lookup has ended since the last update, or a folder has turned up that may be a volume's.
	mustUpdate atomic.Bool
	// known is keyed by the PersistentVolume's name.
	known     map[string]owners.LocalVolume
	updatedAt time.Time
}

// newClaims calls answered after each lookup.
func newClaims(options Options, answered func()) *claims {
	c := &claims{options: options}
	c.lookups = lookup.New(lookup.Options[string, fetchedVolume]{
		Fetch: c.fetch, Timeout: 10 * time.Second, FirstRetry: claimsEvery, LongestRetry: recheckUnused,
		Fetched: func() { c.mustUpdate.Store(true); answered() },
	})
	return c
}

func (c *claims) restore() {
	var err error
	c.known, err = store.Load[map[string]owners.LocalVolume](c.options.Store, formats.Claims)
	if err != nil {
		c.options.Log.Warn("Starting without the saved names of local volumes", "error", err)
	}
}

// fetch gets a PersistentVolume by its name or by its claim's. One that does not exist gives the zero value.
func (c *claims) fetch(ctx context.Context, name string) (_ fetchedVolume, err error) {
	defer func() {
		if apierrors.IsNotFound(err) {
			err = nil
		}
	}()
	if namespace, claimName, isClaim := strings.Cut(name, "/"); isClaim {
		claim, err := c.options.Client.PersistentVolumeClaims(namespace).Get(ctx, claimName, metav1.GetOptions{})
		if err != nil || claim.Spec.VolumeName == "" {
			return fetchedVolume{}, err
		}
		name = claim.Spec.VolumeName
	}
	pv, err := c.options.Client.PersistentVolumes.Get(ctx, name, metav1.GetOptions{})
	if err != nil || pv.Spec.ClaimRef == nil {
		return fetchedVolume{}, err
	}
	return fetchedVolume{name, localVolumeOf(pv)}, nil
}

// localVolumeOf returns what a PersistentVolume's spec says. The Path is empty unless it is a folder.
func localVolumeOf(pv *corev1.PersistentVolume) owners.LocalVolume {
	summary := kube.NewVolume(pv)
	found := owners.LocalVolume{Released: summary.Released}
	if summary.Claim.Name != "" {
		found.Claim = summary.Claim.String()
	}
	if local := pv.Spec.Local; local != nil {
		found.Path = local.Path
	} else if hostPath := pv.Spec.HostPath; hostPath != nil {
		found.Path = hostPath.Path
	}
	return found
}

// get returns what is known of a volume, and whether the API server has answered yet.
func (c *claims) get(name string, maxAge time.Duration) (fetchedVolume, bool) {
	if c.options.Client == nil {
		return fetchedVolume{}, false
	}
	result := c.lookups.Get(name, maxAge)
	return result.Value, !result.Time.IsZero()
}

// update looks for the claims again if that is due, and reports whether they have changed. folders are those on the node's
// disks that have no owner, and whose names may be a volume's.
func (c *claims) update(in *input, folders []string) (changed bool) {
	now := time.Now()
	if now.Sub(c.updatedAt) < claimsEvery && !c.mustUpdate.Swap(false) {
		return false
	}
	c.updatedAt = now
	found := map[string]owners.LocalVolume{}
	// keep adds a volume to found, if its folder is on one of the node's own disks.
	keep := func(v fetchedVolume) {
		if _, have := found[v.name]; have || v.Path == "" {
			return
		}
		v.Path = fspath.Resolve(c.options.Host, in.Mounts, v.Path)
		if slices.ContainsFunc(fspath.Places(in.Mounts, v.Path), func(p fspath.Place) bool { return in.isNodeDisk(p.Device) }) {
			found[v.name] = v.LocalVolume
		}
	}
	c.findInUse(in, keep)
	c.findIdle(folders, found, keep)
	// An answer that this update has not asked for is forgotten. So lookup.Forever lasts only while a running pod uses the
	// claim, and a later claim of the same name is fetched anew.
	_, _ = c.lookups.Prune(now) // A volume that cannot be fetched shows as a plain folder.
	if maps.Equal(found, c.known) {
		return false
	}
	c.known = found
	if err := store.Save(c.options.Store, formats.Claims, found); err != nil {
		c.options.Log.Warn("The names of local volumes were not saved", "error", err)
	}
	return true
}

// findInUse finds the volumes of the pods that run. Most are known from their mounts. A PersistentVolume of the type
// hostPath has no mount on the node, so a claim that is not mounted is looked up in the API server.
func (c *claims) findInUse(in *input, keep func(fetchedVolume)) {
	mounted := map[string]bool{}
	for _, v := range in.volumes {
		claim := v.Namespace + "/" + v.Claim
		mounted[claim] = true
		if v.Claim != "" && v.PersistentVolume != "" {
			keep(fetchedVolume{v.PersistentVolume, owners.LocalVolume{Claim: claim, Path: in.folderOf(v)}})
		}
	}
	for _, pod := range in.Cluster.Pods {
		for _, name := range kube.Claims(pod) {
			if claim := pod.Namespace + "/" + name; pod.Status.Phase == corev1.PodRunning && !mounted[claim] {
				v, _ := c.get(claim, lookup.Forever)
				keep(v)
			}
		}
	}
}

// findIdle finds the volumes that no running pod uses, and so are not in found yet. The candidates are the folders that
// are named like a volume, and the volumes that were known before.
func (c *claims) findIdle(folders []string, found map[string]owners.LocalVolume, keep func(fetchedVolume)) {
	candidates := map[string]owners.LocalVolume{}
	for _, dir := range folders {
		if name := provisionedName.FindString(path.Base(dir)); name != "" {
			candidates[name] = owners.LocalVolume{Path: dir}
		}
	}
	maps.Copy(candidates, c.known)
	for name, was := range candidates {
		if _, inUse := found[name]; inUse {
			continue
		}
		// If the API server has the volume, its answer counts, with the folder that was seen here where the spec names none. Until it
		// answers, a known volume is kept as it was. A candidate with no Claim is only a folder's name so far, and has to wait.
		if latest, answered := c.get(name, recheckUnused); answered && latest.name != "" {
			latest.Path = cmp.Or(latest.Path, was.Path)
			keep(latest)
		} else if !answered && was.Claim != "" {
			found[name] = was
		}
	}
}
