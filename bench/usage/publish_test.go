//go:build bench

package usage

import (
	"fmt"
	"maps"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/bench/internal/page"
	"github.com/plimsoll-io/plimsoll/internal/harness/lab"
	"github.com/plimsoll-io/plimsoll/internal/harness/reference"
	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
)

// cadvisorPeriod is how often cAdvisor walks a container's files: DefaultPeriod in its container/common.
const cadvisorPeriod = time.Minute

// TestPage measures nothing. It makes the tables and the plot from the stored figures.
func TestPage(t *testing.T) { writeDocs(t, loadResults(t)) }

// unit formats a figure.
type unit func(float64) string

func seconds(v float64) string {
	if v < 1 {
		return fmt.Sprintf("%.0f ms", v*1e3)
	}
	return fmt.Sprintf("%.1f s", v)
}

func share(v float64) string     { return fmt.Sprintf("%.1f%%", 100*v) }
func fineShare(v float64) string { return fmt.Sprintf("%.2f%%", 100*v) }
func memory(v float64) string    { return fmt.Sprintf("%.0f MiB", v/(1<<20)) }

// comparisons put one of Plimsoll's times beside a peer's. ours and peers are keys of figures.
var comparisons = []struct{ measure, ours, peerName, peers string }{
	{"First walk", "notify.first", "`du -sx`", "du.first"},
	{"First walk's CPU time", "notify.firstCPU", "`du -sx`", "du.firstCPU"},
	{"Scrape of 1,000 mounts", "plimsoll.scrape.healthy", "node_exporter", "node_exporter.scrape.healthy"},
	{"The same with 3 hung mounts", "plimsoll.scrape.hung", "node_exporter", "node_exporter.scrape.hung"},
	{"The slowest of those", "plimsoll.slowest.hung", "node_exporter", "node_exporter.slowest.hung"},
}

// A goal is met when the figure ours is at most limit or, if peers names a figure, at most limit times that.
var goals = []struct {
	title, ours string
	limit       float64
	peers       string
}{
	{"An emptyDir's usage is at most 1 s old", "lab.notify.age99.EmptyDir", 1, ""},
	{"An emptyDir's usage is 100 times fresher than the kubelet's", "lab.notify.age99.EmptyDir", 1.0 / 100, "lab.kubelet.age99.EmptyDir"},
	{"A layer's usage is at most 1 s old", "lab.notify.age99.Layer", 1, ""},
	{"The logs' usage is at most 1 s old", "lab.notify.age99.Logs", 1, ""},
	{"The node filesystem's usage is 50 times fresher than the kubelet's", "lab.notify.age99.NodeFS", 1.0 / 50, "lab.kubelet.age99.NodeFS"},
	{"CPU on the full node is at most 0.7%", "full.cpu", 0.007, ""},
	{"CPU on the full node is at most a tenth of the kubelet's", "full.cpu", 0.1, "full.kubelet.cpu"},
	{"CPU there while nothing changes is at most 0.25%", "full.idle.cpu", 0.0025, ""},
	{"The same near the eviction line", "full.near.cpu", 0.0025, ""},
	{"CPU there while the disk fills fast is at most 1.5%", "full.filling.cpu", 0.015, ""},
	{"Peak resident memory there is at most 50 MiB", "full.memory", 50 << 20, ""},
	{"A writing pod's usage there is at most 0.12 s old", "full.age99.EmptyDir", 0.12, ""},
	{"A new file is named within 2 s while a large folder is unpacked", "host.named.unpacking", 2, ""},
	{"The same when it has been moved", "host.named.moved", 2, ""},
	{"Five times the host's files take at most 6 times as long to measure", "host.first", 6, "host.first.fifth"},
	{"CPU with no cluster is at most a twentieth of cAdvisor's", "notify.cpu", 1.0 / 20, "cadvisor.cpu"},
	{"Ten times the idle inodes take at most 1.5 times the CPU", "notify.cpu", 1.5, "notify.cpu.tenth"},
	{"Under hard links, ten times the files are at most 1.5 times as old", "links.many.age99.EmptyDir", 1.5, "links.few.age99.EmptyDir"},
	{"The first walk is no slower than `du`", "notify.first", 1, "du.first"},
	{"A cached write is at most 2% slower", "slowdown.write", 0.02, ""},
	{"A small file's life in one folder is at most 8% slower", "slowdown.churn", 0.08, ""},
	{"A small file's life across 1,000 folders is at most 8% slower", "slowdown.spread", 0.08, ""},
	{"A scrape is faster than node_exporter's", "plimsoll.scrape.healthy", 1, "node_exporter.scrape.healthy"},
	{"A scrape with hung mounts is faster than node_exporter's", "plimsoll.scrape.hung", 1, "node_exporter.scrape.hung"},
}

