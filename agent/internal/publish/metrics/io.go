package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-io/plimsoll/agent/api"
)

// ioMetrics are the counters of one kind of thing that does I/O.
type ioMetrics struct{ bytes, operations, seconds *prometheus.Desc }

var (
	podIO = ioMetrics{
		describePod("pod_io_bytes_total", "What the pod has read from the node's disks and written to them, those of its claims included.", "direction"),
		describePod("pod_io_operations_total", "The pod's requests to those disks, before the kernel has merged any.", "direction"),
		describePod("pod_io_wait_seconds_total", "The time in which some thread of the pod has waited for I/O, asynchronous I/O aside. It needs cgroup v2."),
	}
	claimIO = ioMetrics{
		describeClaim("io_bytes_total", "What a claim's own device, or its NFS mount, has read and written.", "direction"),
		describeClaim("io_operations_total", "Its reads and writes.", "direction"),
		describeClaim("io_request_seconds_total", "The time of those requests, added up. Its rate is the length of the queue."),
	}
	diskIO = ioMetrics{
		describe("disk_io_bytes_total", "What a disk or an NFS export has read and written.", "device", "direction"),
		describe("disk_io_operations_total", "Its reads and writes.", "device", "direction"),
		describe("disk_io_request_seconds_total", "The time of those requests, added up. Its rate is the length of the queue.", "device"),
	}
	ioTime      = describe("io_sample_timestamp_seconds", "When the counters of I/O were read. They are not read again until the disks have moved by 1 MiB.")
	ioSuffering = describe("disk_slow_pods", "How many pods wait for a disk that has been slow for 30 s. The culprit is a pod as namespace/name, a unit, or empty.", "device", "cause", "culprit")
)

func (m ioMetrics) write(s *scrape, count api.IOCount, knowsWaits bool, labels ...string) {
	s.counter(m.bytes, float64(count.ReadBytes), append(labels, "read")...)
	s.counter(m.bytes, float64(count.WriteBytes), append(labels, "write")...)
	s.counter(m.operations, float64(count.Reads), append(labels, "read")...)
	s.counter(m.operations, float64(count.Writes), append(labels, "write")...)
	if knowsWaits {
		s.counter(m.seconds, count.Waited.Seconds(), labels...)
	}
}

func writeIO(s *scrape, r *api.Report) {
	for _, d := range r.SlowDisks {
		if v := d.Verdict; v.Lasting {
			s.gauge(ioSuffering, float64(len(v.Victims)), d.Device, string(v.Cause), v.Culprit.Name)
		}
	}
	totals := r.IOTotals
	if totals == nil {
		return
	}
	s.stamp(ioTime, totals.Time)
	for device, count := range totals.Disks {
		diskIO.write(s, count, true, device)
	}
	for _, p := range r.Pods {
		if count, known := totals.Pods[p.UID]; known {
			podIO.write(s, count, totals.KnowsWaits, p.Namespace, p.Name, p.UID)
		}
	}
	for _, v := range r.Volumes {
		if count, known := totals.Claims[v.PersistentVolume]; known {
			claimIO.write(s, count, true, v.Namespace, v.Claim, v.PersistentVolume)
		}
	}
}
