package holders

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func FuzzStatus(f *testing.F) {
	f.Add("sleep", "mnt:[4026531841]")
	f.Add("SigIgn:\t4000", "mnt:[")
	f.Fuzz(func(t *testing.T, name, link string) {
		// The kernel escapes a newline in a process's name.
		if ignoresTerm("Name:\t" + strings.ReplaceAll(name, "\n", `\n`) + "\nNSpid:\t7\nSigIgn:\t0\nSigCgt:\t0\n") {
			t.Error("its name made it ignore SIGTERM")
		}
		if inode, ok := inodeOf(link, "mnt"); ok && !strings.Contains(link, strconv.FormatUint(inode, 10)) {
			t.Errorf("got the inode %d", inode)
		}
	})
}

func FuzzSocket(f *testing.F) {
	whole := []byte("\x07\x00\x00\x00/a\x00\x00\x0c\x00\x01\x00\x01\x00\x00\x00\x01\x00\x80\x00")
	header := make([]byte, diagMessageSize)
	if _, socket := parseSocket(slices.Concat(header, whole)); socket.path != "/a" || socket.device.String() != "8:1" {
		f.Fatalf("got %+v, want /a on 8:1", socket)
	}
	f.Add(whole)
	f.Add([]byte("\xff\x00\x01\x00"))
	f.Fuzz(func(t *testing.T, attributes []byte) {
		if _, socket := parseSocket(slices.Concat(header, attributes)); !bytes.Contains(attributes, []byte(socket.path)) {
			t.Errorf("got %+v", socket)
		}
	})
}

func FuzzLineHeads(f *testing.F) {
	f.Add("short\n" + strings.Repeat("long", 20) + "\nafter it\n" + strings.Repeat("x", 16) + "\nlast")
	f.Fuzz(func(t *testing.T, content string) {
		const size = 16
		content = strings.ReplaceAll(content, "\r", "")
		var want []string
		for line := range strings.FieldsFuncSeq(content, func(r rune) bool { return r == '\n' }) {
			want = append(want, line[:min(len(line), size)])
		}
		if got := slices.Collect(lineHeads(strings.NewReader(content), size)); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
