package openfiles

import (
	"os"
	"testing"

	"github.com/plimsoll-io/plimsoll/internal/harness/testenv"
	"github.com/plimsoll-io/plimsoll/internal/linux/procfd"
)

func TestAnExcessFileIsLocatedBeforeItsSizeIsAskedFor(t *testing.T) {
	file, err := os.CreateTemp(t.TempDir(), "")
	testenv.Must(t, err)
	defer func() { _ = file.Close() }()
	testenv.Must(t, os.Remove(file.Name()))

	// The file is empty until it is located, so its size tells which came first.
	set := &Set{Locate: func(_ uint64, p string) (string, bool) {
		_, err := file.Write(make([]byte, 64<<10))
		testenv.Must(t, err)
		return p, true
	}}
	sc, excess := set.newScan(nil), &Excess{}
	sc.overLimit[sc.owner] = excess
	for d := range procfd.Process(set.Kernel, os.Getpid()).Descriptors(sc.buf) {
		if d.Number == int(file.Fd()) {
			sc.addExcess(d)
		}
	}
	if excess.Inodes != 1 || excess.Blocks == 0 {
		t.Errorf("the excess is %+v, want one file that is not empty", *excess)
	}
}