// show gives a dash for a figure that has not been measured.
func (f figures) show(name string, u unit) string {
	if value, measured := f[name]; measured {
		return u(value)
	}
	return "-"
}

func tables(r results) string {
	f := maps.Clone(r.Figures)
	if walk, measured := f["cadvisor.walkCPU"]; measured {
		f["cadvisor.cpu"] = walk / cadvisorPeriod.Seconds()
	}
	var out strings.Builder
	line := func(cells ...string) { out.WriteString(reference.Row(cells...)) }
	header := func(cells ...string) { out.WriteString("\n" + reference.Header(cells...)) }
	fmt.Fprintf(&out, "Measured with %.0f idle inodes on ext4, %s.\n", f["inodes"], r.Machine)

	header("The full node", "CPU", "The kubelet's CPU", "Peak resident memory", "emptyDir's age", "Layer's age", "Logs' age")
	line("Nothing changes", f.show("full.idle.cpu", fineShare), f.show("full.idle.kubelet.cpu", share), "-", "-", "-", "-")
	line("The same with 100 pods, 1% from the line", f.show("full.near.cpu", fineShare), f.show("full.near.kubelet.cpu", share), "-", "-", "-", "-")
	line("10 pods write", f.show("full.cpu", fineShare), f.show("full.kubelet.cpu", share), f.show("full.memory", memory),
		f.show("full.age99.EmptyDir", seconds), f.show("full.age99.Layer", seconds), f.show("full.age99.Logs", seconds))
	line("One of them adds 100 MiB/s", f.show("full.filling.cpu", fineShare), f.show("full.filling.kubelet.cpu", share), "-", "-", "-", "-")

	header("A folder of the host's", "Time")
	line(fmt.Sprintf("Its first measurement, with %.0f inodes", f["inodes"]/5), f.show("host.first.fifth", seconds))
	line(fmt.Sprintf("With %.0f", f["inodes"]), f.show("host.first", seconds))
	line("Until a new 500 MiB file elsewhere is named, while the folder is unpacked", f.show("host.named.unpacking", seconds))
	line("The same, just after the folder was moved", f.show("host.named.moved", seconds))

	header("In the lab, with 10 pods", "CPU", "Peak resident memory", "emptyDir's age", "Layer's age", "Logs' age", "Node filesystem's age")
	for _, s := range labSources {
		prefix := "lab." + s.key
		age := func(kind string) string { return f.show(prefix+".age99."+kind, seconds) }
		line(s.name, f.show(prefix+".cpu", share), f.show(prefix+".memory", memory), age("EmptyDir"), age("Layer"), age("Logs"), age("NodeFS"))
	}

	header("With no cluster: 110 pods, 10 of them writing", "CPU", "Peak resident memory", "Age of a writing pod's usage")
	for _, s := range [][2]string{{"Plimsoll", "notify"}, {"Plimsoll's fallback", "walk"}} {
		line(s[0], f.show(s[1]+".cpu", share), f.show(s[1]+".memory", memory), f.show(s[1]+".large.age99.EmptyDir", seconds))
	}
	line("Plimsoll, with a tenth of the idle inodes", f.show("notify.cpu.tenth", share), "-", "-")
	line("cAdvisor's walk of "+f.show("cadvisor.walkCPU", seconds)+" of CPU, once a minute", f.show("cadvisor.cpu", share), "-", "-")

	header("A pod that makes 200 hard links a second", "Age of its usage")
	line(fmt.Sprintf("Among %.0f files", f["inodes"]/20), f.show("links.few.age99.EmptyDir", seconds))
	line(fmt.Sprintf("Among %.0f files", f["inodes"]/2), f.show("links.many.age99.EmptyDir", seconds))

	header("Slow-down of", "With Plimsoll", "With no agent on either disk")
	for _, work := range [][2]string{{"A cached 4 KiB write", "write"}, {"A small file's life, in one folder", "churn"}, {"A small file's life, across 1,000 folders", "spread"}} {
		withRange := func(name string) string {
			return fmt.Sprintf("%s (%s to %s)", f.show(name, share), f.show(name+".least", share), f.show(name+".most", share))
		}
		line(work[0], withRange("slowdown."+work[1]), withRange("control."+work[1]))
	}

	header("Time of", "With Plimsoll", "Compared with", "Its time")
	for _, c := range comparisons {
		line(c.measure, f.show(c.ours, seconds), c.peerName, f.show(c.peers, seconds))
	}

	header("Goal", "Met")
	for _, g := range goals {
		ours, measured := f[g.ours]
		limit := g.limit
		if g.peers != "" {
			limit *= f[g.peers]
		}
		switch {
		case !measured || limit == 0:
			line(g.title, "-")
		case ours <= limit:
			line(g.title, "yes")
		default:
			line(g.title, "**no**")
		}
	}
	return out.String()
}

