package ledger

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/agent/internal/disk/census"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/kube"
	"github.com/plimsoll-io/plimsoll/agent/internal/source/lookup"
	"github.com/plimsoll-io/plimsoll/agent/internal/store"
	"github.com/plimsoll-io/plimsoll/internal/formats"
	"github.com/plimsoll-io/plimsoll/internal/fspath"
	"github.com/plimsoll-io/plimsoll/internal/text"
	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	// claimsEvery is how often the claims are looked for.
	claimsEvery = 2 * time.Second
	// recheckUnused is how often a volume that no pod here uses is fetched again, to see whether its claim has gone.
	recheckUnused = 10 * time.Minute
)

// provisionedName matches the name of a provisioned PersistentVolume, which provisioners put in its folder's.
var provisionedName = regexp.MustCompile(`pvc-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// localVolume is a PersistentVolume that is a folder on a node disk. It is saved, so its JSON must stay readable.
type localVolume struct {
	// Claim is "namespace/name". Released means that the claim has been deleted.
	Claim    string `json:"claim"`
	Released bool   `json:"released,omitempty"`
	Path     string `json:"path"`
}

// fetchedVolume is the answer about a PersistentVolume. Its name is empty if there is none, and its Path if its spec has none.
type fetchedVolume struct {
	name string
	localVolume
}

// claims finds the claims whose data is on a node disk. To list all PersistentVolumes from every node would cost too much, so it learns of one from a
// mount, from a pod's claim or from a folder's name, and then remembers it.
type claims struct {
	options Options
	// lookups is keyed by a PersistentVolume's name, or by a claim's "namespace/name".
	lookups *lookup.Cache[string, fetchedVolume]
	// known is keyed by the PersistentVolume's name. version rises whenever it changes.
	known     map[string]localVolume
	version   int
	updatedAt time.Time
}

func newClaims(options Options) *claims {
	c := &claims{options: options}
	c.lookups = lookup.New(lookup.Options[string, fetchedVolume]{Fetch: c.fetch, Timeout: 10 * time.Second, FirstRetry: claimsEvery, LongestRetry: recheckUnused})
	return c
}

func (c *claims) restore() {
	var err error
	c.known, err = store.Load[map[string]localVolume](c.options.Store, formats.Claims)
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
func localVolumeOf(pv *corev1.PersistentVolume) localVolume {
	summary := kube.NewVolume(pv)
	found := localVolume{Released: summary.Released}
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

// update looks for the claims again, if that is due. It returns version.
func (c *claims) update(in *input, disks map[stats.Device]*disk) int {
	now := time.Now()
	if now.Sub(c.updatedAt) < claimsEvery {
		return c.version
	}
	c.updatedAt = now
	found := map[string]localVolume{}
	keep := func(v fetchedVolume) {
		if _, have := found[v.name]; have || v.Path == "" {
			return
		}
		v.Path = fspath.Resolve(c.options.Host, in.Mounts, v.Path)
		if slices.ContainsFunc(fspath.Places(in.Mounts, v.Path), func(p fspath.Place) bool { return disks[p.Device] != nil }) {
			found[v.name] = v.localVolume
		}
	}
	c.findInUse(in, disks, keep)
	unused := maps.Clone(c.known)
	if unused == nil {
		unused = map[string]localVolume{}
	}
	for _, d := range disks {
		guessFromFolders(d, unused)
	}
	for name, was := range unused {
		if _, inUse := found[name]; inUse {
			continue
		}
		if latest, answered := c.get(name, recheckUnused); answered && latest.name != "" {
			latest.Path = cmp.Or(latest.Path, was.Path)
			keep(latest)
		} else if !answered && was.Claim != "" {
			found[name] = was
		}
	}
	_, _ = c.lookups.Prune(now) // A volume that cannot be fetched shows as a plain folder.
	if !maps.Equal(found, c.known) {
		c.known, c.version = found, c.version+1
		if err := store.Save(c.options.Store, formats.Claims, found); err != nil {
			c.options.Log.Warn("The names of local volumes were not saved", "error", err)
		}
	}
	return c.version
}

// findInUse finds the volumes of the pods that run. One of the type hostPath has no mount on the node.
func (c *claims) findInUse(in *input, disks map[stats.Device]*disk, keep func(fetchedVolume)) {
	mounted := map[string]bool{}
	for _, v := range in.volumes {
		claim := v.Namespace + "/" + v.Claim
		mounted[claim] = true
		// Of a volume's mounts, those that are not subPaths show the most.
		var widest stats.Mount
		for _, point := range v.Mountpoints {
			if mount, _ := in.Mounts.Containing(point); mount.Point == point && (widest.Root == "" || len(mount.Root) < len(widest.Root)) {
				widest = mount
			}
		}
		if d := disks[widest.Device]; d != nil && d.index != nil && v.Claim != "" && v.PersistentVolume != "" {
			dir, _ := d.index.ToHost(widest.Root)
			keep(fetchedVolume{v.PersistentVolume, localVolume{Claim: claim, Path: dir}})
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

// guessFromFolders adds the volumes that folders on a disk are named after.
func guessFromFolders(d *disk, guesses map[string]localVolume) {
	var visit func(regions []*census.Region)
	visit = func(regions []*census.Region) {
		for _, region := range regions {
			if h, held := d.index.ownerships[region.Path]; held && h.Kind != api.OwnerHostPath {
				continue
			}
			name := provisionedName.FindString(path.Base(region.Path))
			if name == "" {
				visit(region.Children)
			} else if dir, reachable := d.index.ToHost(region.Path); reachable && guesses[name].Path == "" {
				guesses[name] = localVolume{Path: dir}
			}
		}
	}
	if d.index != nil {
		visit(d.census.Result().Roots)
	}
}

func (x indexer) addClaims(known map[string]localVolume) {
	users := map[string][]string{}
	for _, pod := range x.Cluster.Pods {
		for _, name := range kube.Claims(pod) {
			if claim := pod.Namespace + "/" + name; !kube.Finished(pod) {
				users[claim] = append(users[claim], pod.Namespace+"/"+pod.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		v := known[name]
		o := &owner{Owner: api.Owner{Kind: api.OwnerClaim, Name: v.Claim, Path: v.Path, Detail: "PersistentVolume " + text.Clean(name)}}
		if v.Released {
			o.Detail += ", whose claim has been deleted"
		} else {
			o.Pods = slices.Compact(slices.Sorted(slices.Values(users[v.Claim])))
		}
		x.giveFolder(o)
		x.giveHidden(o.Owner)
	}
	// These are known only from the evidence on a suspect, so they name nothing that is in plain sight.
	for _, name := range slices.Sorted(maps.Keys(x.evidence.volumes)) {
		if v := x.evidence.volumes[name]; v.Claim != "" {
			x.giveHidden(api.Owner{Kind: api.OwnerClaim, Name: v.Claim, Path: path.Clean(v.Path)})
		}
	}
}
