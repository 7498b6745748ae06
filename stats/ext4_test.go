package stats

import "testing"

func TestAnyMessageOfALaterMountEndsAStop(t *testing.T) {
	const stop = "Remounting filesystem read-only"
	for later, want := range map[string]bool{
		"I/O error while writing superblock":                              true,
		"error count since last fsck: 1":                                  true,
		"mounted filesystem with ordered data mode":                       false,
		"unmounting filesystem.":                                          false,
		"warning: mounting fs with errors, running e2fsck is recommended": false,
		"warning: mounting unchecked fs, running e2fsck is recommended":   false,
		"recovery complete":                                               false,
	} {
		if got := ext4StoppedInLog([]string{stop, later}); got != want {
			t.Errorf("with %q after the stop, stopped is %v", later, got)
		}
		if !ext4StoppedInLog([]string{later, stop}) {
			t.Errorf("%q hides a later stop", later)
		}
	}
}