var labSources = []struct{ name, key, colour string }{
	{"Plimsoll", "notify", "#0b6e99"},
	{"Plimsoll's fallback", "walk", "#6cb4d4"},
	{"kubelet, volumeStatsAggPeriod 1s", "eager", "#d9a066"},
	{"kubelet", "kubelet", "#a8541b"},
}

// plot draws the lab's sources as bars: their ages on a logarithmic scale, and their CPU.
func plot(f figures) string {
	const left, width, rowHeight = 240, 400, 22
	var out strings.Builder
	y := 0
	panel := func(title, suffix string, u unit, length func(float64) float64) {
		y += rowHeight + 8
		fmt.Fprintf(&out, "<text x=\"10\" y=\"%d\" font-weight=\"bold\">%s</text>\n", y, title)
		for _, s := range labSources {
			value, measured := f["lab."+s.key+suffix]
			if !measured {
				continue
			}
			y += rowHeight
			bar := max(1, width*length(value))
			fmt.Fprintf(&out, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>", left-8, y, s.name)
			fmt.Fprintf(&out, "<rect x=\"%d\" y=\"%d\" width=\"%.0f\" height=\"16\" fill=\"%s\"/>", left, y-13, bar, s.colour)
			fmt.Fprintf(&out, "<text x=\"%.0f\" y=\"%d\">%s</text>\n", left+bar+6, y, u(value))
		}
	}
	panel("Age of an emptyDir's usage, 99th percentile (logarithmic, from 0.1 s)", ".age99.EmptyDir", seconds,
		func(v float64) float64 { return math.Log10(v/0.1) / 3.2 })
	panel("CPU, as a share of one core (the kubelet's includes all its other work)", ".cpu", share, func(v float64) float64 { return v / max(f["lab.eager.cpu"], f["lab.kubelet.cpu"]) })
	return fmt.Sprintf("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"%d\" font-family=\"sans-serif\" font-size=\"13\">\n"+
		"<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n%s</svg>\n", y+16, out.String())
}

func writeDocs(t *testing.T, r results) {
	page.Write(t, "usage", tables(r))
	if *page.Publish {
		testenv.Must(t, os.WriteFile(lab.Repo("docs", "usage.svg"), []byte(plot(r.Figures)), 0o644))
	}
}
