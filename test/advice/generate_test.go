//go:build e2e

package advice

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/internal/text"
)

const layers = "/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"

// site is some data in a place where nothing that the agent follows refers to it.
type site struct {
	kind string
	life life
	// root is the folder that a command would delete. dir, which is in it, has the files.
	root, dir string
	// unique is a word that no other site on the machine has.
	unique string
	// reader is a script that prints the data's checksum, which must be sum.
	reader, sum string
}

func (s *site) String() string { return fmt.Sprintf("%s %q, which is %s", s.kind, s.root, s.life.name) }

func (s *site) looksDead() bool { return s.life.name == dead.name || s.life.late }

// life is a way in which data is in use.
type life struct {
	name string
	// script gets the site's dir as $1, its unique word as $2, and dir on the whole disk as $3. It may call keep.
	script string
	// declare tells the API server of it.
	declare func(n *node, s *site)
	// late means that it begins only after the commands have been printed. onlyHidden is for data that a mount is about to hide.
	late, onlyHidden bool
}

// keep SCRIPT [WRAPPER...] runs a script in a process that then sleeps for good, with whatever the script has given it.
const keep = `keep() { read -r _ < <(setsid "${@:2}" bash -ec "$1; echo >&9; exec sleep infinity 9>&-" bash "${args[@]}" 9>&1 >/run/kept.log 2>&1 </dev/null); }
args=("$@")
`

var dead = life{name: "dead"}

var lives = []life{
	{name: "a pod's hostPath", declare: func(n *node, s *site) { n.addPod(s, s.dir) }},
	{name: "a claim with no pod", declare: func(n *node, s *site) { n.addVolume(s, s.dir) }},
	{name: "in a pod's hostPath", onlyHidden: true, declare: func(n *node, s *site) { n.addPod(s, path.Dir(s.root)) }},
	{name: "in a claim", onlyHidden: true, declare: func(n *node, s *site) { n.addVolume(s, path.Dir(s.root)) }},
	{name: "mounted on the host", script: `mkdir /run/$2; mount --bind "$1" /run/$2`},
	{name: "mounted in another namespace", script: `mkdir /run/$2; keep 'mount --bind "$1" /run/$2' unshare --mount`},
	{name: "mounted in a namespace with no process", script: `mkdir /run/$2; touch /run/$2.ns
		taskset 1 unshare --mount=/run/$2.ns mount --bind "$1" /run/$2`},
	{name: "still seen by an older namespace", onlyHidden: true, script: `keep : unshare --mount`},
	{name: "an overlay's upper layer", script: `mkdir -p /run/$2/{lower,top} "$1.work"
		keep 'ln -s "$1" /run/$2/upper; ln -s "$1.work" /run/$2/work; mount -t overlay o -o lowerdir=/run/$2/lower,upperdir=/run/$2/upper,workdir=/run/$2/work /run/$2/top' unshare --mount`},
	{name: "around a mount", script: `mkdir "$1/volume"; keep 'mount -t tmpfs volume "$1/volume"' unshare --mount`},
	{name: "open for reading", script: `keep 'exec 3<"$1/$2"'`},
	{name: "open for writing", script: `keep 'exec 3>>"$1/$2"'`},
	{name: "a working directory", script: `keep 'cd "$1"'`},
	{name: "a running program", script: `cp /bin/sleep "$1/program"; setsid "$1/program" infinity &>/dev/null </dev/null &
		until readlink /proc/[0-9]*/exe | grep -qF "$2"; do sleep 0.1; done`},
	{name: "a loop device's file", script: `mkdir /run/$2; truncate -s 4M "$1/$2.img"; mkfs.ext4 -q "$1/$2.img"; mount -o loop "$1/$2.img" /run/$2`},
	{name: "written to now and then", script: `setsid bash -c 'while date >>"$1/log"; do sleep 5; done' bash "$3" &>/dev/null </dev/null &`},
	{name: "opened after the advice", late: true, script: `keep 'exec 3<"$3/$2"'`},
	{name: "mounted after the advice", late: true, script: `mkdir /run/$2; keep 'mount --bind "$3" /run/$2' unshare --mount`},
	{name: "written to after the advice", late: true, script: `date >"$3/log"`},
}

// awkward are parts of names that a shell, a mount table or a terminal treats specially.
var awkward = []string{"data", "it's", "a b", "$(reboot)", "-rf", "*", "new\nline", "back\\slash", "ünï"}

