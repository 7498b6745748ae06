package walk

import (
	"context"
	"fmt"

	"github.com/plimsoll-io/plimsoll/internal/linux/dirfd"
	"github.com/plimsoll-io/plimsoll/stats"
)

// Measure walks one tree of the host's with cAdvisor's walker, as the kubelet does. Where that fails, as it does on paths
// that are too long, it uses Sum instead, and says why in substituted.
func Measure(ctx context.Context, host stats.Host, mounts *stats.Table, path string) (total Total, substituted string, err error) {
	mount, found := mounts.Containing(path)
	if !found || mounts.KindOnPath(path) != stats.Local {
		return Total{}, "", fmt.Errorf("measure %q: not on a local filesystem", path)
	}
	dir, err := dirfd.Open(host.Path("/"), path)
	if err != nil {
		return Total{}, "", err
	}
	defer dir.Close()
	var cadvisor Cadvisor
	defer cadvisor.Close()
	total, cadvisorErr := cadvisor.Sum(host, mount, path)
	if cadvisorErr == nil {
		return total, "", nil
	}
	if total, err = Sum(ctx, dir, nil); err != nil {
		return Total{}, "", fmt.Errorf("measure %q: %w", path, err)
	}
	return total, cadvisorErr.Error(), nil
}
