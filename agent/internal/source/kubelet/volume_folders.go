package kubelet

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/plimsoll-io/plimsoll/stats"
)

const (
	metadataFile = "vol_data.json"
	// MetadataMissing is the Place.MetadataProblem of a file that does not exist.
	MetadataMissing = "is missing"
	// metadataLimit is far above what the kubelet writes.
	metadataLimit = 64 << 10
)

// Metadata is a CSI volume's vol_data.json.
type Metadata struct {
	PV     string `json:"specVolID,omitempty"`
	Handle string `json:"volumeHandle"`
	Driver string `json:"driverName"`
	Mode   string `json:"volumeLifecycleMode,omitempty"`
}

// folders reads the kubelet's folders. It never touches a path that the mount table puts on a network or FUSE mount,
// which could hang. Pods come and go meanwhile, so err is the first error other than a folder having gone.
type folders struct {
	host  stats.Host
	table *stats.Table
	err   error
}

// list returns the sorted names in dir. It does not stat them, since some are mount points that could hang.
func (f *folders) list(dir string) []string {
	if f.table.KindOnPath(dir) != stats.Local {
		return nil
	}
	file, err := os.OpenFile(f.host.Path(dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		f.note(err)
		return nil
	}
	defer file.Close()
	names, err := file.Readdirnames(-1)
	f.note(err)
	slices.Sort(names)
	return names
}

func (f *folders) note(err error) {
	if f.err == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		f.err = err
	}
}

// metadata reads the vol_data.json in dir, and records on place whether it is of use.
func (f *folders) metadata(dir string, place *Place) Metadata {
	place.Metadata = path.Join(dir, metadataFile)
	var data Metadata
	switch content, err := f.read(place.Metadata); {
	case errors.Is(err, fs.ErrNotExist):
		place.MetadataProblem = MetadataMissing
	case err != nil:
		place.MetadataProblem = "cannot be read"
	case len(content) == 0:
		place.MetadataProblem = "is empty"
	case json.Unmarshal(content, &data) != nil:
		place.MetadataProblem = "is not valid JSON"
	case data.Driver == "" || data.Handle == "":
		place.MetadataProblem = "names no driver and handle"
	default:
		return data
	}
	return Metadata{}
}

// read returns a small file's content. It follows no link, and does not block if the file turns out to be a FIFO.
func (f *folders) read(name string) ([]byte, error) {
	if f.table.KindOnPath(name) != stats.Local {
		return nil, errors.ErrUnsupported
	}
	file, err := os.OpenFile(f.host.Path(name), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, metadataLimit))
}
