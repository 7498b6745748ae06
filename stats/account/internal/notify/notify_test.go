package notify

import (
	"bytes"
	"encoding/binary"
	"testing"

	"golang.org/x/sys/unix"
)

func record(mask uint64, info []byte) []byte {
	metadata := unix.FanotifyEventMetadata{Event_len: uint32(metadataSize + len(info)), Mask: mask, Pid: 7}
	raw, _ := binary.Append(nil, binary.NativeEndian, metadata)
	return append(raw, info...)
}

func named(handle, name string) []byte {
	info := make([]byte, handleLengthOffset)
	info[0] = unix.FAN_EVENT_INFO_TYPE_DFID_NAME
	return append(binary.NativeEndian.AppendUint32(info, uint32(len(handle)-handleTypeSize)), handle+name+"\x00"...)
}

func TestEventsAroundAnOverflowAreKept(t *testing.T) {
	events, lost := parse(nil, bytes.Join([][]byte{
		record(unix.FAN_CREATE, named("typeinode", "open")),
		record(unix.FAN_Q_OVERFLOW, nil),
		record(unix.FAN_CREATE|unix.FAN_CLOSE_WRITE, named("typeinode", "closed")),
	}, nil))
	if !lost || len(events) != 2 {
		t.Fatalf("got %d events and lost = %v, want 2 and true", len(events), lost)
	}
	if e := events[0]; string(e.Folder) != "typeinode" || string(e.Name) != "open" || e.PID != 7 || !e.Unclosed || events[1].Unclosed {
		t.Errorf("the events are %+v", events)
	}
}

func FuzzParse(f *testing.F) {
	whole := record(unix.FAN_DELETE, named("typeinode", "name"))
	f.Add(whole)
	f.Add(whole[:len(whole)-3])
	f.Fuzz(func(t *testing.T, buf []byte) {
		events, lost := parse(nil, buf)
		if len(buf) > 0 && len(events) == 0 && !lost {
			t.Error("bytes were dropped without a word")
		}
		for _, e := range events {
			if len(e.Folder) < handleTypeSize {
				t.Errorf("the handle %q has no type", e.Folder)
			}
		}
	})
}
