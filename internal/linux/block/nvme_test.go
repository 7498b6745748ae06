package block

import (
	"os"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux"
)

func TestAMultipathNVMeDiskGoesByItsControllers(t *testing.T) {
	const subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys0/"
	for _, c := range []struct {
		transport, first, second string
		want                     Device
	}{
		{"pcie", "live", "live", Device{}},
		{"tcp", "live", "connecting", Device{Shared: true}},
		{"tcp", "connecting", "connecting", Device{Shared: true, Stop: Reconnecting}},
	} {
		root := testenv.WriteTree(t, map[string]string{
			"proc/version": "", "sys/class/block/.keep": "", subsystem + "nvme0n1/stat": "0 0 0 0 0 0 0 0 0 0 0\n",
			subsystem + "nvme0/transport": c.transport, subsystem + "nvme0/state": c.first,
			subsystem + "nvme1/transport": c.transport, subsystem + "nvme1/state": c.second,
		})
		testenv.Must(t, os.Symlink("../../../"+subsystem+"nvme0n1", root+"/sys/class/block/nvme0n1"))
		testenv.Must(t, os.Symlink("..", root+"/"+subsystem+"nvme0n1/device"))
		stack := Reader{Kernel: linux.Kernel{Root: root}}.Read("nvme0n1")
		if len(stack) != 1 || stack[0].Shared != c.want.Shared || stack[0].Stop != c.want.Stop {
			t.Errorf("%+v gives %+v", c, stack)
		}
	}
}