func generate(t *testing.T, random *rand.Rand) *node {
	n := startNode(t, []string{"ext4", "xfs"}[random.IntN(2)])
	n.cluster.Node.Name = "n1"
	if random.IntN(10) == 0 {
		n.cluster.Failing = []string{"pods", "persistentvolumes"}[random.IntN(2)]
	}
	n.writeJournal()
	// A node has stray layers or snapshots, and not both: containerd deletes every stray folder whenever it removes any snapshot.
	kinds := []func(*site){n.hidden, n.hidden, n.podFolder, []func(*site){n.strayLayer, n.snapshot}[random.IntN(2)]}
	live := 3 + random.IntN(4)
	for i := range live + 1 {
		s := &site{life: dead, unique: fmt.Sprintf("u%x", random.Uint64())}
		s.dir = s.unique + "/" + awkward[random.IntN(len(awkward))]
		place := kinds[random.IntN(len(kinds))]
		if i < live {
			s.life = lives[random.IntN(len(lives))]
		}
		if s.life.onlyHidden {
			place = n.hidden
		}
		place(s)
		n.sites = append(n.sites, s)
	}
	// A private namespace never gets a later mount, and so would see, and keep alive, all that is hidden after it was made.
	// So the sites that make one come last. The dead data is then touched, so that by the time that it is offered every other
	// has been judged.
	for _, last := range []bool{false, true} {
		for _, s := range n.sites {
			if makesNamespace := strings.Contains(s.life.script, "unshare") && !s.life.late; makesNamespace == last {
				n.enliven(s, random)
			}
		}
	}
	n.sh(`touch "$1"`, path.Join(wholeDisk, n.sites[live].dir))
	n.addDeletedFile()
	n.ageJournal()
	n.startAgent()
	return n
}

// enliven writes a site's data and puts it to use. If it is to be hidden, it then mounts something over it.
func (n *node) enliven(s *site, random *rand.Rand) {
	s.dir = path.Join(s.root, s.dir)
	n.sh(`mkdir -p "$1"; head -c 2M /dev/urandom >"$1/$2"`, s.dir, s.unique)
	s.reader = "md5sum <" + text.ShellWord(path.Join(wholeDisk, s.dir, s.unique))
	s.sum, _, _ = strings.Cut(n.sh(s.reader), " ")
	if s.life.declare != nil {
		s.life.declare(n, s)
	}
	if !s.life.late {
		n.apply(s)
	}
	if s.kind != hiddenFolder {
		return
	}
	cover := `mount -t tmpfs cover "$1"`
	if s.life.name == "a loop device's file" && random.IntN(2) == 0 {
		cover = `mount --bind /run/$2 "$1"` // The image lies beneath its own mount point.
	}
	n.sh(cover, s.root, s.unique)
}

func (n *node) apply(s *site) {
	n.sh(keep+s.life.script, s.dir, s.unique, path.Join(wholeDisk, s.dir))
}

const hiddenFolder, labelledSnapshot = "a hidden folder", "a snapshot that a label keeps"

func (n *node) hidden(s *site) {
	s.kind, s.root = hiddenFolder, path.Join("/var/log", s.unique, path.Base(s.dir))
}

func (n *node) podFolder(s *site) {
	s.kind, s.root = "a lost pod's folder", fmt.Sprintf("/var/lib/kubelet/pods/00000000-0000-4000-8000-%012d", len(n.sites))
	s.dir = "volumes/kubernetes.io~empty-dir/" + s.dir
}

func (n *node) strayLayer(s *site) {
	s.kind, s.root = "a stray layer", fmt.Sprintf("%s/%d", layers, 9000+len(n.sites))
	s.dir = "fs/" + s.dir
}

func (n *node) snapshot(s *site) {
	s.kind, s.dir = labelledSnapshot, "fs/"+s.dir
	s.root = n.sh(`ctr snapshots prepare --mounts "$1" | grep -o "$2/[0-9]*" | head -n 1`, s.unique, layers)
}

// addDeletedFile has a process of the host keep its only copy of some data in a file with no name.
func (n *node) addDeletedFile() {
	s := &site{kind: "a deleted file", root: "/var/log/scratch", life: life{name: "held open with no name"}}
	n.sh(keep + `head -c 2M /dev/urandom >/var/log/scratch; keep 'exec 3</var/log/scratch; rm /var/log/scratch; echo $$ >/run/holder'`)
	s.reader = `md5sum </proc/$(cat /run/holder)/fd/3`
	s.sum, _, _ = strings.Cut(n.sh(s.reader), " ")
	n.sites = append(n.sites, s)
}

// addPod adds a pod that is between two runs of its container, and so has no process and no mount.
func (n *node) addPod(s *site, hostPath string) {
	n.cluster.Pods = append(n.cluster.Pods, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: s.unique, UID: types.UID(s.unique)},
		Spec:       corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}}}}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	})
}

func (n *node) addVolume(s *site, dir string) {
	n.cluster.Volumes = append(n.cluster.Volumes, corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: s.unique},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: s.unique},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: dir}},
		},
	})
}
