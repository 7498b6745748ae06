//go:build bench

package usage

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// scrapeEvery is the chart's default.
const scrapeEvery = 30 * time.Second

// TestFullNode measures the shipped agent beside a real kubelet that has as many pods as it allows by default: first while
// nothing changes, then while some of them write, while the disk fills fast, and at rest near the eviction line.
func TestFullNode(t *testing.T) {
	l, writers := startFullNode(t)
	l.Deploy()
	awaitFirstWalk(l, api.MethodNotify)
	l.WaitReport("a whole ledger", func(r api.Report) error {
		if len(r.Disks) == 0 || r.Disks[0].Measuring {
			return errors.New("it is being measured")
		}
		return nil
	})
	time.Sleep(span(15 * time.Second))

	f, agent, kubelet, url := figures{}, l.AgentPID(), kubeletPID(t, l), l.MetricsURL()
	measureCPU := func(name string, scrapes int) {
		f[name+".kubelet.cpu"] = labShare(t, l, kubelet, func() {
			f[name+".cpu"] = labShare(t, l, agent, func() {
				for range scrapes {
					l.ScrapeURL(url)
					time.Sleep(span(scrapeEvery))
				}
			})
		})
	}
	// The kubelet walks each emptyDir once in 60 to 120 s.
	measureCPU("full.idle", 4)

	startWriting(t, writers)
	measureCPU("full", 4)

	// The watch on the writers' files ends with this subtest.
	t.Run("ages", func(t *testing.T) {
		f.addAges("full", watchTruth(t, l).ages(t, span(time.Minute), 100*time.Millisecond, agentGauges(l)))
	})

	filler := l.Background(`i=0; while fallocate -l $((i += 10))M "$1"; do sleep 0.1; done`, path.Join("/", strings.TrimPrefix(writers[0], l.Path("/")), "hog"))
	measureCPU("full.filling", 2)
	filler.Kill()
	f["full.memory"] = peakMemory(t, l.Path("/proc"), agent)

	// This comes last, since the agent goes on watching a disk for a while after it has been near its line.
	for i := range writingPods {
		l.Kubectl("delete", "pod", "--namespace", l.Namespace, "--wait=false", fmt.Sprint(writerPrefix, i))
	}
	time.Sleep(span(scrapeEvery / 2))
	report := l.Report()
	disk, _ := report.FilesystemOn(report.Disks[0].DeviceNumber)
	l.Run("fallocate", "-l", fmt.Sprint(*disk.AvailableBytes-*disk.LineBytes-*disk.CapacityBytes/100), "/var/log/ballast")
	time.Sleep(span(scrapeEvery))
	measureCPU("full.near", 2)
	record(t, f)
}

// startFullNode returns a node whose pods hold the idle inodes, and the folders that startWriting takes.
func startFullNode(t *testing.T) (l *lab.Lab, writers []string) {
	l = lab.Fresh(t, lab.Options{
		Disk: "40G", Mkfs: "-N " + strconv.Itoa(*inodes*5/4+100_000), Kubelet: "containerLogMaxSize: 1Gi\nmaxPods: 111", NoAgent: true,
	})
	var created []*corev1.Pod
	for i := range pods {
		name, script := fmt.Sprint("quiet-", i), "exec sleep 999999"
		if i < writingPods {
			name, script = fmt.Sprint(writerPrefix, i), writeForever
		}
		created = append(created, l.Create(l.NewPod(name, script, lab.WithEmptyDir("data"), lab.WithEmptyDir(idleVolume))))
	}
	var trees []string
	for _, pod := range created {
		trees = append(trees, l.Path(lab.EmptyDirPath(l.WaitRunning(pod), idleVolume)))
	}
	// A third of the files each are in small, large and very large folders. The folders go to the pods in turn.
	sizes, folder := rand.New(rand.NewPCG(1, 1)), 0
	for _, filesEach := range []int{filesPerFolder, 1000, 100_000} {
		for left := *inodes / 3; left > 0; left, folder = left-filesEach-1, folder+1 {
			fillFolder(t, filepath.Join(trees[folder%pods], strconv.Itoa(folder)), min(filesEach, left), sizes)
		}
	}
	unix.Sync()
	return l, trees[:writingPods]
}

// fillFolder makes a folder of files from 256 bytes to 128 KiB, with as many in each power of two.
func fillFolder(t *testing.T, folder string, files int, sizes *rand.Rand) {
	testenv.Must(t, os.Mkdir(folder, 0o755))
	dir, err := unix.Open(folder, unix.O_DIRECTORY, 0)
	testenv.Must(t, err)
	defer unix.Close(dir)
	for i := range files {
		file, err := unix.Openat(dir, idleFile(i), unix.O_CREAT|unix.O_WRONLY, 0o644)
		testenv.Must(t, err)
		testenv.Must(t, errors.Join(unix.Fallocate(file, 0, 0, int64(math.Exp2(8+9*sizes.Float64()))), unix.Close(file)))
	}
}
